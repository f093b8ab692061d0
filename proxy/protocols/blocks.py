"""Protocols whose answer is a row of blocks, each opened, filled and closed by its own events.

A block of the engine's opens for the client when its first piece is ready, so one that held only leaked markup
never appears. A piece of another kind gets a block of ours. Healthy streams keep every event, in order.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal

from proxy.protocols.base import Protocol
from proxy.repairs.ask import Ask
from proxy.repairs.ledger import Ledger, Repair
from proxy.repairs.pieces import Arguments, CallStart, Fragment, Reasoning, Text
from proxy.repairs.profile import Profile
from proxy.wire.codec import JsonObject, as_object, as_text
from proxy.wire.events import Event, Taken

Kind = Literal["text", "reasoning", "call", "other"]


@dataclass(slots=True, eq=False)
class Block:
    kind: Kind
    body: JsonObject  # the protocol's own object for it
    key: int = -1  # its place among the engine's blocks
    start: Event | None = None
    behind_start: list[Event] = field(default_factory=list)
    index: int | None = None  # its place for the client, once it is opened
    open: bool = False
    ours: bool = False  # no event of the engine's will close it
    heard: bool = False
    call: int = -1
    notes: dict[str, Any] = field(default_factory=dict)  # for the protocol's own use


def event_of(kind: str, **fields: Any) -> Event:
    return Event({"type": kind, **fields}, name=kind)


class BlockProtocol(Protocol):
    def __init__(self, ask: Ask, profile: Profile, ledger: Ledger, *, streams: bool) -> None:
        super().__init__(ask, profile, ledger, streams=streams)
        self._turn = self._new_turn()
        self._started = False
        self._reshaped = False  # our blocks no longer match the engine's, so its numbers differ through no fault
        self._sources: list[Block] = []
        self._opened: list[Block] = []
        self._open_blocks: list[Block] = []
        self._current: Block | None = None
        self._native_calls: dict[int, Block] = {}  # by the identity of their body
        self._call_blocks: dict[int, Block] = {}

    @property
    def is_blank(self) -> bool:
        return not self._started

    def say(self, text: str, reasoning: str = "") -> None:
        self._ensure_started()
        self._turn.reasoning(reasoning)
        self._turn.text(text)
        self._write()

    def release(self) -> None:
        self._turn.abandon()
        self._write()

    @abstractmethod
    def _ensure_started(self) -> None: ...

    @abstractmethod
    def _new_body(self, kind: Kind) -> JsonObject: ...

    @abstractmethod
    def _write_start(self, block: Block, call: CallStart | None) -> None: ...

    @abstractmethod
    def _write_delta(self, block: Block, text: str, event: Event | None) -> None: ...

    @abstractmethod
    def _write_stop(self, block: Block, event: Event | None) -> None: ...

    def _book(self, event: Event, holder: JsonObject, key: str, value: Any) -> None:
        (self._set if self._reshaped or event.raw is None else self._mend)(event, holder, key, value)

    @staticmethod
    def _kind(event: Event) -> str:
        kind = as_text(as_object(event.value).get("type")) or event.name or ""
        return kind if isinstance(event.value, dict) and kind.isprintable() else ""

    def _named(self, event: Event, kind: str) -> None:
        self._mend(event, event.value, "type", kind)
        if event.name != kind and (event.raw is None or self._ledger.note(Repair.FRAMING)):
            event.name, event.raw = kind, None

    def _add_source(self, kind: Kind, body: JsonObject, start: Event | None, notes: JsonObject | None = None) -> Block:
        block = Block(kind, body, len(self._sources), start, notes=notes or {})
        self._sources.append(block)
        if kind == "call":
            self._native_calls[id(body)] = block
        elif kind == "other":
            self._turn.pause()
            self._write()
            self._open(block)
        return block

    def _pass_on(self, event: Event) -> None:
        waiting = self._sources[-1] if self._sources else None
        is_waiting = waiting is not None and waiting.index is None and not (waiting.heard or waiting.ours)
        (waiting.behind_start if waiting and is_waiting else self.out).append(event)

    def _passes_into(self, block: Block, text: str, *, in_place: bool) -> Taken:
        """`in_place` means that the event's numbers are right for the client. Held text needs none."""
        turn, may_pass = self._turn, in_place and block is self._current and not block.ours
        if block.kind == "call":
            return may_pass and turn.calls.passes(block.key, text, block.call)
        reader = turn.content if block.kind == "text" else turn.thoughts
        return reader is not None and (may_pass if reader.idle else block.heard) and reader.passes(text)

    def _hear(self, source: Block | None, kind: Kind, text: str, event: Event | None) -> None:
        if not text:
            return
        if source and source.kind == kind:
            source.heard = True
        if kind == "call" and source:
            self._turn.fragment(Fragment(source.key, arguments=text))
        else:
            (self._turn.reasoning if kind == "reasoning" else self._turn.text)(text)
        self._write(source, event)

    def _write(self, source: Block | None = None, event: Event | None = None) -> None:
        """Write what the turn has released. The first piece that stays in `source` reuses the engine's event."""
        for piece in self._turn.take():
            if isinstance(piece, Text | Reasoning):
                block = self._block_for("text" if isinstance(piece, Text) else "reasoning", source)
            elif isinstance(piece, CallStart):
                block = self._native_calls.get(id(piece.source)) or self._own_block("call", source)
                self._call_blocks[piece.index], block.call = block, piece.index
                self._open(block, piece)
                continue
            elif isinstance(piece, Arguments):
                block = self._call_blocks[piece.index]
            else:
                if self._call_blocks[piece.index].ours:
                    self._close(self._call_blocks[piece.index])
                continue
            reused = event if block is source else None
            if piece.text:
                self._write_delta(block, piece.text, reused)
                event = None if reused else event

    def _block_for(self, kind: Kind, source: Block | None) -> Block:
        current = self._current
        own = source if source and source.kind == kind and (source.open or source.index is None) else None
        if current and current.open and current.kind == kind and (current.ours or own is None):
            return current
        block = self._current = own or self._own_block(kind, source)
        self._open(block)
        return block

    def _own_block(self, kind: Kind, source: Block | None) -> Block:
        for block in self._open_blocks:
            block.ours |= block.kind in ("text", "reasoning") and source in (None, block)
        return Block(kind, self._new_body(kind), ours=True)

    def _open(self, block: Block, call: CallStart | None = None) -> None:
        if block.index is not None:
            return
        for other in [other for other in self._open_blocks if other.ours]:
            self._close(other)
        self._reshaped |= block.key != len(self._opened)
        block.index, block.open, self._current = len(self._opened), True, block
        self._opened.append(block)
        self._open_blocks.append(block)
        self._write_start(block, call)
        self.out += block.behind_start

    def _close(self, block: Block, event: Event | None = None) -> None:
        if block.open:
            block.open = False
            self._open_blocks.remove(block)
            self._write_stop(block, event)

    def _stop_source(self, block: Block, event: Event | None) -> None:
        """The engine has closed the block. It stays open if held text may yet belong in it."""
        if block.kind == "call":
            self._turn.calls.end(block.key)
            self._write(block)
        elif not block.heard:
            self._open(block)
        if block.kind in ("call", "other") or block is not self._current or not self._turn.holding:
            self._close(block, event)
        block.ours = True

    def _close_all(self) -> None:
        for block in self._open_blocks.copy():
            self._close(block)
