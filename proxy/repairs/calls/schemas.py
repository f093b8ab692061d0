"""Checks values against a client's JSON Schema."""

from functools import lru_cache
from typing import Any, NamedTuple

from proxy.wire import codec

Path = tuple[str | int, ...]


class Breaches(NamedTuple):
    refused: frozenset[Path] = frozenset()  # the places of values
    missing: frozenset[Path] = frozenset()  # and of required keys


def breaches(value: Any, schema: Any) -> Breaches:
    validator = _validator(codec.dumps(schema))
    refused: set[Path] = set()
    missing: set[Path] = set()
    try:
        errors = list(validator.iter_errors(value)) if validator else []
    except ValueError:
        errors = []
    for error in errors:
        path = tuple(error.instance_path)
        if error.kind.name == "required":
            missing.add((*path, error.kind.property))
        elif error.kind.name in ("additionalProperties", "unevaluatedProperties"):
            refused.update((*path, key) for key in error.kind.unexpected)
        else:
            refused.add(path)
    return Breaches(frozenset(refused), frozenset(missing))


def violation(value: Any, schema: Any) -> str | None:
    """Say where and how `value` breaks `schema`. A schema that can't be used is broken by nothing."""
    validator = _validator(codec.dumps(schema))
    try:
        if validator is None or validator.is_valid(value):
            return None
        error = next(iter(validator.iter_errors(value)))
    except ValueError:  # such as nesting past the validator's limit
        return None
    place = ".".join(map(str, error.instance_path))
    return f"{place}: {error.message}" if place else str(error.message)


@lru_cache(maxsize=256)
def _validator(schema: bytes) -> Any:
    import jsonschema_rs  # it takes memory, and most processes never need it

    try:
        # Offline, since a remote `$ref` would let a client choose what we fetch.
        return jsonschema_rs.validator_for(codec.loads_request(schema), offline=True, validate_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None
