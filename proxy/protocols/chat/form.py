"""A chat request, which is also the form that the other protocols' requests are put into."""

from typing import Any

from proxy.protocols import shared_fields
from proxy.protocols.request_form import RequestForm
from proxy.protocols.translation import ChatRequest
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_PLAIN_KEYS = frozenset(
    ("model", "messages", "stream", "stream_options", "temperature", "top_p", "user", "seed", "stop")
)


class ChatForm(RequestForm):
    is_chat = True

    def read(self, request: JsonObject) -> RequestInfo:
        info = RequestInfo(as_text(request.get("model")), stream=bool(request.get("stream")))
        info.has_stop_sequences = bool(request.get("stop"))
        info.wants_usage = wants_usage(request)
        messages = request.get("messages")
        info.has_turns = isinstance(messages, list)
        role = shared_fields.last_of(messages).get("role")
        info.continues = role == "assistant"
        info.after_tool_result = role == "tool"
        if request.keys() <= _PLAIN_KEYS:
            return info
        shared_fields.read_engine_fields(info, request)
        if tools := request.get("tools"):
            shared_fields.read_functions(info, functions_in(tools))
            _read_tool_choice(info, request.get("tool_choice"))
            info.allows_parallel_calls = request.get("parallel_tool_calls") is not False
        return info

    def to_chat(self, request: JsonObject) -> ChatRequest:
        return ChatRequest.already(request)

    def with_streaming(self, request: JsonObject, *, streams: bool) -> JsonObject:
        if streams:
            return request | {"stream": True, "stream_options": {"include_usage": True}}
        return {key: value for key, value in request.items() if key != "stream_options"} | {"stream": False}


def wants_usage(request: JsonObject) -> bool:
    return not request.get("stream") or bool(as_object(request.get("stream_options")).get("include_usage"))


def functions_in(tools: Any) -> list[JsonObject]:
    return [as_object(it.get("function")) or it for it in as_objects(tools) if it.get("type") in (None, "function")]


def _read_tool_choice(info: RequestInfo, choice: Any) -> None:
    if not isinstance(choice, dict):
        allowed: list[str] | None = [] if choice == "none" else None
        shared_fields.read_tool_choice(info, allowed, must_call=choice in ("required", "any"))
    elif choice.get("type") == "allowed_tools":
        listing = as_object(choice.get("allowed_tools")) or choice
        names = [as_text(function.get("name")) for function in functions_in(listing.get("tools"))]
        shared_fields.read_tool_choice(info, names, must_call=listing.get("mode") == "required")
    elif name := as_text((as_object(choice.get("function")) or choice).get("name")):
        shared_fields.read_tool_choice(info, [name], must_call=True)
