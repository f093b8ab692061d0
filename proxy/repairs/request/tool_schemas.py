"""Rewrites JSON schemas for an engine that refuses or drops some of their keywords.

The model still reads such a keyword, in the description. Strict tools are checked against the client's own schema.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

from proxy.repairs.request.limitations import Limitations, Quirk, RefusedKeyword
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

BOUNDS = (
    *("pattern", "format", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "contains"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minProperties", "maxProperties", "propertyNames", "patternProperties"),
)

_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_VALUES = ("const", "default", "enum", "examples")
_PLAIN_KEYWORDS = ("type", "description", "enum", "items", "anyOf", "properties", "required")
_SAY_NOTHING = ("title", "$schema", "$id", "$comment", "$defs", "definitions")
_SCHEMA_QUIRKS = (Quirk.ANCHORED_PATTERNS, Quirk.NO_SCHEMA_BOUNDS, Quirk.PLAIN_SCHEMAS)
_DEEPEST = 64
_MOST_REFERENCES = 256  # that are written out in one tool, since each may hold further ones


def mend_tool_schemas(request: JsonObject, limitations: Limitations) -> JsonObject:
    if not request.get("tools"):
        return request
    relevant = frozenset(it for it in limitations if isinstance(it, RefusedKeyword) or it in _SCHEMA_QUIRKS)
    if not relevant:
        return request
    return request | {"tools": _mended_tools(codec.dumps(request["tools"]), relevant)}


def with_anchored_patterns(schema: JsonObject) -> JsonObject:
    anchored: JsonObject = rewritten(schema, _anchored)
    return anchored


def rewritten(schema: Any, change: Callable[[JsonObject], JsonObject], depth: int = 0) -> Any:
    """Apply `change` to a schema and to those inside it, but not to names and values that only look like keywords."""
    if depth > _DEEPEST or not isinstance(schema, dict | list):
        return schema
    if isinstance(schema, list):
        return [rewritten(item, change, depth + 1) for item in schema]
    inner = {}
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            inner[key] = {name: rewritten(item, change, depth + 1) for name, item in value.items()}
        else:
            inner[key] = value if key in _VALUES else rewritten(value, change, depth + 1)
    return change(inner)


@lru_cache(maxsize=32)
def _mended_tools(spelled: bytes, limitations: Limitations) -> list[JsonObject]:
    """An agent sends the same tools on every turn."""
    tools = as_objects(codec.loads_request(spelled))
    for tool in tools:
        function = as_object(tool.get("function"))
        if not isinstance(schema := function.get("parameters"), dict):
            continue
        if Quirk.PLAIN_SCHEMAS in limitations:
            schema = _PlainWriter(schema).plain(schema, ())
        function["parameters"] = rewritten(schema, partial(_without_refused, limitations))
    return tools


def _without_refused(limitations: Limitations, schema: JsonObject) -> JsonObject:
    refused = {it.keyword for it in limitations if isinstance(it, RefusedKeyword)}
    if Quirk.NO_SCHEMA_BOUNDS in limitations:
        refused.update(BOUNDS)
    if Quirk.ANCHORED_PATTERNS in limitations and not _has_anchors(schema):
        refused.add("pattern")
    return _moved_to_description(schema, [key for key in schema if key in refused])


def _moved_to_description(schema: JsonObject, keys: Iterable[str]) -> JsonObject:
    notes = {key: f"({key}: {as_text(schema[key]) or codec.dumps_text(schema[key])})" for key in keys}
    if not notes:
        return schema
    kept = {key: value for key, value in schema.items() if key not in notes}
    return kept | {"description": " ".join([as_text(schema.get("description")), *notes.values()]).strip()}


class _PlainWriter:
    """Says what one tool's schema says, in the plain keywords alone."""

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._references_left = _MOST_REFERENCES

    def plain(self, given: Any, within: tuple[str, ...]) -> JsonObject:
        """`within` holds the references that are being written out, and an empty entry for each other level."""
        schema = dict(as_object(given))
        if len(within) > _DEEPEST:
            return _moved_to_description(schema, list(schema))
        inside = (*within, as_text(schema.get("$ref")))
        if target := self._target(as_text(schema.get("$ref")), within):
            del schema["$ref"]
            return self.plain(target | schema, inside)
        if len(parts := as_objects(schema.get("allOf"))) == 1:
            del schema["allOf"]
            return self.plain(parts[0] | schema, inside)
        _use_plain_synonyms(schema)
        if "properties" in schema:
            schema["properties"] = {key: self.plain(it, inside) for key, it in as_object(schema["properties"]).items()}
        if isinstance(schema.get("anyOf"), list):
            schema["anyOf"] = [self.plain(option, inside) for option in schema["anyOf"]]
        if isinstance(schema.get("items"), dict):
            schema["items"] = self.plain(schema["items"], inside)
        if not within:
            return schema  # the root has no description that is shown, and its definitions are kept
        schema = {key: value for key, value in schema.items() if key not in _SAY_NOTHING}
        return _moved_to_description(schema, [key for key in schema if not _is_plain(key, schema[key])])

    def _target(self, reference: str, within: tuple[str, ...]) -> JsonObject:
        if not reference.startswith("#/") or reference in within or not self._references_left:
            return {}
        self._references_left -= 1
        target = self._root
        for step in reference.split("/")[1:]:
            target = as_object(target.get(step.replace("~1", "/").replace("~0", "~")))
        return target


def _use_plain_synonyms(schema: JsonObject) -> None:
    if "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]


def _is_plain(key: str, value: Any) -> bool:
    return isinstance(value, list) if key == "required" else key in _PLAIN_KEYWORDS


def _has_anchors(schema: JsonObject) -> bool:
    pattern = schema.get("pattern")
    return type(pattern) is not str or (pattern.startswith("^") and pattern.endswith("$"))


def _anchored(schema: JsonObject) -> JsonObject:
    """Say the same with anchors, where that can be done without parsing the pattern."""
    if _has_anchors(schema):
        return schema
    pattern = schema["pattern"]
    has_start = pattern.startswith("^")
    has_end = pattern.endswith("$") and not pattern.endswith("\\$")
    if (has_start or has_end) and "|" in pattern:
        return schema
    core = pattern.removeprefix("^")
    if has_end:
        core = core.removesuffix("$")
    before = "" if has_start else ".*"
    after = "" if has_end else ".*"
    return schema | {"pattern": f"^{before}({core}){after}$"}
