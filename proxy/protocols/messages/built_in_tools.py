"""Anthropic's own kinds of tool that a client runs. Their schemas are trained into its models, so we write them out."""

from proxy.protocols.translation import object_schema
from proxy.wire.codec import JsonObject, as_text

_TEXT = {"type": "string"}
_NUMBER = {"type": "integer"}
_PAIR = {"type": "array", "items": _NUMBER}
_FILE_PARAMETERS = {
    "path": _TEXT,
    "view_range": _PAIR | {"description": "For view: the first and the last line."},
    "file_text": _TEXT | {"description": "For create."},
    "old_str": _TEXT | {"description": "For str_replace: the text to replace, which must occur exactly once."},
    "new_str": _TEXT,
    "insert_line": _NUMBER | {"description": "For insert: the line after which the text goes, or 0."},
}
_FILE_COMMANDS = ["view", "create", "str_replace", "insert"]
_INSERT_TEXT = {"insert_text": _TEXT | {"description": "For insert."}}
_FIRST_ACTIONS = [
    *("screenshot", "key", "type", "mouse_move", "cursor_position"),
    *("left_click", "right_click", "middle_click", "double_click", "left_click_drag"),
]
_LATER_ACTIONS = ["scroll", "triple_click", "left_mouse_down", "left_mouse_up", "hold_key", "wait"]


def built_in(tool: JsonObject) -> tuple[str, JsonObject] | None:
    """Return the description and the parameters of a tool that has none of its own."""
    family, _, version = as_text(tool.get("type")).rpartition("_")
    match family:
        case "bash":
            about = "Run a command in a bash shell, which keeps its state between calls."
            return about, object_schema({"command": _TEXT, "restart": {"type": "boolean"}})
        case "text_editor":
            return "View, create and edit files. A folder is viewed as its listing.", _editor(version)
        case "memory":
            about = "Keep notes in files under /memories, which outlast this conversation. View that folder first."
            commands = {"command": _choice([*_FILE_COMMANDS, "delete", "rename"])}
            renaming = {"old_path": _TEXT, "new_path": _TEXT}
            return about, object_schema(commands | _FILE_PARAMETERS | _INSERT_TEXT | renaming, "command")
        case "computer":
            size = f"{tool.get('display_width_px')} by {tool.get('display_height_px')} pixels"
            return f"Use the mouse and the keyboard, and take screenshots, on a screen of {size}.", _computer(
                tool, version
            )
    return None


def _editor(version: str) -> JsonObject:
    has_undo = version < "20250429"
    commands = [*_FILE_COMMANDS, "undo_edit"] if has_undo else _FILE_COMMANDS
    properties = {"command": _choice(commands)} | _FILE_PARAMETERS
    return object_schema(properties | _INSERT_TEXT if version >= "20250728" else properties, "command", "path")


def _computer(tool: JsonObject, version: str) -> JsonObject:
    actions = list(_FIRST_ACTIONS)
    properties = {
        "coordinate": _PAIR | {"description": "x and y."},
        "text": _TEXT | {"description": "For type, the text. For key, a combination such as ctrl+s."},
    }
    if version > "20241022":
        actions += _LATER_ACTIONS
        properties["start_coordinate"] = _PAIR
        properties["scroll_direction"] = _choice(["up", "down", "left", "right"])
        properties["scroll_amount"] = _NUMBER
        properties["duration"] = {"type": "number", "description": "In seconds."}
    if tool.get("enable_zoom"):
        actions.append("zoom")
        properties["region"] = _PAIR | {"description": "For zoom: x and y of the top left and bottom right corners."}
    return object_schema({"action": _choice(actions)} | properties, "action")


def _choice(values: list[str]) -> JsonObject:
    return {"type": "string", "enum": values}
