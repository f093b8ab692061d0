"""Gives raw text the type that the tool's schema asks for."""

from collections.abc import Container, Iterator
from typing import Any

from proxy.models.grammars.literals import number_text, parse_literal
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects
from proxy.wire.json_scanner import mend_value

_TYPE_OF = {type(None): "null", bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}
_BOOLEANS = {"true": "true", "1": "true", "false": "false", "0": "false"}


class Shape:
    """A place in a JSON Schema."""

    def __init__(self, schema: Any, root: JsonObject | None = None) -> None:
        self._root = as_object(schema) if root is None else root
        self._schema = as_object(schema)
        self._branches = list(self._expand(self._schema))
        self._children: dict[str | None, Shape] = {}
        self._types: set[str] | None = None

    def schema(self) -> JsonObject:
        """Return a schema for this place alone."""
        return {key: self._root[key] for key in ("$defs", "definitions") if key in self._root} | self._schema

    def lists_values(self) -> bool:
        return any("enum" in branch or "const" in branch for branch in self._branches)

    def types(self) -> set[str]:
        if self._types is None:
            self._types = self._declared_types()
        return self._types

    def _declared_types(self) -> set[str]:
        found: set[str] = set()
        for branch in self._branches:
            declared = branch.get("type")
            found.update(name for name in (declared if isinstance(declared, list) else [declared]) if type(name) is str)
            values = [branch["const"]] if "const" in branch else branch.get("enum")
            found.update(_TYPE_OF.get(type(value), "string") for value in (values if isinstance(values, list) else []))
            if declared is None:
                found.update(name for key, name in (("items", "array"), ("properties", "object")) if key in branch)
            if branch.get("nullable") is True:
                found.add("null")
        return found

    def keys(self) -> set[str]:
        return {key for branch in self._branches for key in as_object(branch.get("properties"))}

    def required(self) -> set[str]:
        listed = self._schema.get("required")
        return {key for key in listed if type(key) is str} if isinstance(listed, list) else set()

    def member(self, key: str) -> "Shape":
        members = (as_object(it.get("properties")).get(key, it.get("additionalProperties")) for it in self._branches)
        return self._child(key, members)

    def item(self) -> "Shape":
        return self._child(None, (branch.get("items") for branch in self._branches))

    def _child(self, key: str | None, schemas: Iterator[Any]) -> "Shape":
        if key not in self._children:
            found = as_objects(list(schemas))
            self._children[key] = Shape({"anyOf": found} if found else {}, self._root)
        return self._children[key]

    def _expand(self, schema: JsonObject) -> Iterator[JsonObject]:
        pending = [schema]
        seen = set()
        while pending:
            branch = pending.pop()
            if id(branch) in seen:
                continue
            seen.add(id(branch))
            yield branch
            for combinator in ("anyOf", "oneOf", "allOf"):
                pending += as_objects(branch.get(combinator))
            if (reference := codec.as_text(branch.get("$ref"))).startswith("#"):
                target = self._root
                for step in reference.split("/")[1:]:
                    target = as_object(target.get(step.replace("~1", "/").replace("~0", "~")))
                if target:
                    pending.append(target)


def typed(text: str, shape: Shape) -> str:
    """Return JSON for `text`. What fits none of the schema's types stays text, for the client to judge."""
    types = shape.types()
    word = text.strip()
    if types <= {"string"}:
        return codec.dumps_text(text)
    says_null = word.lower() == "null" or (word == "None" and "string" not in types)
    if says_null and "null" in types:
        return "null"
    number = number_text(word)
    if "string" in types and number != word:
        number = None  # 007 is a fine string, and would not survive as a number
    if number and codec.is_json(number) and _takes_number(types, number):
        return number
    if "boolean" in types and word.lower() in _BOOLEANS:
        return _BOOLEANS[word.lower()]
    may_be_object = "object" in types and word.startswith("{")
    may_be_array = "array" in types and word.startswith(("[", "(", "{"))
    if may_be_object or may_be_array:
        for reading in (mend_value, parse_literal, _unescaped):
            if (value := reading(word)) and codec.is_json(value):
                return value
    return codec.dumps_text(text) if "string" in types else json_or_text(text)


def json_or_text(text: str) -> str:
    value = mend_value(text) or text
    return value.strip() if codec.is_json(value) else codec.dumps_text(text)


def _unescaped(text: str) -> str | None:
    """Some models escape a value as if it stood in a JSON string."""
    return codec.loads_text(f'"{text}"') if codec.is_json(f'"{text}"') else None


def _takes_number(types: Container[str], number: str) -> bool:
    return "number" in types or ("integer" in types and number.lstrip("-").isdigit())
