"""Cuts a response body into events, whether it is SSE, NDJSON or one JSON document.

A well-formed event costs one regex match and one parse. Anything else is read line by line, and the event says
what was wrong with it. One event is held, up to `limit` bytes.
"""

import codecs
import re

from proxy.wire import codec
from proxy.wire.events import LINE_SEPARATORS, Event, Signal, Style
from proxy.wire.failure import engine_failure
from proxy.wire.payload import Payload

_WELL_FORMED = {
    Style.SSE: re.compile(rb"(?:event: ?([\w.]+)\r?\n)?data: ?([^\r\n]*)\r?\n\r?\n"),
    Style.NDJSON: re.compile(rb"()(\{[^\r\n]*)\r?\n"),
}
# The same for bytes that hold no CR, at a third of the cost.
_WITHOUT_CR = {
    style: re.compile(form.pattern.replace(rb"[^\r\n]", b".").replace(rb"\r?", b""))
    for style, form in _WELL_FORMED.items()
}
_has_separator = re.compile(b"|".join(LINE_SEPARATORS)).search
_LONGEST_IDS = 1024
_LINE_END = re.compile(rb"\r\n|\n|\r(?!\Z)")
_NEXT_EVENT = re.compile(rb'data: ?(?:\{"|\[DONE\])|event: ?[\w.]+\Z')


class Framer:
    """Cuts one response's bytes into events."""

    def __init__(self, style: Style, model: str, limit: int) -> None:
        self._has_ids = False
        self._style = style
        self._model = model
        self._escapes_separators = style is Style.NDJSON
        self._limit = limit
        self._well_formed = _WELL_FORMED[style].match
        self._without_cr = _WITHOUT_CR[style].match
        self._unended = bytearray()
        self._raw = bytearray()
        self._payload: Payload | None = None
        self._name: str | None = None
        self._id_lines = b""
        self._line_end = b""
        self._bare = False  # JSON with no `data:` before it
        self._misframed = False
        self._omits_blank_lines = False
        self._events: list[Event] = []

    @property
    def held(self) -> int:
        """The size of the event that is not yet whole."""
        return len(self._unended) + len(self._raw)

    def feed(self, data: bytes) -> list[Event]:
        if self._unended:
            ends_line = b"\n" in data or b"\r" in data or self._unended.endswith(b"\r")
            self._unended += data
            data = bytes(self._unended) if ends_line else b""
            if ends_line:
                self._unended.clear()
        at = 0
        length = len(data)
        events = self._events
        match = self._well_formed if b"\r" in data else self._without_cr
        while at < length:
            if not self._raw and (found := match(data, at)):
                name, payload = found.groups()
                try:
                    if payload == b"[DONE]" and not name:
                        events.append(Event(Signal.DONE, found[0]))
                    else:
                        events.append(self._event(codec.loads(payload), found[0], name.decode() if name else None))
                except ValueError:
                    pass
                else:
                    at = found.end()
                    continue
            end = _LINE_END.search(data, at)
            if end is None:
                self._unended += data[at:]
                break
            self._line(data[at : end.start()], end[0])
            at = end.end()
        if (self._unended or self._raw) and self.held > self._limit:
            raise engine_failure("event_too_large", f"The engine sent an event of more than {self._limit} bytes.")
        self._events = []
        return events

    def flush(self) -> list[Event]:
        line = bytes(self._unended)
        self._unended = bytearray()
        if line:
            self._line(line.removesuffix(b"\r"), b"\r" if line.endswith(b"\r") else b"")
        if self._raw:
            self._dispatch(misframed=True)
        events = self._events
        self._events = []
        return events

    def _event(self, value: object, raw: bytes, name: str | None) -> Event:
        if self._escapes_separators and _has_separator(raw):
            return Event(value, raw, name, ("json",))
        return Event(value, raw, name)

    def _line(self, line: bytes, end: bytes) -> None:
        payload = self._payload
        end_before = self._line_end
        self._line_end = end
        if payload and self._may_go_on(payload) and not _NEXT_EVENT.match(line):
            self._raw += line + end
            self._misframed |= not payload.in_string
            payload.add(end_before + line)
        elif line.strip():
            self._field(line, end)
        else:
            self._raw += line + end
            self._blank_line(misframed=bool(line))
        needs_no_blank_line = self._bare or self._omits_blank_lines
        if needs_no_blank_line and self._payload and not self._payload.unfinished:
            self._dispatch(misframed=not (self._bare and end))

    def _may_go_on(self, payload: Payload) -> bool:
        """A raw line end may stand in a string, or in JSON that has no `data:` before it."""
        return payload.unfinished and (self._bare or payload.in_string)

    def _blank_line(self, *, misframed: bool) -> None:
        if self._payload is None and self._name:
            self._misframed = True  # the name belongs to the data that follows
        else:
            self._dispatch(misframed=misframed)

    def _field(self, line: bytes, end: bytes) -> None:
        text = line.removeprefix(codecs.BOM_UTF8).lstrip()
        key, _, value = text.partition(b":")
        bare = text.startswith((b"{", b"["))
        begins_field = bare or key in (b"data", b"event", b"error")
        if self._payload and begins_field and not _continues(self._payload, key):
            if key == b"event" and not self._name and not self._payload.unfinished:
                self._raw += line + end  # the fields of an event may come in any order
                self._name = value.strip().decode(errors="replace")
                return
            self._omits_blank_lines = bool(self._payload.values)
            self._dispatch(misframed=True)
        self._raw += line + end
        self._misframed |= text != line or (bare != (self._style is Style.NDJSON))
        if key == b"event":
            self._name = value.strip().decode(errors="replace")
        elif bare or key in (b"data", b"error"):
            if key == b"error":
                self._name = "error"
                self._misframed = True
                if not value.lstrip().startswith(b"{"):
                    value = codec.dumps(value.strip().decode(errors="replace"))
            self._bare = bare
            self._payload = self._payload or Payload(self._model)
            self._payload.add(text if bare else value)
        elif key in (b"id", b"retry"):
            if len(self._id_lines) < _LONGEST_IDS:
                self._id_lines += text + b"\n"
            self._has_ids |= key == b"id"
        elif key:
            self._payload = self._payload or Payload(self._model)
            self._payload.values.append(Signal.UNREADABLE)

    def _dispatch(self, *, misframed: bool) -> None:
        raw = bytes(self._raw)
        payload = self._payload
        name = self._name
        id_lines = self._id_lines
        self._id_lines = b""
        misframed |= self._misframed
        self._raw = bytearray()
        self._payload = None
        self._name = None
        self._misframed = False
        self._bare = False
        if payload is None:
            # After an `id`, a block with no data makes OpenAI's Python SDK throw.
            takes_comments = self._style is Style.SSE and not self._has_ids
            if misframed or name is not None or not takes_comments:
                self._events.append(Event(Signal.NOISE, raw, None, ("framing",)))
            else:
                self._events.append(Event(Signal.COMMENT, raw))
            return
        if misframed:
            payload.faults.add("framing")
        for value in payload.close():
            event = self._event(value, raw, name)
            event.faults = tuple(sorted(payload.faults.union(event.faults)))
            event.id_lines = id_lines
            self._events.append(event)
            raw = id_lines = b""  # glued values share their bytes, which go with the first


def _continues(payload: Payload, key: bytes) -> bool:
    """SSE lets one value take several `data:` lines."""
    return key == b"data" and payload.unfinished and not payload.in_string
