"""Puts the values of one run into a row of the catalog."""

import json
from collections.abc import Mapping
from string import Template


def filled_text(text: str, values: Mapping[str, object]) -> str:
    return Template(text).substitute(values)


def filled_file(content: object, values: Mapping[str, object]) -> str:
    if isinstance(content, str):
        return filled_text(content, values)
    return json.dumps(_filled_json(content, values), indent=2)


def _filled_json(value: object, values: Mapping[str, object]) -> object:
    """A string that is nothing but one name takes that value's type."""
    if isinstance(value, dict):
        return {filled_text(key, values): _filled_json(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled_json(item, values) for item in value]
    if not isinstance(value, str):
        return value
    return values[value[1:]] if value.startswith("$") and value[1:] in values else filled_text(value, values)
