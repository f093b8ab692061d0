"""Converts values that break the tool's schema, while the arguments stream.

Held: a string or scalar whose first character shows that it is of the wrong type, until it ends; a first key while
it may be a wrapper such as `arguments`; and all that such a wrapper holds. All else goes on at once.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from proxy.models.grammars.value_types import Shape, typed
from proxy.repairs.calls.schemas import violation
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.wire import codec
from proxy.wire.codec import JsonObject

_WRAPPERS = ("arguments", "parameters", "args", "params", "input", "properties", "kwargs")
_STRING_RUN = re.compile(r'(?:[^"\\]++|\\.)*+', re.S)
_SCALAR_RUN = re.compile(r"[\w.+\-]*")
_PADDING = re.compile(r"[\s:]*")
_WRAPPED = re.compile(r'[^"]*"\s*:\s*(.*)\}\s*', re.S)
_QUOTED = re.compile(r"""(["']).*\1""", re.S)
_FIRST_KEY = re.compile(r'\s*\{\s*"')


class _Within(Enum):
    STRUCTURE = auto()
    KEY = auto()
    STRING = auto()
    SCALAR = auto()
    WRAPPER = auto()


@dataclass(slots=True)
class _Container:
    shape: Shape
    is_object: bool
    key: str | None = None  # whose value comes next

    @property
    def awaits_key(self) -> bool:
        return self.is_object and self.key is None

    def next_shape(self) -> Shape:
        return self.shape.member(self.key or "") if self.is_object else self.shape.item()


class TypeFitter:
    """Follows the JSON text of one call's arguments through the tool's schema."""

    def __init__(self, context: Context, name: str, schema: JsonObject) -> None:
        self._context = context
        self._root = Shape(schema)
        self._wrappers = [word for word in (*_WRAPPERS, name) if word not in self._root.keys()]  # noqa: SIM118
        self._containers: list[_Container] = []
        self._within = _Within.STRUCTURE
        self._shape = self._root  # of the value that is being read
        self._key: list[str] = []
        self._held: list[str] | None = None
        self._is_escaped = False
        self._out: list[str] = []

    @property
    def in_free_string(self) -> bool:
        """Text that does not end the string would come out unchanged, so it need not be fed."""
        return self._within is _Within.STRING and self._held is None and not self._is_escaped

    def feed(self, text: str) -> str:
        at = 0
        while at < len(text):
            match self._within:
                case _Within.STRUCTURE:
                    at = self._read_structure(text, at)
                case _Within.SCALAR:
                    at = self._read_scalar(text, at)
                case _Within.WRAPPER:
                    at = self._put(text, at, len(text))
                case _:
                    at = self._read_string(text, at)
        fitted = "".join(self._out)
        self._out = []
        return fitted

    def flush(self) -> str:
        held = "".join(self._held or ())
        self._held = None
        if self._within is _Within.WRAPPER:
            return self._unwrapped(held) or held
        return held

    def _put(self, text: str, at: int, end: int) -> int:
        target = self._out if self._held is None else self._held
        target.append(text[at:end])
        return end

    def _read_structure(self, text: str, at: int) -> int:
        if (end := _end_of(_PADDING, text, at)) > at:
            return self._put(text, at, end)
        mark = text[at]
        outer = self._containers[-1] if self._containers else None
        if mark in "}]":
            del self._containers[-1:]
        elif outer and mark == ",":
            outer.key = None
            self._wrappers = []
        elif outer and outer.awaits_key and mark == '"':
            self._within = _Within.KEY
            self._key = []
            self._put(text, at, at + 1)
            self._held = [] if self._wrappers and len(self._containers) == 1 else None
            return at + 1
        else:
            shape = outer.next_shape() if outer else self._root
            if mark in "{[":
                self._containers.append(_Container(shape, is_object=mark == "{"))
            else:
                self._begin_value(shape, is_string=mark == '"')
        return self._put(text, at, at + 1)

    def _begin_value(self, shape: Shape, *, is_string: bool) -> None:
        self._shape = shape
        self._within = _Within.STRING if is_string else _Within.SCALAR
        self._held = [] if _may_be_wrong(shape, is_string=is_string) else None

    def _read_scalar(self, text: str, at: int) -> int:
        end = self._put(text, at, _end_of(_SCALAR_RUN, text, at))
        if end < len(text):
            self._end_value()
        return end

    def _read_string(self, text: str, at: int) -> int:
        end = _end_of(_STRING_RUN, text, at + self._is_escaped)
        is_closed = text.startswith('"', end)
        self._is_escaped = text.startswith("\\", end)
        end = self._put(text, at, end + is_closed + self._is_escaped)
        if self._within is _Within.KEY:
            self._key.append(text[at:end])
            self._follow_key(is_closed=is_closed)
        elif is_closed:
            self._end_value()
        elif self._held is not None and self._is_plainly_a_string():
            self._release("".join(self._held))
        return end

    def _is_plainly_a_string(self) -> bool:
        """A listed value is in doubt only if it begins with a further quote mark."""
        start = "".join((self._held or ())[:4])[:3]
        return "string" in self._shape.types() and not ('"\\"'.startswith(start) or start.startswith("\"'"))

    def _follow_key(self, *, is_closed: bool) -> None:
        key = "".join(self._key) if is_closed or self._held is not None else ""
        if self._held is not None:
            if is_closed and key[:-1] in self._wrappers and self._root.keys():
                self._within = _Within.WRAPPER
                return
            if is_closed or not any(word.startswith(key) for word in self._wrappers):
                self._release(key)
        if is_closed:
            self._containers[-1].key = codec.loads_text(f'"{key}') if codec.is_json(f'"{key}') else key
            self._within = _Within.STRUCTURE

    def _end_value(self) -> None:
        self._within = _Within.STRUCTURE
        if self._held is not None:
            value = "".join(self._held)
            self._release(self._converted(value) or value)

    def _release(self, text: str) -> None:
        self._out.append(text)
        self._held = None

    def _converted(self, value: str) -> str | None:
        if not codec.is_json(value) or value == "null":
            return None
        schema = self._shape.schema()
        if not violation(codec.loads_text(value), schema):
            return None
        for reading in _lossless_readings(value, self._shape):
            if not violation(codec.loads_text(reading), schema):
                self._context.count(Repair.ARGUMENT_TYPES)
                return reading
        return None

    def _unwrapped(self, held: str) -> str | None:
        """The `{"` before the wrapper's key has gone out, and serves for the first key inside it."""
        found = _WRAPPED.fullmatch(held)
        text = found[1] if found and codec.is_json(found[1]) else ""
        if text.startswith('"'):
            text = codec.loads_text(text)
        inner = codec.object_in(text)
        opening = _FIRST_KEY.match(text)
        if not (inner and opening and inner.keys() <= self._root.keys()):
            return None
        self._context.count(Repair.ARGUMENT_TYPES)
        self._containers = []
        self._within = _Within.STRUCTURE
        self._wrappers = []
        return self.feed(text.rstrip())[opening.end() :]


def _may_be_wrong(shape: Shape, *, is_string: bool) -> bool:
    """Tell whether a value that has just begun may need a conversion."""
    types = shape.types()
    if not types:
        return False
    if is_string:
        return "string" not in types or shape.lists_values()
    return "string" in types and types <= {"string", "null"}


def _lossless_readings(value: str, shape: Shape) -> Iterator[str]:
    given = codec.loads_text(value)
    if not isinstance(given, str):
        yield codec.dumps_text(value)
        return
    if _QUOTED.fullmatch(given):
        yield codec.dumps_text(given[1:-1])
    exact = typed(given, shape)
    # Leading zeros would be lost, and 1 is no boolean.
    if exact.lower() == given.strip().lower() or exact[0] in "[{":
        yield exact


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    run = pattern.match(text, at)
    return run.end() if run else at
