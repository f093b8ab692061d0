"""Every kind of tool that a client runs itself, as the plain function that a model can be shown."""

from proxy.protocols.translation import function_of
from proxy.wire.codec import JsonObject, as_objects


def functions_of(request: JsonObject) -> list[JsonObject]:
    tools = as_objects(request.get("tools"))
    return [function_of(tool, tool.get("name"), tool.get("input_schema")) for tool in tools if not is_hosted(tool)]


def is_hosted(tool: JsonObject) -> bool:
    return "input_schema" not in tool and tool.get("type") not in (None, "custom")
