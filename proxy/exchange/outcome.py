"""How an attempt ended."""

from enum import Enum, auto
from typing import NamedTuple

from proxy.exchange.adjustments import Adjustments
from proxy.exchange.prepare import EngineRequest
from proxy.repairs.answer import Answer
from proxy.repairs.context import Context
from proxy.wire.events import Event
from proxy.wire.failure import Failure


class Ending(Enum):
    WHOLE = auto()
    HUNG_UP = auto()  # by us, since the model had ended its turn or was in a loop
    REFUSED = auto()  # with a status that is no success
    FAILED = auto()  # with an error in the response, or one of ours
    BROKE_OFF = auto()
    EMPTY = auto()  # it ended in good order, and held no answer
    UNREACHABLE = auto()  # the request never left


class Outcome(NamedTuple):
    adjustments: Adjustments
    request: EngineRequest
    context: Context  # a second try has a tally of its own
    answer: Answer
    ending: Ending
    status: int
    failure: Failure | None
    events: int
    has_other_output: bool  # than text and calls

    # The engine's own, where they are in the client's protocol and belong to the answer that the client gets.
    is_native: bool
    body: bytes | None  # of a response that was read whole
    terminator: Event | None
    error_event: Event | None


Outcomes = tuple[Outcome, ...]  # those of one try, the latest last
