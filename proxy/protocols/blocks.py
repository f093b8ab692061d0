"""The encoder for answers that are a row of blocks, each opened, filled and closed by events of its own.

A block of the engine's opens for the client when its first piece is ready, so one that held only leaked markup
never appears. A piece that has no open block of its kind gets a block of ours.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from proxy.protocols.decoder import OMITTED
from proxy.protocols.encoder import Encoder
from proxy.repairs.context import Context
from proxy.repairs.pieces import (
    Arguments,
    Block,
    BlockEnd,
    BlockKind,
    BlockStart,
    CallEnd,
    CallStart,
    Emptied,
    End,
    Finish,
    Logprobs,
    Opaque,
    Piece,
    Reasoning,
    Start,
    Text,
    Usage,
)
from proxy.wire.codec import JsonObject
from proxy.wire.events import Event, typed_event


@dataclass(slots=True, eq=False)
class ClientBlock:
    """A block as the client sees it."""

    kind: BlockKind
    body: JsonObject
    source: Block | None = None  # None for one of ours
    index: int = -1  # once it is opened
    is_open: bool = False
    was_emptied: bool = False  # it had text, which went elsewhere
    behind_start: list[Event] = field(default_factory=list)


class BlockEncoder(Encoder):
    """Writes a protocol whose blocks must be opened, numbered and closed."""

    plain_keys: ClassVar[frozenset[str]]  # what a delta may hold and still say nothing

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._is_started = False
        self._opened: list[ClientBlock] = []
        self._still_open: dict[ClientBlock, None] = {}
        self._unopened: dict[ClientBlock, None] = {}
        self._by_source: dict[Block | None, ClientBlock] = {}
        self._calls: dict[int, ClientBlock] = {}
        self._finish = Finish(None)
        self._usage: Usage | None = None  # if it is not the engine's as it stands
        self._endings: list[Event] = []  # the engine's events with the finish and the usage
        self._logprobs: list[JsonObject] = []
        self._summary: list[str] | None = [] if context.request.asks_for_summary else None

    def write(self, pieces: list[Piece]) -> None:
        if not self._is_started and type(pieces[0]) not in (Start, Opaque):
            self._start(Start({}))
        if self._summary is not None:
            pieces = self._gather_summary(self._summary, pieces)
        for piece in pieces:
            if type(piece) is Text:
                self._write_text(piece, "text")
            elif type(piece) is Reasoning:
                self._write_text(piece, "reasoning")
            elif type(piece) is Arguments:
                if piece.text or piece.event:
                    self._write_delta(self._calls[piece.index], piece.block, piece.text, piece.event)
            else:
                self._write_structure(piece)

    @abstractmethod
    def _write_start(self, start: Start) -> None: ...

    @abstractmethod
    def _new_body(self, kind: BlockKind) -> JsonObject: ...

    @abstractmethod
    def _write_block_start(self, block: ClientBlock, call: CallStart | None) -> None: ...

    @abstractmethod
    def _write_delta(self, block: ClientBlock, source: Block | None, text: str, event: Event | None) -> None: ...

    @abstractmethod
    def _write_opaque(self, block: ClientBlock, source: Block, event: Event) -> None: ...

    @abstractmethod
    def _write_block_end(self, block: ClientBlock, event: Event | None) -> None: ...

    @abstractmethod
    def _write_end(self, end: End) -> None: ...

    @abstractmethod
    def _summary_body(self, summary: str | None) -> JsonObject | None:
        """Return the block that holds a summary. None stands for one that the model didn't finish."""

    def _gather_summary(self, summary: list[str], pieces: list[Piece]) -> list[Piece]:
        """Return the pieces that are left to write."""
        if any(piece.event or type(piece) is Start for piece in pieces):
            self._summary = None  # the engine speaks this protocol, and compacts by itself
            return pieces
        summary += [piece.text for piece in pieces if type(piece) is Text]
        for finish in pieces:
            if type(finish) is Finish:
                text = "".join(summary).strip() if finish.reason == "stop" else ""
                if body := self._summary_body(text or None):
                    self._open(ClientBlock("other", body))
        return [piece for piece in pieces if type(piece) in (Finish, Usage, End)]

    def _note_block_end(self, block: ClientBlock, end: BlockEnd) -> None:
        """Take the engine's last word on a block, or the end of a part inside it."""

    def _send(self, event: Event) -> None:
        self.events.append(event)

    def _emit(self, event: Event | None, kind: str, **slots: Any) -> None:
        """Send the engine's event with these slots, or else a new one."""
        if event is None:
            self._send(typed_event(kind, **slots))
        elif event is not OMITTED:
            for key, item in slots.items():
                event.set(event.value, key, item)
            self._send(event)

    def _write_structure(self, piece: Piece) -> None:
        match piece:
            case Emptied():
                self._write_emptied(piece)
            case Start():
                self._start(piece)
            case BlockStart(block=source):
                block = self._by_source[source] = ClientBlock(source.kind, source.body, source)
                self._unopened[block] = None
                if source.kind == "other":
                    self._open(block)
            case BlockEnd():
                self._end_block(piece)
            case CallStart():
                block = self._calls[piece.index] = self._of(piece.block) or self._own("call")
                self._open(block, piece)
            case CallEnd() if self._calls[piece.index].source is None:
                self._close(self._calls[piece.index])
            case Opaque(event=Event() as event):
                self._pass_on(event, piece.block)
            case Logprobs():
                self._logprobs += piece.entries
            case Finish() | Usage():
                self._note_ending(piece)
            case End():
                for block in list(self._still_open):
                    self._close(block)
                self._write_end(piece)

    def _start(self, start: Start) -> None:
        if not self._is_started:
            self._is_started = True
            self._write_start(start)

    def _note_ending(self, piece: Finish | Usage) -> None:
        if isinstance(piece, Finish):
            self._finish = piece
        elif not piece.verbatim:
            self._usage = piece
        if piece.event and not any(piece.event is event for event in self._endings):
            self._endings.append(piece.event)

    def _of(self, source: Block | None) -> ClientBlock | None:
        return self._by_source.get(source.parent or source) if source else None

    def _last_if_open(self, kind: BlockKind) -> ClientBlock | None:
        last = self._opened[-1] if self._opened else None
        return last if last and last.is_open and last.kind == kind else None

    def _own(self, kind: BlockKind) -> ClientBlock:
        return ClientBlock(kind, self._new_body(kind))

    def _write_text(self, piece: Text | Reasoning, kind: BlockKind) -> None:
        if not (piece.text or piece.event):
            return
        block = self._of(piece.block)
        if block is None or not block.is_open:
            if block is None or block.index >= 0:
                block = self._last_if_open(kind) or self._own(kind)
            self._open(block)
        self._write_delta(block, piece.block, piece.text, piece.event)

    def _write_emptied(self, piece: Emptied) -> None:
        block = self._of(piece.block)
        event = piece.event
        if block is None:
            return
        block.was_emptied = True
        if event is None or not self._carries_more(event):
            return
        if block.kind != "call":
            self._write_text(Text("", 0, event, block=piece.block), block.kind)
        elif block.is_open:
            self._write_delta(block, piece.block, "", event)

    def _carries_more(self, event: Event) -> bool:
        holders = [event.value, delta] if isinstance(delta := event.value.get("delta"), dict) else [event.value]
        return any(holder[key] for holder in holders for key in holder.keys() - self.plain_keys)

    def _pass_on(self, event: Event, source: Block | None) -> None:
        if source and (block := self._of(source)):
            if block.kind != "call":
                self._open(block)
            if block.is_open:
                self._write_opaque(block, source, event)
        elif self._unopened and not (waiting := next(reversed(self._unopened))).was_emptied:
            waiting.behind_start.append(event)
        else:
            self._send(event)

    def _open(self, block: ClientBlock, call: CallStart | None = None) -> None:
        if block.index >= 0:
            return
        if block.source:
            for earlier in list(self._unopened):
                if earlier is block:
                    break
                if earlier.kind != "call" and not earlier.was_emptied:
                    self._open(earlier)
        # Codex orders its history by when items end, so text is closed ahead of a call that we found in it.
        for other in list(self._still_open):
            was_found_in_it = other.kind == "text" and block.source is None
            if other.kind != "call" and (other.source is None or was_found_in_it):
                self._close(other)
        self._unopened.pop(block, None)
        block.index = len(self._opened)
        block.is_open = True
        self._still_open[block] = None
        self._opened.append(block)
        self._write_block_start(block, call)
        for event in block.behind_start:
            self._send(event)

    def _end_block(self, end: BlockEnd) -> None:
        if block := self._of(end.block):
            if block.kind != "call" and not block.was_emptied:
                self._open(block)
            self._note_block_end(block, end)
            if end.block.parent is None:
                self._close(block, end.event)
                if block.index < 0:
                    self._unopened.pop(block, None)
                    for event in block.behind_start:
                        self._send(event)
                    del self._by_source[end.block]

    def _close(self, block: ClientBlock, event: Event | None = None) -> None:
        if block.is_open:
            block.is_open = False
            del self._still_open[block]
            self._write_block_end(block, event)
