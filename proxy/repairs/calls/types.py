"""Converts values that break the tool's schema, while the arguments stream.

Held: a string or scalar whose first character shows that it is of the wrong type, until it ends; a first key while
it may be a wrapper such as `arguments`; and all that such a wrapper holds. All else goes on at once.
"""

import re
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
_FIRST_KEY = re.compile(r'\s*\{\s*"')


class _Reading(Enum):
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


class TypeFitter:
    def __init__(self, context: Context, name: str, schema: JsonObject) -> None:
        self._context = context
        self._root = Shape(schema)
        self._wrappers = [word for word in (*_WRAPPERS, name) if word not in self._root.keys()]  # noqa: SIM118
        self._containers: list[_Container] = []
        self._reading = _Reading.STRUCTURE
        self._shape = self._root  # of the value that is being read
        self._key: list[str] = []
        self._held: list[str] | None = None
        self._is_escaped = False
        self._out: list[str] = []

    @property
    def in_free_string(self) -> bool:
        """Text that does not end the string would come out unchanged, so it need not be fed."""
        return self._reading is _Reading.STRING and self._held is None and not self._is_escaped

    def feed(self, text: str) -> str:
        at = 0
        while at < len(text):
            match self._reading:
                case _Reading.STRUCTURE:
                    at = self._read_structure(text, at)
                case _Reading.SCALAR:
                    at = self._read_scalar(text, at)
                case _Reading.WRAPPER:
                    at = self._put(text, at, len(text))
                case _:
                    at = self._read_string(text, at)
        fitted = "".join(self._out)
        self._out = []
        return fitted

    def flush(self) -> str:
        held = "".join(self._held or ())
        self._held = None
        return self._unwrapped(held) or held if self._reading is _Reading.WRAPPER else held

    def _put(self, text: str, at: int, end: int) -> int:
        (self._out if self._held is None else self._held).append(text[at:end])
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
        elif outer and outer.is_object and outer.key is None and mark == '"':
            self._reading = _Reading.KEY
            self._key = []
            self._put(text, at, at + 1)
            self._held = [] if self._wrappers and len(self._containers) == 1 else None
            return at + 1
        else:
            if outer is None:
                shape = self._root
            elif outer.is_object:
                shape = outer.shape.member(outer.key or "")
            else:
                shape = outer.shape.item()
            if mark in "{[":
                self._containers.append(_Container(shape, mark == "{"))
            else:
                self._begin_value(shape, is_string=mark == '"')
        return self._put(text, at, at + 1)

    def _begin_value(self, shape: Shape, *, is_string: bool) -> None:
        types = shape.types()
        self._shape = shape
        self._reading = _Reading.STRING if is_string else _Reading.SCALAR
        is_wrong = "string" not in types if is_string else "string" in types and types <= {"string", "null"}
        self._held = [] if types and (is_wrong or (is_string and shape.lists_values())) else None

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
        if self._reading is _Reading.KEY:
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
                self._reading = _Reading.WRAPPER
                return
            if is_closed or not any(word.startswith(key) for word in self._wrappers):
                self._release(key)
        if is_closed:
            self._containers[-1].key = codec.loads_text(f'"{key}') if codec.is_json(f'"{key}') else key
            self._reading = _Reading.STRUCTURE

    def _end_value(self) -> None:
        self._reading = _Reading.STRUCTURE
        if self._held is not None:
            value = "".join(self._held)
            self._release(self._converted(value) or value)

    def _release(self, text: str) -> None:
        self._out.append(text)
        self._held = None

    def _converted(self, value: str) -> str | None:
        shape = self._shape
        if (
            not codec.is_json(value)
            or value == "null"
            or not violation(given := codec.loads_text(value), shape.schema())
        ):
            return None
        if not isinstance(given, str):
            readings = [codec.dumps_text(value)]
        else:
            is_quoted = len(given) > 1 and given[0] == given[-1] and given[0] in "\"'"
            exact = typed(given, shape)
            # Leading zeros would be lost, and 1 is no boolean.
            is_lossless = exact.lower() == given.strip().lower() or exact[0] in "[{"
            readings = [codec.dumps_text(given[1:-1])] if is_quoted else []
            if is_lossless:
                readings.append(exact)
        for reading in readings:
            if not violation(codec.loads_text(reading), shape.schema()):
                self._context.count(Repair.ARGUMENT_TYPES)
                return reading
        return None

    def _unwrapped(self, held: str) -> str | None:
        """The `{"` before the wrapper's key has gone out, and serves for the first key inside it."""
        found = _WRAPPED.fullmatch(held)
        text = found[1] if found and codec.is_json(found[1]) else ""
        text = codec.loads_text(text) if text.startswith('"') else text
        inner = codec.object_in(text)
        opening = _FIRST_KEY.match(text)
        if not (inner and opening and inner.keys() <= self._root.keys()):
            return None
        self._context.count(Repair.ARGUMENT_TYPES)
        self._containers = []
        self._reading = _Reading.STRUCTURE
        self._wrappers = []
        return self.feed(text.rstrip())[opening.end() :]


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    run = pattern.match(text, at)
    return run.end() if run else at
