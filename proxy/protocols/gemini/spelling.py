"""Gemini takes each field in camel case or in snake case, and has a dialect of JSON Schema."""

import re
from typing import Any

from proxy.protocols.translation import malformed
from proxy.wire.codec import JsonObject, as_object

_SNAKE = re.compile(r"(?<=[a-z])_([a-z])")
_IS_COUNT = re.compile(r"[0-9]{1,19}").fullmatch
_DEEPEST_SCHEMA = 100
_ONE_SCHEMA = ("items", "additionalProperties", "not")
_LISTS_OF_SCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def camel(value: Any) -> JsonObject:
    """Return an object's own fields in camel case, without the null ones. What they hold is left as it is."""
    return {_camel(key): item for key, item in as_object(value).items() if item is not None}


def json_schema(given: Any, depth: int = 0) -> Any:
    if not isinstance(given, dict):
        return given
    if depth > _DEEPEST_SCHEMA:
        raise malformed("tools", f"free of schemas that nest deeper than {_DEEPEST_SCHEMA} levels")
    schema = {_camel(key): item for key, item in given.items()}
    schema.pop("propertyOrdering", None)
    for key, item in schema.items():
        if key in _ONE_SCHEMA:
            schema[key] = json_schema(item, depth + 1)
        elif key in _LISTS_OF_SCHEMAS and isinstance(item, list):
            schema[key] = [json_schema(inner, depth + 1) for inner in item]
        elif key in _NAMED_SCHEMAS and isinstance(item, dict):
            schema[key] = {name: json_schema(inner, depth + 1) for name, inner in item.items()}
        elif key in _COUNTS and isinstance(item, str) and _IS_COUNT(item):
            schema[key] = int(item)  # protobuf writes a 64-bit number as a string
    return _with_plain_type(schema)


def _with_plain_type(schema: JsonObject) -> JsonObject:
    is_nullable = schema.pop("nullable", False) is True
    kind = schema.get("type")
    if kind == "TYPE_UNSPECIFIED":
        del schema["type"]
    elif isinstance(kind, str):
        schema["type"] = [kind.lower(), "null"] if is_nullable else kind.lower()
    elif is_nullable and isinstance(schema.get("anyOf"), list):
        schema["anyOf"] = [*schema["anyOf"], {"type": "null"}]
    return schema


def _camel(key: str) -> str:
    return _SNAKE.sub(lambda found: found[1].upper(), key) if "_" in key else key
