"""What an answer is made of, in no protocol's words."""

from dataclasses import dataclass
from typing import Any, Literal

from proxy.wire.codec import JsonObject

Finish = Literal["stop", "length", "tool_calls"]


@dataclass(slots=True)
class Text:
    text: str


@dataclass(slots=True)
class Reasoning:
    text: str


@dataclass(slots=True)
class CallStart:
    index: int
    id: str
    name: str
    source: JsonObject | None = None  # the engine's own object, with any fields that we don't know


@dataclass(slots=True)
class Arguments:
    index: int
    text: str
    source: JsonObject | None = None


@dataclass(slots=True)
class CallEnd:
    index: int


Piece = Text | Reasoning | CallStart | Arguments | CallEnd


@dataclass(slots=True)
class Fragment:
    """Part of a call that the engine parsed itself."""

    key: int | None  # the engine's index for the call
    id: str = ""
    name: str = ""
    arguments: Any = None
    source: JsonObject | None = None
    whole: bool = False  # it is a call of its own, whatever came before
    opaque: bool = False  # a custom tool, whose input is not JSON
    ids_are_optional: bool = False
    empty_is_object: bool = False  # the protocol reads no arguments as `{}`
