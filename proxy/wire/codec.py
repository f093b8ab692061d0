"""JSON in and out.

msgspec reads, since it keeps every integer exact. orjson writes, since it is faster. The standard library steps in
for what they refuse.
"""

import contextlib
import json
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

import msgspec
import orjson

from proxy.wire.utf8 import replace_surrogates

JsonObject = dict[str, Any]

LARGEST_FAST = 16 << 20  # bytes of a request; what is made of a larger one is written under `sparing_memory`

_STAND_IN_FOR_INFINITY = 9999.0

_spares_memory = ContextVar("spares_memory", default=False)

_decode = msgspec.json.Decoder().decode


def loads(data: bytes | bytearray | str) -> Any:
    """Parse strictly and exactly. Raises ValueError."""
    try:
        return _decode(data)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def loads_request(body: bytes) -> Any:
    """Parse a body that has passed the gate, which takes some that `loads` does not."""
    try:
        return loads(body)
    except ValueError:
        return loads_text(body.decode(errors="replace"))


def loads_text(text: str) -> Any:
    """Parse text that may hold lone surrogates or numbers of any size. Raises ValueError."""
    return _loads(text, parse_constant=_refuse_constant)


def loads_nonfinite(text: str) -> Any:
    """Like `loads_text`, with NaN read as null and infinities as ±9999."""
    return _loads(text, parse_constant=_finite, parse_float=_finite)


def object_in(text: str) -> JsonObject | None:
    """Return the object that `text` spells in strict JSON, if it does."""
    try:
        value = loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def is_json(text: str) -> bool:
    try:
        loads(text)
    except ValueError:
        return False
    return True


def dumps(value: Any) -> bytes:
    if not _spares_memory.get():
        try:
            return orjson.dumps(value)
        except TypeError:  # a lone surrogate, a huge integer or deep nesting
            pass
    return replace_surrogates(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


@contextlib.contextmanager
def sparing_memory() -> Iterator[None]:
    """For work on huge values: orjson reserves several times their size, and crashes the process if it can't."""
    token = _spares_memory.set(True)
    try:
        yield
    finally:
        _spares_memory.reset(token)


def dumps_text(value: Any) -> str:
    return dumps(value).decode()


def as_object(value: Any) -> JsonObject:
    """Read a field that should be an object, from a peer that may have sent anything."""
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_int(value: Any) -> int | None:
    return value if type(value) is int else None


def _loads(text: str, **hooks: Any) -> Any:
    try:
        return json.loads(text, **hooks)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


def _finite(spelling: str) -> float | None:
    number = float(spelling)
    if math.isnan(number):
        return None
    return number if math.isfinite(number) else math.copysign(_STAND_IN_FOR_INFINITY, number)


def one_or_more(value: Any) -> list[JsonObject]:
    """Return the objects of a list, or a lone object as a list."""
    return as_objects(value if type(value) is list else [value])
