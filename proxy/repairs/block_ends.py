"""Keeps the end of an engine's block behind whatever is still held of that block."""

from collections.abc import Container

from proxy.repairs.calls.calls import Calls
from proxy.repairs.pieces import Block, BlockEnd, CallFragment, Opaque, Piece


class BlockEnds:
    """The ends, and the opaque parts such as a signature, that wait for held text or for a call's arguments."""

    def __init__(self, calls: Calls, out: list[Piece]) -> None:
        self.waiting: list[BlockEnd | Opaque] = []
        self._calls = calls
        self._out = out
        self._call_keys: dict[Block, int] = {}

    def note_call(self, fragment: CallFragment) -> None:
        if fragment.block and fragment.key is not None:
            self._call_keys[fragment.block.parent or fragment.block] = fragment.key

    def release(self, kinds_with_held_text: Container[str], *, force: bool) -> None:
        """`force` means that another block has begun, so a call with no arguments was not cut."""
        waiting = self.waiting
        self.waiting = []
        for piece in waiting:
            assert piece.block
            block = piece.block.parent or piece.block
            key = self._call_keys.get(block)
            is_blank_call = key is not None and self._calls.is_blank(key)
            may_grow = block.kind in kinds_with_held_text or is_blank_call
            if may_grow and not force:
                self.waiting.append(piece)
                continue
            if key is not None and type(piece) is BlockEnd:
                self._calls.end(key)
            self._out.append(piece)
