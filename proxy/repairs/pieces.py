"""What an event says, in no protocol's words.

A decoder makes pieces, the repairs pass, change or replace them, and an encoder writes them. A piece points at the
`event` that brought it, so that the encoder can write that event again with all the fields that we don't know. It is
`verbatim` while it says just what that event says, and then the event's own bytes will do.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from proxy.wire.codec import JsonObject, as_text
from proxy.wire.events import Event
from proxy.wire.failure import Failure

Reason = Literal["stop", "length", "tool_calls", "content_filter"]
BlockKind = Literal["text", "reasoning", "call", "other"]

NO_CHOICE = -1


@dataclass(slots=True, eq=False)
class Block:
    """A container in the engine's answer: a content block of Messages, or an item or part of Responses."""

    kind: BlockKind
    body: JsonObject
    start: Event | None = None
    parent: "Block | None" = None


@dataclass(slots=True)
class Text:
    text: str
    choice: int = 0
    event: Event | None = None
    verbatim: bool = False
    block: Block | None = None
    restates: bool = False  # it is all the text so far, of which deltas have brought some or all
    is_failed_call: bool = False  # it is markup that should have been a call


@dataclass(slots=True)
class Reasoning:
    text: str
    choice: int = 0
    event: Event | None = None
    verbatim: bool = False
    block: Block | None = None
    restates: bool = False


@dataclass(slots=True)
class CallFragment:
    """Part of a call that the engine parsed itself. The repairs turn these into the next three pieces."""

    key: int | None  # the engine's number for the call
    arguments: Any = None
    choice: int = 0
    event: Event | None = None
    source: JsonObject | None = None  # the engine's own object
    id: str = ""
    name: str = ""
    block: Block | None = None
    begins: bool = False  # it is a call of its own, whatever came before
    is_whole: bool = False  # and the protocol has no word for its end, nor needs an id
    is_custom: bool = False  # its input is not JSON
    empty_is_object: bool = False  # the protocol reads no arguments as `{}`
    verbatim: bool = True


@dataclass(slots=True)
class CallStart:
    index: int
    id: str
    name: str
    source: JsonObject | None = None
    block: Block | None = None
    choice: int = 0
    event: Event | None = None
    verbatim: bool = False


@dataclass(slots=True)
class Arguments:
    index: int
    text: str
    choice: int = 0
    event: Event | None = None
    source: JsonObject | None = None
    verbatim: bool = False
    block: Block | None = None


@dataclass(slots=True)
class CallEnd:
    index: int
    choice: int = 0
    event: Event | None = None
    verbatim: bool = False
    block: Block | None = None


@dataclass(slots=True)
class Emptied:
    """Stands for an event whose text is held, dropped or moved. It may still carry other things."""

    choice: int
    event: Event | None
    block: Block | None = None
    verbatim: bool = False


@dataclass(slots=True)
class Start:
    """The response begins. `body` is the protocol's object for it."""

    body: JsonObject
    event: Event | None = None
    choice: int = 0
    verbatim: bool = True
    block: Block | None = None


@dataclass(slots=True)
class BlockStart:
    block: Block
    choice: int = 0
    event: Event | None = None
    verbatim: bool = True


@dataclass(slots=True)
class BlockEnd:
    """`body` is the engine's last word on the block. Responses ends a part in two steps, each one of these."""

    block: Block
    event: Event | None = None
    body: JsonObject | None = None
    choice: int = 0
    verbatim: bool = True


@dataclass(slots=True)
class Logprobs:
    entries: list[JsonObject]
    choice: int = 0
    event: Event | None = None
    verbatim: bool = True
    block: Block | None = None


@dataclass(slots=True)
class Usage:
    """Token counts, where None is not known. `input` includes `cached`, and `output` includes `reasoning`."""

    input: int | None = None
    output: int | None = None
    cached: int | None = None
    reasoning: int | None = None
    event: Event | None = None
    verbatim: bool = False
    choice: int = NO_CHOICE
    block: Block | None = None


@dataclass(slots=True)
class Finish:
    reason: Reason | None  # None if the engine gave none that we know
    word: str | None = None  # the engine's
    choice: int = 0
    event: Event | None = None
    verbatim: bool = False
    stop_sequence: str | None = None
    at_limit: bool = False  # the usage has reached the request's limit
    block: Block | None = None


@dataclass(slots=True)
class End:
    """The engine has nothing more to say."""

    event: Event | None = None
    choice: int = NO_CHOICE
    verbatim: bool = True
    block: Block | None = None


@dataclass(slots=True)
class Error:
    failure: Failure
    event: Event | None = None
    choice: int = NO_CHOICE
    verbatim: bool = True
    block: Block | None = None


@dataclass(slots=True)
class Opaque:
    """An event that no repair reads, such as a ping, a signature or a hosted tool's progress."""

    event: Event | None
    block: Block | None = None
    choice: int = NO_CHOICE
    verbatim: bool = True


Call = CallStart | Arguments | CallEnd
Structure = Start | BlockStart | BlockEnd | End
Piece = Text | Reasoning | CallFragment | Call | Emptied | Structure | Logprobs | Usage | Finish | Error | Opaque

Batch = list[Piece]  # what came of one event
Token = Text | Reasoning | CallFragment  # what nearly every event is
# Takes a token's text if that needs no judgement, and returns what is free to go. With None it has taken nothing.
FastPath = Callable[[str], str | None]


def text_of(token: Token) -> str:
    return as_text(token.arguments) if isinstance(token, CallFragment) else token.text


def detach(pieces: list[Piece]) -> None:
    """Cut pieces loose from their events, which an encoder of another protocol can't use."""
    for piece in pieces:
        piece.event = None
        piece.verbatim = False
        if type(piece) is CallFragment:
            piece.source = None
