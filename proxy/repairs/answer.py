"""The repairs of one answer: its choices, the place of their finish reasons, and what must wait for its end.

Pieces pass in batches, one per event. A batch is held, with all after it, from a finish reason on, since some engines
go on after one. So is all that a second try might replace: markup that failed as a call, and calls that the request's
contract has a say in. Nothing else writes to what is held.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from proxy.repairs import replacement
from proxy.repairs.calls.calls import WholeCall
from proxy.repairs.calls.ids import CallIds
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import (
    NO_CHOICE,
    Arguments,
    Batch,
    CallFragment,
    CallStart,
    Emptied,
    End,
    FastPath,
    Finish,
    Piece,
    Reason,
    Reasoning,
    Text,
    Token,
    Usage,
)
from proxy.repairs.replacement import Replacement
from proxy.repairs.turn import Turn, too_much_held
from proxy.wire.events import Event
from proxy.wire.failure import engine_failure

MAX_CHOICES = 1024

_BATCH_WEIGHT = 32  # characters that a held event counts as, beside its text


class Vocabulary(NamedTuple):
    """How the engine's protocol says why a turn ended."""

    finish_words: Mapping[Reason, str]
    other_endings: tuple[str, ...]


class Answer:
    """All that the model says in reply to one request, mended, on its way to the client."""

    def __init__(
        self, context: Context, vocabulary: Vocabulary, sink: Callable[[Batch], None] | None, *, may_try_again: bool
    ) -> None:
        """With no `sink`, all is held."""
        self.turns: dict[int, Turn] = {}
        self.reasons: dict[int, Reason] = {}  # of the choices that are finished
        self.held: list[Batch] = []
        self.usage: Usage | None = None
        self.has_released = False  # any text or call; the first of these never takes the fast path
        self.must_hang_up = False  # every choice has run past its end token, or the reasoning loops
        self._sink = sink
        self._context = context
        self._vocabulary = vocabulary
        self._may_try_again = may_try_again
        self._ids = CallIds(context.request)
        self._expected = context.request.choices * context.request.prompts
        self._given: dict[int, Finish] = {}  # the engine's word on each choice
        self._ending_batches: dict[int, Batch] = {}  # where those stand that have not been taken back
        self._holds_calls = False
        self._held_length = 0
        self._is_flowing = False

    @property
    def has_begun(self) -> bool:
        return self.has_released or any(turn.has_begun for turn in self.turns.values())

    @property
    def sole_turn(self) -> Turn | None:
        return self.turns.get(0) if len(self.turns) == 1 else None

    @property
    def held_text(self) -> str:
        """The mended content that has not gone out, without markup that failed as a call."""
        texts = (piece for batch in self.held for piece in batch if type(piece) is Text)
        return "".join(piece.text for piece in texts if not piece.is_failed_call)

    @property
    def awaits_terminator(self) -> bool:
        """The engine has given every finish reason, and only the end of the stream is missing."""
        if len(self.turns) < self._expected:
            return False
        return all(choice in self._ending_batches or choice in self.reasons for choice in self.turns)

    def switch(self, vocabulary: Vocabulary, sink: Callable[[Batch], None]) -> None:
        """The engine turns out to answer in another protocol than the path suggests."""
        self._vocabulary = vocabulary
        self._sink = self._sink and sink

    def feed(self, pieces: Batch) -> None:
        piece = pieces[0]
        turn = self.turns.get(piece.choice)
        is_single = len(pieces) == 1 and type(piece) is not Finish
        if turn and is_single and self._is_flowing:
            batch = turn.feed(piece)
            if not turn.needs_attention and self._sink:
                self._sink(batch)
                return
        else:
            batch = [mended for piece in pieces for mended in self._mend(piece)]
        if self._ending_batches:
            self._reopen({piece.choice for piece in pieces if _says_more(piece)})
        self._pass_or_hold(batch)

    def fast_path_after(self, token: Token) -> FastPath | None:
        """Return what takes the text of further tokens like this one, for as long as nothing else is fed."""
        return self.turns[token.choice].fast_path_after(token) if self._is_flowing else None

    def release(self, token: Token, free: str) -> None:
        """Pass on what the fast path has freed of this token's text."""
        assert self._sink
        self._sink(self.turns[token.choice].release(token, free))

    def is_whole(self, *, may_lack_choices: bool) -> bool:
        """Tell whether a stream that has just ended, with no terminator, holds all of the answer."""
        if not self.turns:
            return False
        if len(self.turns) < self._expected and not may_lack_choices:
            return False
        return all(choice in self._given or turn.has_ended for choice, turn in self.turns.items())

    def finish(self, terminator: Event | None, reason: Reason | None = None) -> None:
        """Finish every choice, into `held`. `reason` is for those that the engine gave none."""
        for choice in self.turns:
            self._finish(choice, reason)
        self.held.append([End(terminator)])

    def amend(self, change: Replacement) -> None:
        """Change a finished answer of one choice, as a second try has it."""
        turn = self.turns[0]
        if change.drops_text or change.drops_failed_calls:
            replacement.take_out_text(self.held, only_failed_calls=not change.drops_text)
        calls = turn.whole_calls
        for index, arguments in change.arguments.items():
            replacement.set_arguments(self.held, index, arguments)
            calls[index] = replace(calls[index], arguments=arguments)
        added: Batch = [Text(change.text)] if change.text else []
        for call in self._rewritten_calls(calls, change):
            added += replacement.pieces_of_call(call)
        for item in change.items:
            added += replacement.pieces_of_item(item)
        batch, finish = next((batch, it) for batch in self.held for it in batch if type(it) is Finish)
        finish.reason = self.reasons[0] = "tool_calls" if calls else "stop"
        finish.verbatim = False
        self._put_before(finish, batch, added)

    def set_usage(self, usage: Usage) -> None:
        """Write the counts into the engine's last report, or else into one of ours."""
        self.usage = usage
        last_report = None
        for batch in self.held:
            for place, piece in enumerate(batch):
                if type(piece) is Usage and piece.event:
                    last_report = batch, place
                elif type(piece) is Usage:
                    batch[place] = Emptied(piece.choice, None)
        if last_report:
            batch, place = last_report
            batch[place] = replace(usage, event=batch[place].event, verbatim=False)
        else:
            self.held.insert(-1, [replace(usage, event=None, verbatim=False)])  # before the end

    def _rewritten_calls(self, calls: list[WholeCall], change: Replacement) -> list[WholeCall]:
        """Update `calls`, and return those that must be written anew. Indexes may have no gap."""
        first_index = min(change.dropped_calls, default=len(calls))
        replacement.take_out_calls(self.held, first_index)
        kept = [call for call in calls[first_index:] if call.index not in change.dropped_calls]
        style = self._context.profile.dialect.ids
        new = [replace(call, id=self._ids.new(call.name, style)) for call in change.calls]
        calls[first_index:] = [replace(call, index=index) for index, call in enumerate(kept + new, first_index)]
        return calls[first_index:]

    def _put_before(self, finish: Finish, batch: Batch, pieces: Batch) -> None:
        """Give them an event of their own where the order allows, since some clients don't read the last one."""
        if not pieces:
            return
        at = _place(finish, batch)
        if all(type(it) is Emptied or (type(it) is Text and not it.text) for it in batch[:at]):
            self.held.insert(_place(batch, self.held), pieces)
        else:
            batch[at:at] = pieces

    def abandon(self) -> None:
        """Put all text into `held`, and take the finish reasons out, ahead of an error."""
        for choice, turn in self.turns.items():
            if choice not in self.reasons:
                self._take_back_finish(choice, is_fault=False)
                if released := turn.abandon():
                    self.held.append(released)

    def _mend(self, piece: Piece) -> Batch:
        if piece.choice == NO_CHOICE:
            if type(piece) is Usage:
                self._note_usage(piece)
            return [piece]
        if (turn := self.turns.get(piece.choice)) is None:
            if len(self.turns) == MAX_CHOICES:
                raise engine_failure("too_many_choices", f"The engine sent more than {MAX_CHOICES} choices.")
            turn = self.turns[piece.choice] = Turn(self._context, piece.choice, self._ids)
        return turn.feed(piece)

    def _note_usage(self, piece: Usage) -> None:
        if (usage := self.usage) is None:
            self.usage = Usage(piece.input, piece.output, piece.cached, piece.reasoning)
            return
        for count in ("input", "output", "cached", "reasoning"):
            if getattr(piece, count) is not None:
                setattr(usage, count, getattr(piece, count))

    def _reopen(self, talking: set[int]) -> None:
        """A choice that goes on after its finish reason was not finished. The others were."""
        if not talking:
            return
        for choice in list(self._ending_batches):
            if choice in talking:
                self._take_back_finish(choice, is_fault=True)
            else:
                self._finish(choice, None)

    def _pass_or_hold(self, batch: Batch) -> None:
        is_usage = bool(batch) and type(batch[0]) is Usage
        for piece in batch.copy():
            if type(piece) is Finish:
                self._note_finish(piece, batch)
            elif type(piece) is CallStart and self._must_check(piece):
                self._holds_calls = True
        if batch:
            self.held.append(batch)
        has_failed_call = self._look_at_turns()
        if self._sink is None:
            return
        may_be_replaced = self._holds_calls or has_failed_call
        if self._ending_batches or is_usage or may_be_replaced:
            self._is_flowing = False
            self._count_held(batch)
            return
        held = self.held
        self.held = []
        self._held_length = 0
        for batch in held:
            self.has_released = self.has_released or any(map(_is_content, batch))
            self._sink(batch)
        self._is_flowing = True

    def _must_check(self, call: CallStart) -> bool:
        return self._may_try_again and self._context.request.must_check(call.name)

    def _count_held(self, batch: Batch) -> None:
        limit = self._context.profile.held_limit
        self._held_length += _BATCH_WEIGHT + sum(len(it.text) for it in batch if isinstance(it, Text | Arguments))
        if self._held_length > limit + _BATCH_WEIGHT * MAX_CHOICES:
            raise too_much_held(limit)

    def _look_at_turns(self) -> bool:
        """Tell whether the answer so far ends in a failed call that a second try may replace."""
        all_run_on = len(self.turns) >= self._expected
        has_failed_call = False
        for turn in self.turns.values():
            turn.needs_attention = False
            all_run_on = all_run_on and turn.runs_on
            if not self._may_try_again or turn.has_calls:
                continue
            if turn.failed_calls:
                has_failed_call = True
            if turn.is_looping and not turn.has_content:
                self.must_hang_up = True
        if all_run_on and not self.awaits_terminator:
            self.must_hang_up = True
        return has_failed_call

    def _note_finish(self, finish: Finish, batch: Batch) -> None:
        choice = finish.choice
        if choice in self._ending_batches or choice in self.reasons:
            if finish.reason == "length" and (first := self._given.get(choice)):
                first.reason = "length"
            self._remove(finish, batch, is_fault=True)
        else:
            self._given[choice] = finish
            self._ending_batches[choice] = batch

    def _take_back_finish(self, choice: int, *, is_fault: bool) -> None:
        if batch := self._ending_batches.pop(choice, None):
            self._remove(self._given[choice], batch, is_fault=is_fault)

    def _remove(self, finish: Finish, batch: Batch, *, is_fault: bool) -> None:
        if self._context.allows(Repair.FINISH):
            batch[_place(finish, batch)] = Emptied(finish.choice, finish.event)
            if is_fault:
                self._context.count(Repair.FINISH)

    def _finish(self, choice: int, otherwise: Reason | None) -> None:
        if choice in self.reasons:
            return
        given = self._given.get(choice)
        if given is None and otherwise:
            given = Finish(otherwise)
        released, reason = self.turns[choice].finish(given)
        self.reasons[choice] = reason
        batch = self._ending_batches.pop(choice, None)
        if batch is None or given is None:
            finish = Finish(reason, given.word if given else None, choice)
            batch = [finish]
            self.held.insert(self._end_of_choices(), batch)
        else:
            finish = given
            given.reason = reason
        self._put_before(finish, batch, released)
        self._name_reason(finish, reason, is_ours=otherwise is not None)

    def _end_of_choices(self) -> int:
        """Return the place in `held` from which on no batch is a choice's, as the usage is not."""
        place = len(self.held)
        while place and self.held[place - 1][0].choice == NO_CHOICE:
            place -= 1
        return place

    def _name_reason(self, finish: Finish, reason: Reason, *, is_ours: bool) -> None:
        vocabulary = self._vocabulary
        may_mend = self._context.allows(Repair.FINISH)
        if finish.word == vocabulary.finish_words[reason] or finish.word in vocabulary.other_endings:
            finish.verbatim = finish.verbatim and finish.event is not None
        elif may_mend or is_ours or self.turns[finish.choice].has_ended:
            finish.verbatim = False
            if may_mend and not is_ours:
                self._context.count(Repair.FINISH)
        else:
            finish.verbatim = finish.event is not None or finish.word is None


def _place(item: object, items: Sequence[object]) -> int:
    return list(map(id, items)).index(id(item))


def _says_more(piece: Piece) -> bool:
    if isinstance(piece, Text | Reasoning):
        return bool(piece.text) and not piece.restates
    return type(piece) is CallFragment


def _is_content(piece: Piece) -> bool:
    return type(piece) is CallStart or (isinstance(piece, Text | Reasoning) and bool(piece.text))
