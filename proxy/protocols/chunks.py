"""The encoder for streams of like chunks, each with a little more of one or more choices."""

from abc import abstractmethod
from typing import Any, ClassVar

from proxy.protocols.encoder import Encoder
from proxy.repairs.context import Context
from proxy.repairs.pieces import NO_CHOICE, End, Finish, Opaque, Piece, Usage
from proxy.wire.codec import JsonObject, as_int, as_object, as_text
from proxy.wire.events import Event

_GROWING_TEXT = frozenset(
    "content text response refusal reasoning reasoning_content thinking signature arguments partial_json input".split()  # noqa: SIM905
)


class ChunkEncoder(Encoder):
    """Writes a protocol whose events are all chunks of one shape."""

    plain_keys: ClassVar[frozenset[str]]  # what a chunk may hold and still say nothing

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._envelope: JsonObject = {}  # the engine's first chunk
        self._is_continued = False
        self._in_step: set[int] = set()  # choices whose chunks need nothing from us while their pieces are verbatim

    def write(self, pieces: list[Piece]) -> None:
        piece = pieces[0]
        event = piece.event
        is_whole_event = piece.verbatim and len(pieces) == 1
        if event and is_whole_event and piece.choice in self._in_step:
            self.events.append(event)
        elif type(piece) is End:
            self._write_end(piece)
        elif type(piece) is Opaque:
            if event:
                self.events.append(self._adopt(event))
        else:
            self._write_chunk(pieces)

    def continue_response(self) -> None:
        self._is_continued = bool(self._envelope)
        self._in_step.clear()

    @abstractmethod
    def _parts(self, chunk: Any) -> list[JsonObject]:
        """Return the objects that each hold one choice's share of the chunk."""

    @abstractmethod
    def _blank(self, choice: int) -> JsonObject: ...

    @abstractmethod
    def _write_part(self, event: Event, part: JsonObject, pieces: list[Piece]) -> None: ...

    @abstractmethod
    def _write_finish(self, event: Event, part: JsonObject, finish: Finish | None) -> None:
        """None takes out a finish that the engine gave too early."""

    @abstractmethod
    def _write_usage(self, event: Event | None, usage: Usage) -> None: ...

    def _write_end(self, end: End) -> None:
        """Write what ends the stream, where the last chunk does not."""

    def _adopt(self, event: Event) -> Event:
        if self._is_continued and isinstance(event.value, dict):
            for key in event.value.keys() & self._envelope.keys() & {"id", "created"}:
                event.set(event.value, key, self._envelope[key])
        return event

    def _write_chunk(self, pieces: list[Piece]) -> None:
        event = usage = None
        by_choice: dict[int, list[Piece]] = {}
        finishes: dict[int, Finish] = {}
        for piece in pieces:
            event = event or piece.event
            if type(piece) is Finish:
                finishes[piece.choice] = piece
            if type(piece) is Usage:
                usage = piece
            elif piece.choice != NO_CHOICE:
                by_choice.setdefault(piece.choice, []).append(piece)
        if event is None and by_choice:
            event = Event(self._blank(next(iter(by_choice))))
        if event:
            parts = self._parts(self._adopt(event).value)
            for part in parts:
                choice = next(iter(by_choice)) if len(parts) == len(by_choice) == 1 else as_int(part.get("index")) or 0
                own = by_choice.get(choice, [])
                self._write_part(event, part, own)
                self._write_finish(event, part, finishes.get(choice))
                if not self._is_continued:
                    self._in_step.add(choice)
            if event.raw is not None or not self._says_nothing(event.value, parts):
                self.events.append(event)
                self._envelope = self._envelope or (event.value if isinstance(event.value, dict) else parts[0])
        if usage and not usage.verbatim:
            self._write_usage(usage.event, usage)

    def _says_nothing(self, chunk: Any, parts: list[JsonObject]) -> bool:
        for holder in (as_object(chunk), *parts):
            for key in holder.keys() - self.plain_keys:
                if holder[key]:
                    return False
        return True


def write_text(event: Event, holder: JsonObject, key: str, pieces: list[Piece], kind: type[Any]) -> None:
    text = ""
    for piece in pieces:
        if type(piece) is kind:
            text += piece.text  # type: ignore[union-attr]
    if text != as_text(holder.get(key)):
        holder[key] = text
        event.raw = None


def merge(whole: JsonObject, chunk: JsonObject) -> None:
    """Fold a chunk into one object, for a client that asked for a whole response."""
    for key, item in chunk.items():
        before = whole.get(key)
        if isinstance(item, dict) and isinstance(before, dict):
            merge(before, item)
        elif isinstance(item, list) and isinstance(before, list):
            before += item
        elif isinstance(item, str) and isinstance(before, str) and key in _GROWING_TEXT:
            del whole[key]  # with one reference left, CPython grows the string in place
            before += item
            whole[key] = before
        elif item is not None or key not in whole:
            whole[key] = item
