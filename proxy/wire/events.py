"""What a response is made of, and how it is written."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from proxy.wire import codec

WireFault = Literal["framing", "json", "utf8"]
# Legal inside a JSON string, but Ollama's Python client takes them for line ends.
LINE_SEPARATORS = {"\x85".encode(): rb"\u0085", "\u2028".encode(): rb"\u2028", "\u2029".encode(): rb"\u2029"}


class Style(Enum):
    SSE = "text/event-stream"
    NDJSON = "application/x-ndjson"


class Signal(Enum):
    """The value of an event that carries no JSON."""

    COMMENT = auto()
    DONE = auto()
    NOISE = auto()
    UNREADABLE = auto()


@dataclass(slots=True)
class Event:
    value: Any
    raw: bytes | None = None  # the engine's bytes, for as long as they still say `value`
    name: str | None = None
    faults: tuple[WireFault, ...] = ()


@dataclass(slots=True)
class Instead:
    """The text to send in place of an event's own, since some is held back or some that was held is released."""

    text: str
    is_reasoning: bool = False  # though it came as content


# Whether an event was taken without being read in full: not at all, to go on as it is, or with other text.
Taken = bool | Instead


def encode(value: Any, style: Style, name: str | None = None) -> bytes:
    data = b"[DONE]" if value is Signal.DONE else codec.dumps(value)
    if style is Style.NDJSON:
        if not data.isascii():
            for separator, escape in LINE_SEPARATORS.items():
                data = data.replace(separator, escape)
        return data + b"\n"
    if name and name.isprintable():
        return b"event: %b\ndata: %b\n\n" % (name.encode(), data)
    return b"data: %b\n\n" % data
