"""What every encoder is: the writer of one client response, over however many attempts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from proxy.repairs.answer import Vocabulary
from proxy.repairs.calls.ids import token
from proxy.repairs.context import Context
from proxy.repairs.pieces import Finish, Piece, Reason
from proxy.wire.codec import JsonObject
from proxy.wire.events import Event
from proxy.wire.failure import Failure


class Encoder(ABC):
    """Turns pieces into the events of a stream, which `assemble` folds for a client that wants one object.

    It writes into a piece's own event where there is one, so an event keeps its bytes unless a slot differs.
    """

    finish_words: ClassVar[Mapping[Reason, str]]
    other_endings: ClassVar[tuple[str, ...]] = ()  # valid, and passed on as they are
    numbers_events: ClassVar[bool] = False  # so none can be a copy of the one before

    def __init__(self, context: Context) -> None:
        self.events: list[Event] = []
        self._context = context

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.finish_words, self.other_endings)

    @abstractmethod
    def write(self, pieces: list[Piece]) -> None:
        """`pieces` are what came of one event of the engine's, or of none."""

    @abstractmethod
    def assemble(self) -> Any: ...

    def write_error(self, failure: Failure, body: JsonObject, original: Event | None) -> None:
        """End the stream. `original` is the engine's event, if that will do in place of `body`."""
        self.events.append(original or Event(body))

    def write_keep_alive(self) -> bool:
        """Write what this protocol's clients take as a sign of life. False means that an SSE comment is that."""
        return False

    def continue_response(self) -> None:  # noqa: B027 (optional)
        """Later pieces come from another attempt, whose events must take on this response's id."""

    def to_store(self) -> JsonObject | None:
        """Return the finished response, if the client may ask us for it again. Its `store` says whether it can."""
        return None

    def _new_id(self, prefix: str, number: int = 0) -> str:
        return prefix + token(f"{self._context.request.seed}:{prefix}{number}", 24)

    def _word(self, finish: Finish) -> str | None:
        return finish.word if finish.verbatim or finish.reason is None else self.finish_words[finish.reason]
