"""Leaves out or adjusts fields, values and schema keywords that the engine refuses."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from proxy.repairs.request.quirks import Lessons, Quirk, RefusedField, RefusedKeyword, RefusedValue
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_VALUES = ("const", "default", "enum", "examples")


def mend_fields(request: JsonObject, lessons: Lessons) -> JsonObject:
    request = dict(request)
    for lesson in lessons:
        if isinstance(lesson, RefusedField) and lesson.key in request:
            value = request.pop(lesson.key)
            if lesson.nearest_key:
                request.setdefault(lesson.nearest_key, value)
        elif isinstance(lesson, RefusedValue) and request.get(lesson.key) == lesson.value:
            del request[lesson.key]
            request |= {lesson.key: lesson.nearest} if lesson.nearest else {}
    keywords = frozenset(lesson.keyword for lesson in lessons if isinstance(lesson, RefusedKeyword))
    if request.get("tools"):
        if Quirk.NO_TOOL_PARSER in lessons:
            request["tool_choice"] = "none"
        if keywords or Quirk.ANCHORED_PATTERNS in lessons:
            request["tools"] = _mended_tools(
                codec.dumps(request["tools"]), keywords, Quirk.ANCHORED_PATTERNS in lessons
            )
    if form := as_object(request.get("response_format")):
        if Quirk.ANCHORED_PATTERNS in lessons:
            form = request["response_format"] = _rewritten(form, _anchored)
        if Quirk.SCHEMA_IN_JSON_OBJECT in lessons and form.get("type") == "json_schema":
            request["response_format"] = {
                "type": "json_object",
                "schema": as_object(form.get("json_schema")).get("schema"),
            }
    return request


@lru_cache(maxsize=32)
def _mended_tools(tools: bytes, keywords: frozenset[str], needs_anchors: bool) -> list[JsonObject]:
    """The model still reads a refused keyword, in the description. We check strict tools against the whole schema."""

    def moved_to_description(schema: JsonObject) -> JsonObject:
        refused = [
            key
            for key in schema
            if key in keywords or (key == "pattern" and needs_anchors and not _has_anchors(schema))
        ]
        notes = [f"({key}: {as_text(schema[key]) or codec.dumps_text(schema[key])})" for key in refused]
        kept = {key: value for key, value in schema.items() if key not in refused}
        return kept | {"description": " ".join([as_text(schema.get("description")), *notes]).strip()} if notes else kept

    mended = as_objects(codec.loads_request(tools))
    for function in (as_object(tool.get("function")) for tool in mended):
        if "parameters" in function:
            function["parameters"] = _rewritten(function["parameters"], moved_to_description)
    return mended


def _rewritten(schema: Any, change: Callable[[JsonObject], JsonObject], depth: int = 0) -> Any:
    """Apply `change` to a schema and to those inside it, but not to names and values that only look like keywords."""
    if depth > 64 or not isinstance(schema, dict | list):
        return schema
    if isinstance(schema, list):
        return [_rewritten(item, change, depth + 1) for item in schema]
    inner = {}
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            inner[key] = {name: _rewritten(item, change, depth + 1) for name, item in value.items()}
        else:
            inner[key] = value if key in _VALUES else _rewritten(value, change, depth + 1)
    return change(inner)


def _has_anchors(schema: JsonObject) -> bool:
    pattern = schema.get("pattern")
    return type(pattern) is not str or (pattern.startswith("^") and pattern.endswith("$"))


def _anchored(schema: JsonObject) -> JsonObject:
    """Say the same with anchors, where that can be done without parsing the pattern."""
    if _has_anchors(schema):
        return schema
    pattern = schema["pattern"]
    starts, ends = pattern.startswith("^"), pattern.endswith("$") and not pattern.endswith("\\$")
    if (starts or ends) and "|" in pattern:
        return schema
    core = pattern[starts : len(pattern) - ends]
    return schema | {"pattern": f"^{'' if starts else '.*'}({core}){'' if ends else '.*'}$"}
