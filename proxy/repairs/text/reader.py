"""Reads one channel of text as it arrives, and finds the marks in it.

It is one generator over a cursor, so its result cannot depend on how the text was cut. It holds back the
beginning of a mark, what it must see after a mark to judge it, and a call until its arguments close.
"""

from collections.abc import Callable

from proxy.models.grammars.cursor import Reading
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Block
from proxy.repairs.text.channels import Mode
from proxy.repairs.text.mark_readers import MarkReaders
from proxy.repairs.text.markers import read_echo, read_past_the_end
from proxy.repairs.text.state import TextState
from proxy.wire.utf8 import CharacterJoiner, is_damaged

_BATCH = 32
_LONGEST_TOKEN = 1024


class TextReader:
    """Takes one channel's text: by `feed_plain` while that needs no judgement, and else by `feed`."""

    def __init__(self, state: TextState, echo: str | None = None) -> None:
        self.state = state
        self.channels = state.channels
        self.block: Block | None = None  # the engine's latest for this channel; written by the turn
        self.reasons = state.channels.is_reasoning  # what `feed_plain` frees is reasoning
        self._marks: MarkReaders | None = None  # most answers hold no mark
        self._echo = echo
        self._home = state.channels.mode
        self._joiner: CharacterJoiner | None = None
        self._is_flowing = False  # nothing is held but perhaps the beginning of a mark
        self._could_start = state.lexicon.could_start
        self._freed: list[str] = []  # by `feed_plain`, and not yet told to the state
        self._unread: list[str] = []
        self._is_quiet: Callable[[str], object] | None = None
        self._between_marks = False
        self._reading: Reading[None] | None = None

    @property
    def received(self) -> str | None:
        """All of the engine's text, unless there was too much to remember."""
        received = self.state.received
        return None if received is None else "".join(received + self._freed + self._unread)

    @property
    def has_begun(self) -> bool:
        return bool(self.state.length or self._freed or self._marks)

    @property
    def holding(self) -> bool:
        if self.holding_text or self.channels.holding:
            return True
        return not (self._reading is None or self.state.ended_at is not None or self._is_caught_up())

    @property
    def holding_text(self) -> bool:
        """Some has come that was neither freed nor read."""
        return bool(self._unread) or self.holds_half_character

    @property
    def holds_half_character(self) -> bool:
        return bool(self._joiner and self._joiner.held)

    @property
    def frees_reasoning(self) -> bool:
        return self._is_flowing and self.reasons

    @property
    def is_in_markup(self) -> bool:
        return self._marks is not None and self._marks.markup.is_open

    def new_part_of(self, restated: str) -> str:
        """Return what a restatement of all the text adds to that which has come. One that differs adds nothing."""
        received = self.received
        if received is None or not restated.startswith(received):
            return ""
        return restated[len(received) :]

    def feed_plain(self, text: str) -> str | None:
        """Take `text` if it completes no mark, or can only add to what is held, and return what is free to go.

        None means that it must be fed. Nearly every token ends here, and no judgement is made here.
        """
        if not self._is_flowing:
            return self._hold(text)
        if self._unread or self._could_start(text):
            joined = "".join(self._unread) + text if self._unread else text
            place, mark = self.state.lexicon.find(joined, 0, final=False)
            if mark or is_damaged(text):
                return None
            text = joined[:place]
            self._unread = [joined[place:]] if place < len(joined) else []
        self._freed.append(text)
        if len(self._freed) > _BATCH:
            self._file_freed()
        return text

    def feed_plain_opening(self, text: str) -> bool:
        """Take the first words of an answer if they plainly begin its content, for `feed_plain` to go on from."""
        state = self.state
        has_read = self._marks or self._freed or state.length
        if has_read or self._echo is not None or state.profile.dialect.may_begin_unmarked:
            return False
        if not state.lexicon.opens_plainly(text):
            return False
        self.channels.has_content = True
        self._is_flowing = True
        self._freed.append(text)
        return True

    def learn(self, *, natural: bool) -> None:
        if self._marks:
            self._marks.reasoning.learn(natural=natural)

    def feed(self, text: str) -> int:
        """Return how many characters were read, those that `feed_plain` had held included."""
        state = self.state
        self._file_freed()
        if (self.holds_half_character or is_damaged(text)) and state.context.allows(Repair.UTF8):
            state.context.count(Repair.UTF8)
            self._joiner = self._joiner or CharacterJoiner()
            text = self._joiner.feed(text)
        if self._unread:
            text = "".join(self._unread) + text
            self._unread = []
        if self._reading is None:
            state.cursor.closed = False
            self._marks = self._marks or MarkReaders(state)
            self._reading = self._read(self._marks, first=not state.length and self._home is Mode.CONTENT)
        state.receive(text)
        self.read_closely()
        if not state.runs_on:
            state.cursor.feed(text)
            next(self._reading, None)
            if not self.holds_half_character:
                self._prepare_fast_path()
        return len(text)

    def read_closely(self) -> None:
        """Take nothing in `feed_plain` until the next `feed`."""
        self._is_flowing = False
        self._is_quiet = None

    def settle(self) -> None:
        """Judge what is held as if the text ended here. More may still be fed."""
        rest = self._joiner.flush() if self._joiner else ""
        if self._unread or rest:
            self.feed(rest)
        self._is_flowing = False
        if self._reading is not None:
            self._file_freed()
            self.state.cursor.closed = True
            next(self._reading, None)
            self._reading = None
            self._between_marks = False
            self.read_closely()

    def _prepare_fast_path(self) -> None:
        state = self.state
        channels = self.channels
        if not self._is_caught_up():
            self._is_quiet = state.cursor.is_quiet
        elif channels.mode is Mode.UNDECIDED:
            self._is_quiet = self._has_no_mark if channels.has_content else None
        else:
            self._is_flowing = channels.flowing
            self.reasons = channels.is_reasoning
            self._could_start = state.lexicon.could_start

    def _hold(self, text: str) -> str | None:
        """Since cuts don't matter, text that can release nothing may wait to be read with what follows it."""
        is_quiet = self._is_quiet
        if not is_quiet:
            return None
        if len(self._unread) > _BATCH or len(text) > _LONGEST_TOKEN:
            return None
        if not is_quiet(text) or is_damaged(text):
            return None
        self._unread.append(text)
        return ""

    def _has_no_mark(self, text: str) -> bool:
        return not self.state.lexicon.could_start(text)

    def _is_caught_up(self) -> bool:
        return self._between_marks and self.state.cursor.exhausted

    def _file_freed(self) -> None:
        if self._freed:
            text = "".join(self._freed)
            self._freed.clear()
            self.state.position.unread.append(text)
            self.state.receive(text)
            self.channels.note_moved(text)

    def _read(self, marks: MarkReaders, *, first: bool) -> Reading[None]:
        state = self.state
        cursor = self.state.cursor
        if first and self._echo is not None:
            state.keeps_tokens = not (self._echo and (yield from read_echo(state, self._echo)))
        elif first:
            yield from marks.read_first()
        while state.ended_at is None:
            may_open = not state.channels.has_content and not state.channels.is_reasoning
            find = state.lexicon.find_at_opening if may_open else state.lexicon.find
            place, mark = find(cursor.text, cursor.at, final=cursor.closed)
            if place > cursor.at:
                state.keep(place - cursor.at)
            if mark:
                if not (yield from marks.read(mark)):
                    state.keep(len(mark.spelling))
            elif cursor.closed:
                return
            else:
                self._between_marks = True
                yield
                self._between_marks = False
        yield from read_past_the_end(state)
