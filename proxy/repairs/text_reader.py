"""Reads one channel of text as it arrives, and gives each mark in it to the reader that owns it.

It is one generator over a cursor, so its result cannot depend on how the text was cut. It holds back the
beginning of a mark, what it must see after a mark to judge it, and a call until its arguments close.
"""

from collections.abc import Callable

from proxy.models.grammars.cursor import Reading
from proxy.repairs.channels import Mode
from proxy.repairs.headers import HeaderReader
from proxy.repairs.lexicon import Mark
from proxy.repairs.markers import read_echo, read_past_the_end, read_token
from proxy.repairs.markup import MarkupReader
from proxy.repairs.reasoning import ReasoningReader
from proxy.repairs.scan import Scan
from proxy.wire.events import Instead, Taken

_BATCH = 32
_LONGEST_TOKEN = 1024


class TextReader:
    def __init__(self, scan: Scan, echo: str | None = None) -> None:
        self.scan = scan
        self.idle = False  # nothing is held, and text without marks would come out unchanged
        self.markup = MarkupReader(scan)
        self.reasoning = ReasoningReader(scan)
        self._headers = HeaderReader(scan, self.markup)
        self._echo = echo
        self._moving = False  # like `idle`, but the text would come out as reasoning
        self._recent: list[str] = []
        self._unread: list[str] = []
        self._is_quiet: Callable[[str], object] | None = None
        self._between_marks = False
        self._reading: Reading[None] | None = None

    @property
    def heard(self) -> str:
        return "".join(self.scan.heard + self._recent + self._unread)

    @property
    def holding(self) -> bool:
        if self._unread or self.scan.channels.holding:
            return True
        return not (self._reading is None or self.scan.ended or self._is_caught_up())

    def passes(self, text: str, may_move: bool = False) -> Taken:
        """Take `text` if it completes no mark, or can only add to what is held. Nearly every token goes this way.

        `may_move` means that the event which brought it can carry reasoning instead.
        """
        if not (self.idle or (may_move and self._moving)):
            return self._holds(text)
        lexicon, free = self.scan.lexicon, text
        if self._unread or lexicon.could_start(text):
            free = "".join(self._unread) + text
            place, mark = lexicon.find(free, 0, final=False)
            if mark:
                return False
            free, self._unread = free[:place], [free[place:]] if place < len(free) else []
        self._recent.append(free)
        if len(self._recent) > _BATCH:
            self._file_recent()
        if self.idle:
            return free == text or Instead(free)
        if free:
            self.scan.channels.note_moved(free)
        return Instead(free, is_reasoning=True)

    def feed(self, text: str) -> int:
        """Return how many characters were read, those that `passes` had held included."""
        scan = self.scan
        if self._recent:
            self._file_recent()
        if self._unread:
            text, self._unread = "".join(self._unread) + text, []
        if self._reading is None:
            scan.cursor.closed = False
            self._reading = self._read(first=not scan.heard and scan.channels.mode is Mode.CONTENT)
        scan.hear(text)
        if not scan.runs_on:
            scan.cursor.feed(text)
            next(self._reading, None)
            caught_up = self._is_caught_up()
            self.idle = caught_up and scan.channels.transparent
            self._moving = caught_up and scan.channels.moving
            self._is_quiet = (
                self._has_no_mark if caught_up and scan.channels.mode is Mode.UNDECIDED else scan.cursor.is_quiet
            )
        return len(text)

    def read_closely(self) -> None:
        """Take nothing in `passes` until the next `feed`."""
        self.idle, self._moving, self._is_quiet = False, False, None

    def settle(self) -> None:
        """Judge what is held as if the text ended here. More may still be fed."""
        if self._unread:
            self.feed("")
        if self._reading is not None:
            self.scan.cursor.closed = True
            next(self._reading, None)
            self._reading, self._between_marks = None, False
            self.read_closely()

    def _holds(self, text: str) -> Taken:
        """Since cuts don't matter, text that can release nothing may wait to be read with what follows it."""
        if (
            self._is_quiet is None
            or len(self._unread) > _BATCH
            or len(text) > _LONGEST_TOKEN
            or not self._is_quiet(text)
        ):
            return False
        self._unread.append(text)
        return Instead("")

    def _has_no_mark(self, text: str) -> bool:
        return not self.scan.lexicon.could_start(text)

    def _is_caught_up(self) -> bool:
        return self._between_marks and self.scan.cursor.exhausted

    def _file_recent(self) -> None:
        text = "".join(self._recent)
        self._recent.clear()
        self.scan.hear(text)
        self.scan.quoting.unread.append(text)

    def _read(self, *, first: bool) -> Reading[None]:
        scan, cursor = self.scan, self.scan.cursor
        if first and self._echo is not None:
            scan.may_be_echo = not (self._echo and (yield from read_echo(scan, self._echo)))
        elif first:
            yield from self.reasoning.read_first()
            yield from self._headers.read_first()
        while not scan.ended:
            place, mark = scan.lexicon.find(cursor.text, cursor.at, final=cursor.closed)
            if place > cursor.at:
                scan.keep(place - cursor.at)
            if mark:
                if not (yield from self._act_on(mark)):
                    scan.keep(len(mark.spelling))
            elif cursor.closed:
                return
            else:
                self._between_marks = True
                yield
                self._between_marks = False
        yield from read_past_the_end(scan)

    def _act_on(self, mark: Mark) -> Reading[bool]:
        """False means that the mark is text."""
        if mark.opens_calls and (yield from self.markup.read(mark)):
            return True
        if mark.opens_bare_calls and (yield from self.markup.read_bare(mark)):
            return True
        is_tag = mark.opens_reasoning or mark.closes_reasoning or mark.closes_answer
        if is_tag and (yield from self.reasoning.read(mark)):
            return True
        if (mark.opens_header or mark.closes_message) and (yield from self._headers.read(mark)):
            return True
        return (mark.ends_turn or mark.residue) and (yield from read_token(self.scan, mark))
