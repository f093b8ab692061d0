"""What a response is made of, and how it is written."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from proxy.wire import codec
from proxy.wire.codec import JsonObject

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
    raw: bytes | None = None  # the engine's bytes, for as long as they are what should be sent
    name: str | None = None
    faults: tuple[WireFault, ...] = ()
    id_lines: bytes = b""  # SSE's `id` and `retry` fields

    def set(self, holder: JsonObject, key: str, value: Any) -> None:
        """Overwrite a slot of an object inside this event. A missing slot counts as null."""
        if holder.get(key) != value:
            holder[key] = value
            self.raw = None

    def remove(self, holder: JsonObject, key: str) -> None:
        if key in holder:
            del holder[key]
            self.raw = None


def typed_event(kind: str, **fields: Any) -> Event:
    """Build an event of a protocol that gives the type both as the SSE name and in the JSON."""
    return Event({"type": kind, **fields}, None, kind)


def spell(value: Any, style: Style) -> bytes:
    data = codec.dumps(value)
    if style is Style.NDJSON and not data.isascii():
        for separator, escape in LINE_SEPARATORS.items():
            data = data.replace(separator, escape)
    return data


def encode(event: Event, style: Style) -> bytes:
    data = b"[DONE]" if event.value is Signal.DONE else spell(event.value, style)
    if style is Style.NDJSON:
        return data + b"\n"
    if event.name and event.name.isprintable():
        return b"%bevent: %b\ndata: %b\n\n" % (event.id_lines, event.name.encode(), data)
    return b"%bdata: %b\n\n" % (event.id_lines, data)
