"""A position in text that is still arriving."""

import re
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache
from typing import TypeVar

from proxy.wire.json_scanner import JsonScanner

T = TypeVar("T")
Reading = Generator[None, None, T]

LOOKAHEAD = 1024  # no decision waits on more characters than this

_SPACE = re.compile(r"\s*")
_SCAN_SLICE = 4096


class Mismatch(Exception):
    """The text is not what the grammar describes."""


class Cut(Exception):
    """The text ended in the middle of the markup."""


class Cursor:
    """A place in text that is still arriving. Its readers yield until enough has come."""

    def __init__(self) -> None:
        self.text = ""
        self.at = 0
        self.closed = False
        self.is_quiet: Callable[[str], object] | None = None  # says of new text that it can't end the present wait
        self._mark = 0
        self._behind: list[str] = []

    @property
    def exhausted(self) -> bool:
        return self.at == len(self.text)

    def feed(self, text: str) -> None:
        if self.at > self._mark:
            self._behind.append(self.text[self._mark : self.at])
        self.text = self.text[self.at :] + text
        self.at = self._mark = 0

    def take(self, further: int = 0) -> str:
        """Move on by `further` characters, and return all that was read since the last take."""
        self.at += further
        taken = self.text[self._mark : self.at]
        self._mark = self.at
        if self._behind:
            taken = "".join(self._behind) + taken
            self._behind.clear()
        return taken

    def rewind(self) -> None:
        """Go back to the last take."""
        if self._behind:
            self.text = "".join(self._behind) + self.text[self._mark :]
            self._behind.clear()
            self._mark = 0
        self.at = self._mark

    def put_back(self, taken: str) -> None:
        """Rewind, and undo the takes that returned `taken`."""
        self.rewind()
        if len(taken) > self.at:
            self.text = taken + self.text[self.at :]
            self.at = len(taken)
        self.at = self._mark = self.at - len(taken)

    @property
    def read_length(self) -> int:
        """How much was read since the last take."""
        return sum(map(len, self._behind)) + self.at - self._mark

    def step_back(self, count: int) -> None:
        """Go back by `count` characters that were read since the last take."""
        if count > self.at - self._mark:
            length = self.read_length
            self.rewind()
            self.at += length
        self.at -= count

    def more(self, is_quiet: Callable[[str], object] | None = None) -> Reading[None]:
        if self.closed:
            self.at = len(self.text)
            raise Cut
        self.is_quiet = is_quiet
        yield
        self.is_quiet = None

    def peek(self, count: int = 1, offset: int = 0) -> Reading[str]:
        """Return `count` characters from `offset` on; fewer only at the end."""
        while len(self.text) < self.at + offset + count and not self.closed:
            yield
        return self.text[self.at + offset : self.at + offset + count]

    def peek_run(self, pattern: re.Pattern[str], offset: int = 0) -> Reading[str]:
        """Return the longest run that a pattern such as `[a-z]*` matches."""
        while True:
            start = self.at + offset
            run = pattern.match(self.text, start, start + LOOKAHEAD)
            assert run
            if run.end() < len(self.text) or len(run[0]) == LOOKAHEAD or self.closed:
                return run[0]
            yield

    def gap(self, offset: int = 0) -> Reading[int]:
        """Return the offset of the next character that is not white space."""
        return offset + len((yield from self.peek_run(_SPACE, offset)))

    def peek_any(self, options: Sequence[str], offset: int = 0) -> Reading[str | None]:
        """Return the first of `options` that stands at `offset`."""
        for option in options:
            while not self.text.startswith(option, self.at + offset):
                ahead = self.text[self.at + offset : self.at + offset + len(option)]
                if self.closed or not option.startswith(ahead):
                    break
                yield
            else:
                return option
        return None

    def skip_space(self) -> Reading[None]:
        gap = yield from self.gap()
        self.at += gap

    def accept(self, *options: str) -> Reading[str | None]:
        """Read one of `options` with the white space before it, or nothing."""
        if not options:
            return None
        gap = yield from self.gap()
        found = yield from self.peek_any(options, gap)
        if found is not None:
            self.at += gap + len(found)
        return found

    def expect(self, *options: str) -> Reading[str]:
        found = yield from self.accept(*options)
        if found is not None:
            return found
        gap = yield from self.gap()
        ahead = self.text[self.at + gap : self.at + gap + LOOKAHEAD]
        if self.closed and any(option.startswith(ahead) for option in options):
            yield from self.more()
        raise Mismatch

    def word(self, pattern: re.Pattern[str]) -> Reading[str]:
        """Read a run that is not empty and is known to have ended."""
        yield from self.skip_space()
        run = yield from self.peek_run(pattern)
        self.at += len(run)
        if self.exhausted and self.closed:
            raise Cut
        if not run or len(run) == LOOKAHEAD:
            raise Mismatch
        return run

    def until(self, marks: Sequence[str]) -> Reading[tuple[str, str]]:
        """Read through the first of `marks`. Return the text before it, and the mark."""
        pattern, overlap, cannot_end_a_mark = _search_for(tuple(marks))
        parts = []
        while not (found := pattern.search(self.text, self.at)):
            safe = max(self.at, len(self.text) - overlap)
            parts.append(self.text[self.at : safe])
            self.at = safe
            yield from self.more(cannot_end_a_mark)
        parts.append(self.text[self.at : found.start()])
        self.at = found.end()
        return "".join(parts), found[0]

    def json_value(self) -> Reading[str]:
        """Read an object, array or string, and return it with its escapes mended."""
        scanner = JsonScanner()
        parts = []
        while not scanner.closed:
            if self.exhausted:
                yield from self.more(scanner.passes)
            piece = self.text[self.at : self.at + _SCAN_SLICE]
            parts.append(scanner.feed(piece))
            self.at += len(piece) - len(scanner.rest)
            if scanner.broken:
                raise Mismatch
        return "".join(parts)


@lru_cache(maxsize=256)
def _search_for(marks: tuple[str, ...]) -> tuple[re.Pattern[str], int, Callable[[str], object]]:
    endings = [re.escape(mark[-2:]) + "|^" + re.escape(mark[-1]) for mark in marks]
    could_end = re.compile("|".join(endings)).search
    return re.compile("|".join(map(re.escape, marks))), max(map(len, marks)) - 1, lambda text: not could_end(text)
