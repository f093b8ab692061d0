"""OpenAI's own kinds of tool that a client runs, each as a function that any model can be shown."""

from collections.abc import Callable
from typing import NamedTuple

from proxy.protocols.translation import object_schema
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_TEXT = {"type": "string"}
_NUMBER = {"type": "integer"}
_TEXTS = {"type": "array", "items": _TEXT}
_POINT = object_schema({"x": _NUMBER, "y": _NUMBER}, "x", "y")
_DIFF = (
    "For create_file, each line of the file after a '+'. For update_file, hunks that each begin with a line '@@', "
    "followed by lines that begin with ' ' (context), '-' (removed) or '+' (added)."
)
_COMPUTER_ACTIONS = ["screenshot", "click", "double_click", "move", "drag", "scroll", "type", "keypress", "wait"]


class BuiltInTool(NamedTuple):
    name: str  # of the function
    description: str
    parameters: JsonObject
    call_type: str
    fields_of_call: Callable[[JsonObject], JsonObject]  # from the function's arguments
    blank: JsonObject  # arguments for the item's announcement, before the real ones are known


def _computer(fields_of_call: Callable[[JsonObject], JsonObject]) -> BuiltInTool:
    properties = {
        "type": {"type": "string", "enum": _COMPUTER_ACTIONS},
        "x": _NUMBER,
        "y": _NUMBER,
        "button": {"type": "string", "enum": ["left", "right", "wheel", "back", "forward"]},
        "path": {"type": "array", "items": _POINT, "description": "For drag."},
        "scroll_x": _NUMBER,
        "scroll_y": _NUMBER,
        "text": _TEXT | {"description": "For type."},
        "keys": _TEXTS | {"description": "For keypress: keys that are held together."},
    }
    about = "Use the computer's mouse and keyboard, one action at a time. The result is a screenshot."
    return BuiltInTool(
        "computer", about, object_schema(properties, "type"), "computer_call", fields_of_call, {"type": "wait"}
    )


def _action(arguments: JsonObject) -> JsonObject:
    defaults: dict[str, JsonObject] = {"click": {"button": "left"}, "scroll": {"scroll_x": 0, "scroll_y": 0}}
    return defaults.get(as_text(arguments.get("type")), {}) | arguments


BUILT_IN_TOOLS = {
    "apply_patch": BuiltInTool(
        "apply_patch",
        "Create, change or delete one file.",
        object_schema(
            {
                "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
                "path": _TEXT,
                "diff": _TEXT | {"description": _DIFF},
            },
            "type",
            "path",
        ),
        "apply_patch_call",
        lambda arguments: {"operation": arguments},
        {"type": "update_file", "path": "", "diff": ""},
    ),
    "shell": BuiltInTool(
        "shell",
        "Run shell commands, one after the other.",
        object_schema({"commands": _TEXTS, "timeout_ms": _NUMBER, "max_output_length": _NUMBER}, "commands"),
        "shell_call",
        lambda arguments: {"action": arguments},
        {"commands": []},
    ),
    "local_shell": BuiltInTool(
        "local_shell",
        "Run a program. The command is a list of the program and its arguments.",
        object_schema({"command": _TEXTS, "working_directory": _TEXT, "timeout_ms": _NUMBER}, "command"),
        "local_shell_call",
        lambda arguments: {"action": {"env": {}} | arguments | {"type": "exec"}},
        {"command": []},
    ),
    "computer": _computer(lambda arguments: {"actions": [_action(arguments)], "pending_safety_checks": []}),
    "computer_use_preview": _computer(lambda arguments: {"action": _action(arguments), "pending_safety_checks": []}),
}
BY_CALL_TYPE = {tool.call_type: tool for tool in BUILT_IN_TOOLS.values()}


def arguments_of_call(item: JsonObject) -> JsonObject:
    """Return the function's arguments that an item in the history stands for."""
    actions = as_objects(item.get("actions"))
    if len(actions) > 1:
        return {"actions": actions}
    given = actions[0] if actions else as_object(item.get("operation") or item.get("action"))
    implied = ("type", "env") if item.get("type") == "local_shell_call" and not given.get("env") else ()
    return {key: value for key, value in given.items() if value is not None and key not in implied}
