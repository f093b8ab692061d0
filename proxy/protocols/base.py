"""What every protocol does for one response."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from proxy.protocols import errors
from proxy.repairs.ask import Ask
from proxy.repairs.call_ids import CallIds, token
from proxy.repairs.ledger import Ledger, Repair
from proxy.repairs.pieces import Finish
from proxy.repairs.profile import Profile
from proxy.repairs.turn import Turn
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.events import Event, Instead, Style, Taken
from proxy.wire.failure import Failure, engine_failure

_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("stop", "end_turn", "eos", "eos_token", "end", "word", "stop_sequence", "complete"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "max_length", "limit", "model_length", "repetition"), "length"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "tool_calls"),
}
_ABORTS = ("abort", "aborted", "error", "cancelled", "canceled")


def broke_off() -> Failure:
    return engine_failure("broken_stream", "The engine's response broke off before the answer was finished.")


def said_nothing() -> Failure:
    return engine_failure("empty_response", "The engine ended its response without an answer.")


class Protocol(ABC):
    """Reads the engine's events, and leaves the client's in `out`. An event keeps its bytes unless it is changed."""

    style: ClassVar = Style.SSE
    raw: ClassVar = False
    streams_by_default: ClassVar = False
    error_event_name: ClassVar[str | None] = None
    finish_words: ClassVar[dict[Finish, str]]
    other_endings: ClassVar[tuple[str, ...]] = ()  # valid, and passed on as they are

    def __init__(self, ask: Ask, profile: Profile, ledger: Ledger, *, streams: bool) -> None:
        self.out: list[Event] = []
        self.turns: dict[int, Turn] = {}
        self.done = False
        self.streams = streams
        self._ask = ask
        self._profile = profile
        self._ledger = ledger
        self._ids = CallIds(ask)

    @staticmethod
    def error_body(failure: Failure) -> JsonObject:
        return errors.openai_error(failure)

    @staticmethod
    def is_valid_error(value: Any) -> bool:
        return errors.has_error_object(value)

    @classmethod
    def for_first_value(cls, value: Any) -> type["Protocol"]:
        return cls

    @property
    def runs_on(self) -> bool:
        """Every choice has ended at an end token, and the engine is still talking."""
        for turn in self.turns.values():
            if not turn.runs_on:
                return False
        return len(self.turns) >= self._ask.choices

    @property
    def is_blank(self) -> bool:
        return not self.turns

    @property
    def awaits_terminator(self) -> bool:
        """The engine has given its finish reason, and only the end of the stream is missing."""
        return False

    @abstractmethod
    def passes(self, value: Any, name: bytes | None) -> Taken:
        """Take an event that can go on as it is. One of an unusual shape may raise instead of saying no."""

    @abstractmethod
    def reword(self, value: Any, instead: Instead) -> bool:
        """Put other text into an event that `passes` took, and tell whether it is still worth sending."""

    @abstractmethod
    def read(self, event: Event) -> None: ...

    @abstractmethod
    def end(self, terminator: Event | None, *, orderly: bool) -> None:
        """The engine has nothing more to say. Raises a Failure if the answer is not finished."""

    @abstractmethod
    def say(self, text: str, reasoning: str = "") -> None:
        """Add text that came in no event."""

    @abstractmethod
    def conclude(self, said: Finish) -> None:
        """Finish the response without the engine."""

    @abstractmethod
    def release(self) -> None:
        """Write all held text, ahead of an error."""

    @abstractmethod
    def assemble(self) -> Any:
        """Return the events in `out` as one whole response."""

    def fail(self, failure: Failure, original: Event | None = None) -> None:
        name = self.error_event_name
        if original and not original.faults and original.name == name and self.is_valid_error(original.value):
            self.out.append(original)
        else:
            self._note_foreign_error(original)
            self.out.append(Event(self.error_body(failure), name=name))

    def keep_alive(self) -> Event | None:
        """Return the event that this protocol's clients take as a sign of life; None for an SSE comment."""
        return None

    def error_in(self, event: Event) -> Failure | None:
        return errors.read_error(event.value) if errors.is_error(as_object(event.value), event.name) else None

    def _note_foreign_error(self, original: Event | None) -> None:
        if original:
            self._ledger.note(Repair.BROKEN_STREAM)

    def _new_turn(self, index: int = 0) -> Turn:
        echo = self._ask.echo
        prompt = None if echo is None else "".join(echo[index // self._ask.choices :][:1])
        turn = self.turns[index] = Turn(self._ask, self._profile, self._ledger, self._ids, prompt)
        return turn

    def _new_id(self, prefix: str, number: int = 0) -> str:
        return prefix + token(f"{self._ask.seed}:{prefix}{number}", 24)

    def _mend(self, event: Event, holder: JsonObject, key: str, value: Any, repair: Repair = Repair.ENVELOPE) -> None:
        if (key not in holder or holder[key] != value) and self._ledger.note(repair):
            holder[key], event.raw = value, None

    @staticmethod
    def _set(event: Event, holder: JsonObject, key: str, value: Any) -> None:
        """Write what follows from a repair that is already noted, or from holding text back."""
        if holder.get(key) != value:
            holder[key], event.raw = value, None

    def _meaning(self, word: str | None) -> Finish | None:
        if word is None:
            return None
        if word.lower() in _ABORTS and self._ledger.note(Repair.BROKEN_STREAM):
            raise engine_failure("aborted", "The engine aborted the answer.")
        return _FINISHES.get(word.lower())

    def _finish_word(self, turn: Turn, word: str | None) -> str | None:
        """Finish the turn, and return the word that the client should get for the engine's."""
        meaning = "stop" if turn.content.scan.ended else self._meaning(word)
        fitting = self.finish_words[
            turn.finish("length" if meaning is None and word in self.other_endings else meaning)
        ]
        if word in self.other_endings or fitting == word or not self._ledger.note(Repair.FINISH):
            return word
        return fitting
