"""JSON in and out. orjson does the work; the standard library steps in where orjson would lose something."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

import orjson

from proxy.wire.utf8 import replace_surrogates

JsonObject = dict[str, Any]

LARGEST_FAST = 16 << 20  # orjson reserves twelve times its input, which a memory cap may not allow

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_ALL_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_BEYOND_64_BITS = b"0" * 19
_DIGITS = re.compile(rb"\d+")
_BEFORE_A_NUMBER = b":,[- \t\r\n"
_STAND_IN_FOR_INFINITY = 9999.0

_spares_memory = ContextVar("spares_memory", default=False)

# Strict, but an integer beyond 64 bits becomes a float: only for values that are never written back.
loads_fast = orjson.loads


def loads(data: bytes) -> Any:
    """Parse strictly and exactly. Raises ValueError."""
    if len(data) > LARGEST_FAST and not _SURROGATE_ESCAPE.search(data):
        return loads_text(data.decode())
    return exact(orjson.loads(data), data)


def exact(value: Any, data: bytes) -> Any:
    """Return `value`, which `loads_fast` read from `data`, with no integer rounded."""
    return loads_text(data.decode()) if may_hold_huge_integer(data) else value


def may_hold_huge_integer(data: bytes) -> bool:
    """Long runs of digits are common inside ids and timestamps, so each is looked at."""
    zeros = data.translate(_ALL_DIGITS_TO_ZERO)
    at = zeros.find(_BEYOND_64_BITS)
    while at >= 0:
        run = _DIGITS.match(data, at)
        assert run
        is_huge = len(run[0]) > len(_BEYOND_64_BITS) or run[0].startswith(b"9")
        if is_huge and (at == 0 or data[at - 1] in _BEFORE_A_NUMBER):
            return True
        at = zeros.find(_BEYOND_64_BITS, run.end())
    return False


def loads_request(body: bytes) -> Any:
    """Parse a body that has passed the gate, which takes some that orjson does not."""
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
        value = loads(text.encode())
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def is_json(text: str) -> bool:
    try:
        loads_fast(text)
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
