"""Reads a Responses request."""

from typing import Any

from proxy.protocols import shared_fields
from proxy.protocols.request_form import RequestForm
from proxy.protocols.responses import state, translation
from proxy.protocols.responses.built_in_tools import BY_CALL_TYPE
from proxy.protocols.responses.tools import ITEMS_WITH_TOOLS, as_updated, chosen_name, functions_of, is_run_by_client
from proxy.protocols.translation import ChatRequest
from proxy.repairs.request.feedback import Feedback
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_STATE_KEYS = ("previous_response_id", "conversation", "prompt", "background")
_OTHER_CALLS = ("custom_tool_call", "custom_tool_call_output", "tool_search_call", *ITEMS_WITH_TOOLS, *BY_CALL_TYPE)


class ResponsesForm(RequestForm):
    """A request to OpenAI's Responses endpoint."""

    def read(self, request: JsonObject) -> RequestInfo:
        info = RequestInfo(as_text(request.get("model")), stream=bool(request.get("stream")))
        settings = as_updated(request)
        shared_fields.read_engine_fields(info, request)
        shared_fields.read_json_format(info, as_object(settings["text"]).get("format"))
        info.wants_logprobs |= translation.includes_logprobs(request)
        if not self.is_filled_in(request):
            info.is_stored = request.get("store") is True or bool(request.get("previous_response_id"))
        info.is_kept = request.get("store") is not False or bool(state.conversation_in(request))
        info.is_kept &= not self.only_loads(request)
        info.has_turns = isinstance(request.get("input") or request.get("instructions"), list | str)
        last = shared_fields.last_of(request.get("input"))
        info.continues = last.get("role") == "assistant"
        info.after_tool_result = as_text(last.get("type")).endswith(("call_output", "search_output"))
        functions, info.tool_forms = functions_of(settings["tools"])
        shared_fields.read_functions(info, functions)
        _read_tool_choice(info, request.get("tool_choice"))
        info.allows_parallel_calls = request.get("parallel_tool_calls") is not False
        if translation.asks_for_summary(request):
            shared_fields.read_summary_request(info)
        return info

    def to_chat(self, request: JsonObject) -> ChatRequest:
        return translation.to_chat(request)

    def is_lossy_on_engines(self, request: JsonObject) -> bool:
        """They know only function tools, and only text as a tool's output."""
        tools = as_objects(request.get("tools"))
        if any(tool.get("type") not in (None, "function") and is_run_by_client(tool) for tool in tools):
            return True
        return any(map(_is_more_than_a_function, as_objects(request.get("input"))))

    def hosted_tools(self, request: JsonObject) -> set[str]:
        return {as_text(tool.get("type")) for tool in as_updated(request)["tools"] if not is_run_by_client(tool)}

    def only_loads(self, request: JsonObject) -> bool:
        """On a WebSocket, a client may send the beginning of a conversation ahead."""
        return request.get("generate") is False

    def load_word(self, request: JsonObject) -> str:
        return "completed"

    def is_filled_in(self, request: JsonObject) -> bool:
        return bool(request.get(translation.RESOLVED))

    def uses_server_state(self, request: JsonObject) -> bool:
        if self.is_filled_in(request):
            return False
        return any(map(request.get, _STATE_KEYS)) or bool(state.references_in(request))

    def with_feedback(self, request: JsonObject, feedback: Feedback) -> JsonObject:
        items = list(translation.input_items(request))
        if feedback.turn:
            part = {"type": "output_text", "text": feedback.turn}
            items.append({"type": "message", "role": "assistant", "content": [part]})
        items.append({"role": "user", "content": feedback.complaint})
        return request | {"input": items, "store": False}  # the client never learns this response's id


def _read_tool_choice(info: RequestInfo, choice: Any) -> None:
    if not isinstance(choice, dict):
        allowed: list[str] | None = [] if choice == "none" else None
        shared_fields.read_tool_choice(info, allowed, must_call=choice == "required")
    elif choice.get("type") == "allowed_tools":
        names = [chosen_name(tool) for tool in as_objects(choice.get("tools"))]
        shared_fields.read_tool_choice(info, names, must_call=choice.get("mode") == "required")
    elif name := chosen_name(choice):
        shared_fields.read_tool_choice(info, [name], must_call=True)


def _is_more_than_a_function(item: JsonObject) -> bool:
    if item.get("type") in _OTHER_CALLS or item.get("namespace"):
        return True
    return any(part.get("type") != "input_text" for part in as_objects(item.get("output")))
