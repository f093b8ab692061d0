"""Reads a Messages request."""

from proxy.protocols import shared_fields
from proxy.protocols.messages import translation
from proxy.protocols.messages.tools import functions_of, is_hosted, offered_tools
from proxy.protocols.request_form import RequestForm
from proxy.protocols.translation import ChatRequest
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_BILLING_LINE = "x-anthropic-billing-header:"


class MessagesForm(RequestForm):
    """A request to Anthropic's Messages endpoint."""

    prefills = True
    reports_stop_sequence = True

    def read(self, request: JsonObject) -> RequestInfo:
        info = RequestInfo(as_text(request.get("model")), stream=bool(request.get("stream")))
        shared_fields.read_engine_fields(info, request)
        shared_fields.read_json_format(info, translation.output_format(request))
        info.has_stop_sequences = bool(request.get("stop_sequences"))
        info.has_turns = isinstance(request.get("messages"), list)
        last = shared_fields.last_of(request.get("messages"))
        last_block = as_text(shared_fields.last_of(last.get("content")).get("type"))
        info.continues = last.get("role") == "assistant" and last_block != "compaction"
        info.after_tool_result = last_block.endswith("tool_result")
        shared_fields.read_functions(info, functions_of(offered_tools(request)))
        _read_tool_choice(info, as_object(request.get("tool_choice")))
        if as_object(request.get("compaction")):
            shared_fields.read_summary_request(info)
        return info

    def to_chat(self, request: JsonObject) -> ChatRequest:
        return translation.to_chat(request)

    def is_lossy_on_engines(self, request: JsonObject) -> bool:
        """They drop or refuse a system message in the history, and all but text in a result."""
        return any(it.get("role") == "system" or _has_rich_result(it) for it in as_objects(request.get("messages")))

    def hosted_tools(self, request: JsonObject) -> set[str]:
        types = {as_text(tool.get("type")) for tool in as_objects(request.get("tools")) if is_hosted(tool)}
        return types | {"mcp"} if request.get("mcp_servers") else types

    def uses_server_state(self, request: JsonObject) -> bool:
        return bool(request.get("container"))

    def without_billing_line(self, request: JsonObject) -> JsonObject:
        """Claude Code opens its system text with a line that differs between conversations."""
        system = request.get("system")
        first = as_object(system[0]) if isinstance(system, list) and system else {"text": system}
        text = as_text(first.get("text"))
        if not text.startswith(_BILLING_LINE):
            return request
        rest = text.partition("\n")[2].lstrip("\n")
        kept: str | list[JsonObject] = rest
        if isinstance(system, list):
            kept = [first | {"text": rest}, *system[1:]] if rest else system[1:]
        if kept:
            return request | {"system": kept}
        return {key: value for key, value in request.items() if key != "system"}


def _read_tool_choice(info: RequestInfo, choice: JsonObject) -> None:
    info.allows_parallel_calls = not choice.get("disable_parallel_tool_use")
    match choice.get("type"):
        case "tool":
            shared_fields.read_tool_choice(info, [as_text(choice.get("name"))], must_call=True)
        case "any":
            shared_fields.read_tool_choice(info, None, must_call=True)
        case "none":
            shared_fields.read_tool_choice(info, [], must_call=False)


def _has_rich_result(message: JsonObject) -> bool:
    blocks = message.get("content")
    if type(blocks) is not list or message.get("role") != "user":
        return False
    for block in blocks:
        parts = block.get("content") if type(block) is dict else None
        if type(parts) is list and any(as_object(part).get("type") != "text" for part in parts):
            return True
    return False
