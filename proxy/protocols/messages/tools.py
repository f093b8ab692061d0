"""Every kind of tool that a client runs itself, as the plain function that a model can be shown."""

from collections.abc import Iterator

from proxy.protocols.messages.built_in_tools import built_in
from proxy.protocols.translation import function_of
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

TOOL_CHANGES = ("tool_addition", "tool_removal")


def offered_tools(request: JsonObject) -> list[JsonObject]:
    """Return the request's tools, as the changes in its messages have left them."""
    tools = as_objects(request.get("tools"))
    removed: set[str] = set()
    for change in _changes(request):
        name = changed_tool(change)
        if change["type"] == "tool_removal":
            removed.add(name)
            continue
        removed.discard(name)
        if definition := as_object(as_object(change.get("tool")).get("definition")):
            tools = [*(tool for tool in tools if tool.get("name") != name), definition]
    return [tool for tool in tools if as_text(tool.get("name")) not in removed] if removed else tools


def changed_tool(change: JsonObject) -> str:
    tool = as_object(change.get("tool"))
    return as_text((as_object(tool.get("definition")) or tool).get("name") or tool.get("server_name"))


def functions_of(tools: list[JsonObject]) -> list[JsonObject]:
    return [_function(tool) for tool in tools if not is_hosted(tool)]


def is_hosted(tool: JsonObject) -> bool:
    return "input_schema" not in tool and tool.get("type") not in (None, "custom") and built_in(tool) is None


def _function(tool: JsonObject) -> JsonObject:
    function = function_of(tool, tool.get("name"), tool.get("input_schema"))
    if "input_schema" not in tool and (known := built_in(tool)):
        function["description"], function["parameters"] = known
    if examples := as_objects(tool.get("input_examples")):
        lines = "\n".join(map(codec.dumps_text, examples))
        function["description"] = f"{function['description']}\n\nExamples of its input:\n{lines}".strip()
    return function


def _changes(request: JsonObject) -> Iterator[JsonObject]:
    messages = request.get("messages")
    if type(messages) is not list:
        return
    # A summary stands first, and tells the changes in the turns that it replaces.
    later = [message for message in messages[1:] if type(message) is dict and message.get("role") == "system"]
    for message in (*as_objects(messages[:1]), *later):
        for block in as_objects(message.get("content")):
            for change in (block, *as_objects(block.get("tool_changes"))):
                if change.get("type") in TOOL_CHANGES:
                    yield change
