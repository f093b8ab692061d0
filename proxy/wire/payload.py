"""The JSON of one event, gathered from one or more lines."""

import re
from typing import Any

from proxy.wire import codec
from proxy.wire.events import Signal, WireFault
from proxy.wire.failure import engine_failure
from proxy.wire.json_scanner import JsonScanner
from proxy.wire.request_text import replace_invalid_text
from proxy.wire.utf8 import is_damaged

_PREFIXES = re.compile(r"\s*(?:data:\s*)*")
_SLICE = 4096  # handing the scanner all the rest at each value would make many glued values quadratic
MOST_STEPS = 500_000  # of the scanner in one malformed event, during which all other streams wait


class Payload:
    """The data of one event, which may come in several lines and hold several values."""

    def __init__(self, model: str) -> None:
        self.values: list[Any] = []
        self.faults: set[WireFault] = set()
        self._model = model
        self._scanner: JsonScanner | None = None
        self._mended: list[str] = []
        self._steps = 0

    @property
    def unfinished(self) -> bool:
        return self._scanner is not None

    @property
    def in_string(self) -> bool:
        return self._scanner is not None and self._scanner.in_string

    def add(self, data: bytes) -> None:
        self._count(5)
        if self._scanner is None:
            try:
                self.values.append(codec.loads(data))
            except ValueError:
                pass
            else:
                return
        text = self._escape_model(data.decode(errors="surrogateescape"))
        at = 0
        while at < len(text):
            at = self._begin(text, at) if self._scanner is None else self._scan(self._scanner, text, at)

    def close(self) -> list[Any]:
        if self._scanner is not None:
            self.values.append(Signal.UNREADABLE)
        if len(self.values) != 1:
            self.faults.add("framing")
        return self.values or [Signal.NOISE]

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MOST_STEPS:
            raise engine_failure("unreadable_event", "The engine sent an event with too many faults to mend.")

    def _escape_model(self, text: str) -> str:
        """Some engines paste the request's model name into events as it is."""
        escaped = codec.dumps_text(self._model)
        if escaped[1:-1] != self._model:
            for key in ('"model":', '"model": '):
                if (echo := f'{key}"{self._model}"') in text:
                    self.faults.add("json")
                    text = text.replace(echo, key + escaped)
        return text

    def _begin(self, text: str, at: int) -> int:
        prefixes = _PREFIXES.match(text, at)
        assert prefixes
        at = prefixes.end()
        if prefixes[0].strip():
            self.faults.add("framing")
        if text.startswith("[DONE]", at):
            self.values.append(Signal.DONE)
            return at + len("[DONE]")
        if text.startswith(("{", "["), at):
            self._scanner = JsonScanner(keep_halves=True)
            return at
        if at < len(text):
            self.values.append(Signal.UNREADABLE)
        return len(text)

    def _scan(self, scanner: JsonScanner, text: str, at: int) -> int:
        piece = text[at : at + _SLICE]
        steps = scanner.steps
        self._mended.append(scanner.feed(piece))
        self._count(scanner.steps - steps)
        if scanner.closed or scanner.broken:
            self.values.append(self._parse("".join(self._mended)) if scanner.closed else Signal.UNREADABLE)
            self._scanner = None
            self._mended = []
            if scanner.mended:
                self.faults.add("json")
        return len(text) if scanner.broken else at + len(piece) - len(scanner.rest)

    def _parse(self, text: str) -> Any:
        try:
            value = codec.loads_nonfinite(text)
        except ValueError:
            return Signal.UNREADABLE
        # Escaped backslashes bear on neither fault, and each would cost a step below.
        data = text.encode(errors="replace").replace(b"\\\\", b"__")
        without_halves = replace_invalid_text(data)
        if without_halves != data or is_damaged(text):
            self.faults.add("utf8")
        if not codec.is_json(without_halves.decode()):
            self.faults.add("json")
        return value
