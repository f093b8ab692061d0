"""Every kind of tool that a client runs itself, as the plain function that a model can be shown."""

from collections.abc import Iterator
from typing import Any

from proxy.protocols.responses.built_in_tools import BUILT_IN_TOOLS
from proxy.protocols.translation import function_of
from proxy.repairs.request_info import CUSTOM_INPUT, ToolForm
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

TOOL_SEARCH = "tool_search"
ITEMS_WITH_TOOLS = ("additional_tools", "tool_search_output")


def flat_name(call: JsonObject) -> str:
    name = as_text(call.get("name"))
    namespace = as_text(call.get("namespace"))
    return f"{namespace.removesuffix('__')}__{name}" if name and namespace and namespace != "functions" else name


def chosen_name(choice: JsonObject) -> str:
    """Return the function that `tool_choice`, or another reference to a tool, stands for."""
    kind = as_text(choice.get("type"))
    if kind in BUILT_IN_TOOLS:
        return BUILT_IN_TOOLS[kind].name
    return flat_name(choice) or kind


def offered_tools(request: JsonObject) -> list[JsonObject]:
    """Return the request's tools, as its items have left them."""
    tools = as_objects(request.get("tools"))
    items = request.get("input")
    for item in items if type(items) is list else ():
        if type(item) is not dict or "tools" not in item:
            continue
        if item.get("type") in ITEMS_WITH_TOOLS:
            tools = tools + as_objects(item["tools"])
        elif item.get("type") == "configuration_update":
            tools = _updated(tools, as_object(item["tools"]))
    return tools


def functions_of(request: JsonObject) -> tuple[list[JsonObject], dict[str, ToolForm]]:
    """Return the functions, and the true form of each one that stands for something else."""
    functions: dict[str, JsonObject] = {}
    forms: dict[str, ToolForm] = {}
    for tool in offered_tools(request):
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
