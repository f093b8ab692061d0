"""Protocols whose stream is a row of like chunks, each with a little more of one or more choices.

A finish reason is held, with the usage behind it, until the stream ends: some engines go on after it.
"""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from proxy.protocols.base import Protocol, broke_off, said_nothing
from proxy.repairs.ask import Ask
from proxy.repairs.ledger import Ledger
from proxy.repairs.pieces import Finish, Piece, Text
from proxy.repairs.profile import Profile
from proxy.repairs.turn import Turn
from proxy.wire.codec import JsonObject, as_int, as_text
from proxy.wire.events import Event, Instead
from proxy.wire.failure import engine_failure

MAX_CHOICES = 1024


@dataclass(slots=True)
class Choice:
    index: int
    turn: Turn
    said: str | None = None  # the engine's finish reason
    ending: tuple[Event, JsonObject] | None = None  # the held chunk that gave it
    written: bool = False
    finished: bool = False
    notes: JsonObject = field(default_factory=dict)  # for the protocol's own use


class ChunkProtocol(Protocol):
    text_key: ClassVar[str]
    plain_keys: ClassVar[frozenset[str]]  # what a chunk may hold and still say nothing

    def __init__(self, ask: Ask, profile: Profile, ledger: Ledger, *, streams: bool) -> None:
        super().__init__(ask, profile, ledger, streams=streams)
        self._choices: dict[int, Choice] = {}
        self._tail: list[Event] = []
        self._latest: JsonObject = {}
        self._is_whole = not streams

    @property
    def awaits_terminator(self) -> bool:
        choices = self._choices.values()
        return len(choices) >= self._ask.choices and all(choice.ending or choice.finished for choice in choices)

    def reword(self, value: Any, instead: Instead) -> bool:
        part = value["choices"][0] if "choices" in value else value
        self._replace_text(part, instead)
        return bool(instead.text) or not self._says_nothing(value, [part])

    def read(self, event: Event) -> None:
        parts = self._parts(event)
        if parts is None:
            return
        if not parts:
            (self._tail if self._tail or event.value.get("usage") else self.out).append(event)
            return
        self._latest = event.value if isinstance(event.value, dict) else parts[0]
        pairs = [(self._choice(event, part), part) for part in parts]
        if self._tail:
            self._clear_tail(event, pairs)
        ends = False
        for choice, part in pairs:
            self._hear(event, choice, part)
            if self._is_final(part):
                if not choice.finished and choice.ending is None:
                    choice.said, choice.ending, ends = self._word(part), (event, part), True
                    continue
                choice.said = "length" if self._word(part) == "length" else choice.said
                self._unfinish(event, part)
            if choice.ending is None:
                self._write_taken(event, choice, part)
        if ends or self._tail:
            self._tail.append(event)
        elif event.raw is not None or not self._says_nothing(event.value, parts):
            self.out.append(event)

    def end(self, terminator: Event | None, *, orderly: bool) -> None:
        if not self._choices:
            raise said_nothing()
        unfinished = [choice for choice in self._choices.values() if not choice.finished]
        if not (orderly or self._is_whole or all(c.ending or c.said or c.turn.content.scan.ended for c in unfinished)):
            raise broke_off()
        for choice in unfinished:
            self._finish(choice)
        self._flush_tail()
        self._terminate(terminator)
        self.done = True

    def say(self, text: str, reasoning: str = "") -> None:
        choice = self._choices.get(0) or self._add_choice(0)
        choice.turn.reasoning(reasoning)
        choice.turn.text(text)
        self._write_apart(choice)

    def conclude(self, said: Finish) -> None:
        for choice in self._choices.values():
            choice.said = choice.said or self.finish_words[said]
        self.end(None, orderly=True)

    def release(self) -> None:
        for choice in self._choices.values():
            if choice.ending:
                self._withdraw_ending(choice)
        self._flush_tail()
        for choice in self._choices.values():
            if not choice.finished:
                choice.turn.abandon()
                self._write_apart(choice)

    @abstractmethod
    def _parts(self, event: Event) -> list[JsonObject] | None:
        """Return the objects that each hold one choice's share of the chunk. None drops the chunk."""

    @abstractmethod
    def _blank(self, index: int) -> tuple[Event, JsonObject]: ...

    @abstractmethod
    def _is_final(self, part: JsonObject) -> bool: ...

    @abstractmethod
    def _word(self, part: JsonObject) -> str | None: ...

    @abstractmethod
    def _write_finish(self, event: Event, part: JsonObject, word: str | None) -> None: ...

    @abstractmethod
    def _unfinish(self, event: Event, part: JsonObject) -> None: ...

    def _index(self, event: Event, part: JsonObject) -> int:
        return as_int(part.get("index")) or 0

    def _hear(self, event: Event, choice: Choice, part: JsonObject) -> None:
        choice.turn.text(as_text(part.get(self.text_key)))

    def _write(self, event: Event, choice: Choice, part: JsonObject, pieces: list[Piece]) -> None:
        if not isinstance(part.get(self.text_key), str):
            self._mend(event, part, self.text_key, "")
        self._write_text(event, part, self.text_key, joined(pieces, Text))

    def _replace_text(self, part: JsonObject, instead: Instead) -> None:
        part[self.text_key] = instead.text

    def _terminate(self, terminator: Event | None) -> None:
        """Write what ends the stream, where the last chunk does not."""

    def _write_text(self, event: Event, holder: JsonObject, key: str, text: str) -> None:
        if text != as_text(holder.get(key)):
            self._set(event, holder, key, text)

    def _says_nothing(self, value: Any, parts: list[JsonObject]) -> bool:
        for holder in (value, *parts):
            for key in holder.keys() - self.plain_keys:
                if holder[key]:
                    return False
        return True

    def _choice(self, event: Event, part: JsonObject) -> Choice:
        index = self._index(event, part)
        return self._choices.get(index) or self._add_choice(index)

    def _add_choice(self, index: int) -> Choice:
        if len(self._choices) == MAX_CHOICES:
            raise engine_failure("too_many_choices", f"The engine sent more than {MAX_CHOICES} choices.")
        choice = self._choices[index] = Choice(index, self._new_turn(index))
        return choice

    def _clear_tail(self, event: Event, pairs: list[tuple[Choice, JsonObject]]) -> None:
        """More has come. A choice that goes on was not finished; the others were."""
        talking = [choice for choice, part in pairs if choice.ending is None or self._goes_on(part)]
        if not talking:
            return
        for choice in talking:
            if choice.ending:
                self._withdraw_ending(choice)
        for choice in self._choices.values():
            if choice.ending:
                self._finish(choice)
        self._flush_tail()

    def _goes_on(self, part: JsonObject) -> bool:
        return bool(part.get(self.text_key))

    def _withdraw_ending(self, choice: Choice) -> None:
        assert choice.ending
        (event, part), choice.ending = choice.ending, None
        self._unfinish(event, part)
        self._write_taken(event, choice, part)

    def _finish(self, choice: Choice) -> None:
        word = self._finish_word(choice.turn, choice.said)
        if choice.ending is None:
            choice.ending = self._blank(choice.index)
            self._tail.insert(0, choice.ending[0])
        (event, part), choice.ending, choice.finished = choice.ending, None, True
        self._write_taken(event, choice, part)
        self._write_finish(event, part, word)

    def _write_taken(self, event: Event, choice: Choice, part: JsonObject) -> None:
        self._write(event, choice, part, choice.turn.take())
        choice.written = True

    def _write_apart(self, choice: Choice) -> None:
        event, part = self._blank(choice.index)
        self._write_taken(event, choice, part)
        if not self._says_nothing(event.value, [part]):
            self.out.append(event)

    def _flush_tail(self) -> None:
        self.out += self._tail
        self._tail = []


def joined(pieces: list[Piece], kind: type[Any]) -> str:
    text = ""
    for piece in pieces:
        if type(piece) is kind:
            text += piece.text  # type: ignore[union-attr]
    return text
