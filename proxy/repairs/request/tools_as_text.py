"""Writes tools, calls and results as text, in the Hermes form, which any model's answer is read for."""

from proxy.repairs.request.content import as_string, joined, merged
from proxy.repairs.request.history import arguments_of
from proxy.repairs.request.quirks import Lessons, Quirk
from proxy.repairs.request.roles import Messages
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_INSTRUCTIONS = """\
# Tools

You can call these functions:
<tools>
{}
</tools>

To call one, end your turn with its name and arguments, in this form:
<tool_call>
{{"name": "the function's name", "arguments": {{"a parameter": "its value"}}}}
</tool_call>"""


def write_tools_as_text(request: JsonObject, lessons: Lessons) -> JsonObject:
    messages = request["messages"]
    if Quirk.NO_TOOL_HISTORY in lessons or (Quirk.NO_TOOLS in lessons and request.get("tools")):
        messages = _history_as_text(messages)
    if Quirk.NO_TOOLS in lessons and (tools := as_objects(request.get("tools"))):
        listing = {"role": "system", "content": _INSTRUCTIONS.format("\n".join(map(codec.dumps_text, tools)))}
        has_system = bool(messages) and messages[0].get("role") in ("system", "developer")
        messages = [merged(messages[0], listing), *messages[1:]] if has_system else [listing, *messages]
        request = {key: value for key, value in request.items() if key not in _TOOL_FIELDS}
    return request | {"messages": messages}


def call_as_text(name: object, arguments: str) -> str:
    return f'<tool_call>\n{{"name": {codec.dumps_text(name)}, "arguments": {arguments}}}\n</tool_call>'


def _history_as_text(messages: Messages) -> Messages:
    mended: Messages = []
    follows_result = False
    for message in messages:
        is_result = message.get("role") == "tool"
        if is_result:
            content = as_string(message.get("content") or "")
            text = f"<tool_response>\n{content}\n</tool_response>" if type(content) is str else content
            message = merged(mended.pop(), {"content": text}) if follows_result else {"role": "user", "content": text}
        elif calls := as_objects(message.get("tool_calls")):
            markup = "\n".join(
                call_as_text(as_object(it.get("function")).get("name"), arguments_of(it)) for it in calls
            )
            message = {key: value for key, value in message.items() if key != "tool_calls"}
            message["content"] = joined(as_string(message.get("content")), markup)
        mended.append(message)
        follows_result = is_result
    return mended
