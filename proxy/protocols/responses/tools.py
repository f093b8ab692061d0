"""Every kind of tool that a client runs itself, as the plain function that a model can be shown."""

from collections.abc import Iterator
from typing import Any

from proxy.protocols.responses.built_in_tools import BUILT_IN_TOOLS
from proxy.protocols.responses.state import items_of_type
from proxy.protocols.translation import function_of
from proxy.repairs.request_info import CUSTOM_INPUT, ToolForm
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

TOOL_SEARCH = "tool_search"
ITEMS_WITH_TOOLS = ("additional_tools", "tool_search_output")
_UPDATING_ITEMS = (*ITEMS_WITH_TOOLS, "configuration_update")


def flat_name(call: JsonObject) -> str:
    name = as_text(call.get("name"))
    if "namespace" not in call:
        return name
    namespace = as_text(call["namespace"])
    if not name or namespace in ("", "functions"):
        return name
    return f"{namespace.removesuffix('__')}__{name}"


def chosen_name(choice: JsonObject) -> str:
    """Return the function that `tool_choice`, or another reference to a tool, stands for."""
    kind = as_text(choice.get("type"))
    if kind in BUILT_IN_TOOLS:
        return BUILT_IN_TOOLS[kind].name
    return flat_name(choice) or kind


def as_updated(request: JsonObject) -> JsonObject:
    """Return the request's `tools`, `text` and `reasoning`, as its items have left them."""
    settings = {
        "tools": as_objects(request.get("tools")),
        "text": request.get("text"),
        "reasoning": request.get("reasoning"),
    }
    for item in items_of_type(request, _UPDATING_ITEMS):
        settings |= _update_by(item, settings)
    return settings


def functions_of(tools: list[JsonObject]) -> tuple[list[JsonObject], dict[str, ToolForm]]:
    """Return the functions, and the true form of each one that stands for something else."""
    functions: dict[str, JsonObject] = {}
    forms: dict[str, ToolForm] = {}
    for tool in tools:
        if tool.get("type") == "function" and "function" not in tool:
            name = as_text(tool.get("name"))
            functions[name] = function_of(tool, name, tool.get("parameters"))
            continue
        for function, form in _flattened(tool, {}):
            functions[function["name"]] = function
            if form.kind != "function" or form.namespace:
                forms[function["name"]] = form
    return list(functions.values()), forms


def is_run_by_client(tool: JsonObject) -> bool:
    kind = as_text(tool.get("type"))
    if kind == TOOL_SEARCH:
        return tool.get("execution") == "client"
    if kind in BUILT_IN_TOOLS:
        return not as_text(as_object(tool.get("environment")).get("type")).startswith("container")
    return kind in ("", "function", "custom", "namespace")


def _update_by(item: JsonObject, settings: JsonObject) -> JsonObject:
    if item["type"] in ITEMS_WITH_TOOLS:
        return {"tools": settings["tools"] + as_objects(item.get("tools"))}
    update = {name: as_object(settings[name]) | as_object(item.get(name)) for name in ("text", "reasoning")}
    return update | {"tools": _updated(settings["tools"], as_object(item.get("tools")))}


def _updated(tools: list[JsonObject], update: JsonObject) -> list[JsonObject]:
    if update.get("replace") is not None:
        return as_objects(update["replace"])
    removed = {chosen_name(reference) for reference in as_objects(update.get("remove"))}
    return [tool for tool in tools if chosen_name(tool) not in removed] + as_objects(update.get("add"))


def _flattened(tool: JsonObject, namespace: JsonObject) -> Iterator[tuple[JsonObject, ToolForm]]:
    kind = tool.get("type")
    outer = as_text(namespace.get("name")) or None
    if kind == "namespace" and not namespace:
        for number, inner in enumerate(as_objects(tool.get("tools"))):
            # What it says of all its tools is said once.
            yield from _flattened(inner, tool if number == 0 else {"name": tool.get("name")})
        return
    if not is_run_by_client(tool) or kind == "namespace":
        return
    if built_in := BUILT_IN_TOOLS.get(as_text(kind)):
        described = {"description": built_in.description, "strict": True}  # the client can't take a wrong call
        yield function_of(described, built_in.name, built_in.parameters), ToolForm(str(kind), built_in.name)
        return
    tool = as_object(tool.get("function")) or tool
    name = TOOL_SEARCH if kind == TOOL_SEARCH else as_text(tool.get("name"))
    schema: Any = _custom_schema(tool) if kind == "custom" else tool.get("parameters")
    function = function_of(tool, flat_name({"name": name, "namespace": outer}), schema)
    if about := as_text(namespace.get("description")):
        function["description"] = f"{about}\n\n{function['description']}".strip()
    yield function, ToolForm(kind if kind in ("custom", TOOL_SEARCH) else "function", name, outer)


def _custom_schema(tool: JsonObject) -> JsonObject:
    form = as_object(tool.get("format"))
    about = "The tool's whole input, as plain text."
    if form.get("definition"):
        about += f" It must follow this {form.get('syntax')} grammar:\n{form['definition']}"
    properties = {CUSTOM_INPUT: {"type": "string", "description": about}}
    return {"type": "object", "properties": properties, "required": [CUSTOM_INPUT]}
