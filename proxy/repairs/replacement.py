"""What a second try changes in an answer. Only `Answer` applies it, to the pieces that it holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from proxy.repairs.calls.calls import WholeCall
from proxy.repairs.pieces import (
    Arguments,
    Batch,
    Block,
    BlockEnd,
    BlockStart,
    CallEnd,
    CallStart,
    Emptied,
    Piece,
    Text,
)
from proxy.wire.codec import JsonObject


@dataclass(frozen=True)
class Replacement:
    arguments: Mapping[int, str] = field(default_factory=dict)  # new ones, by the index of a call that stays
    dropped_calls: frozenset[int] = frozenset()
    drops_failed_calls: bool = False  # the markup that the text ends in
    drops_text: bool = False
    text: str = ""
    calls: Sequence[WholeCall] = ()
    items: Sequence[JsonObject] = ()  # output that is neither text nor a function's call, in the client's protocol


def take_out_text(held: list[Batch], *, only_failed_calls: bool) -> None:
    for batch, place, piece in _backwards(held):
        if type(piece) is not Text:
            continue
        if piece.is_failed_call or not only_failed_calls:
            batch[place] = Emptied(piece.choice, piece.event, piece.block)
        elif piece.text.strip():
            return


def take_out_calls(held: list[Batch], first_index: int) -> None:
    for batch, place, piece in _backwards(held):
        if isinstance(piece, CallStart | Arguments | CallEnd) and piece.index >= first_index:
            batch[place] = Emptied(piece.choice, piece.event, piece.block)


def set_arguments(held: list[Batch], index: int, text: str) -> None:
    """The call keeps its events, and so its place and its id. Its first fragment carries all the new text."""
    start = None
    first_fragment = None
    for batch, place, piece in _backwards(held):
        if type(piece) is Arguments and piece.index == index:
            first_fragment = batch[place] = replace(piece, text="", verbatim=False)
        elif type(piece) is CallStart and piece.index == index:
            start = batch, place
    if first_fragment:
        first_fragment.text = text
    elif start:
        batch, place = start
        batch.insert(place + 1, Arguments(index, text))


def pieces_of_call(call: WholeCall) -> Batch:
    source = {"type": "custom", "custom": {"name": "", "input": ""}} if call.is_custom else None
    return [
        CallStart(call.index, call.id, call.name, source),
        Arguments(call.index, call.arguments),
        CallEnd(call.index),
    ]


def pieces_of_item(body: JsonObject) -> Batch:
    block = Block("other", body)
    return [BlockStart(block), BlockEnd(block, body=body)]


def _backwards(held: list[Batch]) -> Iterator[tuple[Batch, int, Piece]]:
    for batch in reversed(held):
        for place in reversed(range(len(batch))):
            yield batch, place, batch[place]
