"""The strings that mean something in a model's text, and a search that also finds their beginnings."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from proxy.models.grammars.section import suffix_stem
from proxy.models.schema import Format, Thinking
from proxy.repairs.names import Repair
from proxy.repairs.profile import Dialect

Purpose = Literal["chat", "json", "raw", "reasoning"]

FENCE = "```"

_FIRST_CHARACTER = re.compile(r"\S").search


@dataclass(slots=True)
class Mark:
    """A string that may mean something, and all that it may mean."""

    spelling: str
    ends_turn: bool = False
    stops_engine: bool = False
    residue: bool = False
    role_follows: bool = False
    wraps_text: bool = False
    only_last: bool = False
    only_at_edges: bool = False
    opens_reasoning: Thinking | None = None
    closes_reasoning: bool = False
    closes_answer: bool = False
    opens_calls: list[Format] = field(default_factory=list)
    opens_bare_calls: list[Format] = field(default_factory=list)
    opens_fence: bool = False
    opens_header: Format | None = None
    closes_message: Format | None = None
    closes_call: Format | None = None


class Lexicon:
    """`opening_marks` count only as an answer's first word. They are too common to look for elsewhere."""

    def __init__(self, marks: Iterable[Mark], opening_marks: Iterable[Mark] = ()) -> None:
        self.marks = {mark.spelling: mark for mark in marks}
        self.end_tokens = tuple(mark.spelling for mark in self.marks.values() if mark.ends_turn)
        self.other_tokens = tuple(mark.spelling for mark in self.marks.values() if mark.residue)[:256]
        self.reasoning_closers = tuple(mark.spelling for mark in self.marks.values() if mark.closes_reasoning)
        self._opening_marks = {mark.spelling[0]: mark for mark in opening_marks}
        self._sorted = sorted(self.marks)
        self._longest = max(map(len, self.marks), default=0)
        self._lengths: dict[str, list[int]] = defaultdict(list)
        seconds: dict[str, set[str]] = defaultdict(set)
        for spelling in sorted(self.marks, key=len, reverse=True):
            seconds[spelling[0]].add(spelling[1:2])
            if len(spelling) not in self._lengths[spelling[0]]:
                self._lengths[spelling[0]].append(len(spelling))
        # One set of characters first lets the regex engine skip ahead. Half a character also needs a close read.
        firsts = f"[{re.escape(''.join(seconds))}\ud800-\udfff]"
        checks = [
            f"(?<={re.escape(first)})" + ("" if "" in after else rf"(?=[{re.escape(''.join(sorted(after)))}]|\Z)")
            for first, after in seconds.items()
        ]
        checks.append("(?<=[\ud800-\udfff])")
        self.could_start = re.compile(f"{firsts}(?:{'|'.join(checks)})").search

    def find(self, text: str, at: int, *, final: bool) -> tuple[int, Mark | None]:
        """Return the next mark and its place; with no mark, the place from which the text may yet become one."""
        while start := self.could_start(text, at):
            at = start.start()
            if not final and len(text) - at < self._longest and self._begins_a_mark(text[at:]):
                return at, None
            for length in self._lengths.get(text[at], ()):
                if mark := self.marks.get(text[at : at + length]):
                    return at, mark
            at += 1
        return len(text), None

    def find_at_opening(self, text: str, at: int, *, final: bool) -> tuple[int, Mark | None]:
        found = self.find(text, at, final=final)
        first = _FIRST_CHARACTER(text, at) if self._opening_marks else None
        if first is None or first.start() >= found[0]:
            return found
        mark = self._opening_marks.get(first[0])
        if mark is None:
            return found
        ahead = text[first.start() : first.start() + len(mark.spelling)]
        if ahead == mark.spelling:
            return first.start(), mark
        if mark.spelling.startswith(ahead) and not final:
            return first.start(), None
        return found

    def opens_plainly(self, text: str) -> bool:
        """Tell whether the first text of an answer holds words, and nothing that is or may become a mark."""
        first = text.lstrip()[:1]
        return bool(first) and first not in self._opening_marks and not self.could_start(text)

    def with_reasoning_closers(self, closers: tuple[str, ...]) -> "Lexicon":
        marks = [*self.marks.values(), *(Mark(closer, closes_reasoning=True) for closer in closers)]
        return Lexicon(marks, self._opening_marks.values())

    def _begins_a_mark(self, tail: str) -> bool:
        after = bisect_right(self._sorted, tail)
        return after < len(self._sorted) and self._sorted[after].startswith(tail)


class _Marks(dict[str, Mark]):
    def __missing__(self, spelling: str) -> Mark:
        return self.setdefault(spelling, Mark(spelling))


@lru_cache(maxsize=256)
def lexicon_for(dialect: Dialect, purpose: Purpose, has_tools: bool, off: frozenset[Repair]) -> Lexicon:
    marks = _Marks()
    opening = _Marks()
    is_answer = purpose in ("chat", "json")
    reads_reasoning = is_answer and Repair.REASONING not in off
    reads_calls = purpose != "raw" and has_tools and Repair.TOOL_MARKUP not in off
    if purpose != "reasoning":
        _add_tokens(marks, dialect, off, keep_structure=not reads_reasoning)
    if reads_reasoning:
        _add_thinking(marks, dialect)
    for row in (*dialect.formats, *dialect.other_formats):
        is_own = row in dialect.formats
        if row.grammar == "messages":
            if is_answer and (reads_reasoning or reads_calls):
                _add_messages(marks, row)
        elif purpose != "raw":
            _add_calls(marks, row, is_own=is_own, reads_calls=reads_calls)
        may_be_bare = row.bare and (is_own or not any(row.openers()))
        if purpose == "chat" and reads_calls and may_be_bare:
            _add_bare_calls(marks if row.bare == "line" else opening, row)
    for spelling in marks.keys() & opening.keys():
        marks[spelling].opens_bare_calls += opening.pop(spelling).opens_bare_calls
    if purpose == "json" and Repair.REQUESTED_JSON not in off:
        opening[FENCE].opens_fence = True
    return Lexicon(marks.values(), opening.values())


def _add_tokens(marks: _Marks, dialect: Dialect, off: frozenset[Repair], *, keep_structure: bool) -> None:
    # Where we leave the markup to the client, it needs all of it.
    structure = {literal for row in dialect.formats for literal in row.literals()} if keep_structure else set()
    if Repair.MARKERS not in off:
        for spelling in sorted({*dialect.strip, *dialect.header} - structure, key=lambda it: it not in dialect.header):
            marks[spelling].residue = True
            marks[spelling].role_follows = spelling in dialect.header
            marks[spelling].wraps_text = spelling in dialect.wrappers
    if not {Repair.MARKERS, Repair.END_OF_TURN} <= off:
        for spelling in (*dialect.likely_stop, *dialect.stop):
            if spelling in dialect.stop or spelling not in marks or marks[spelling].ends_turn:
                marks[spelling].ends_turn = True
                marks[spelling].only_last = spelling not in dialect.stop
                marks[spelling].stops_engine = spelling in dialect.engine_stop
    for spelling in marks.keys() & dialect.at_edges:
        marks[spelling].only_at_edges = True


def _add_thinking(marks: _Marks, dialect: Dialect) -> None:
    for thinking in filter(None, (dialect.thinking, *dialect.other_thinking)):
        if thinking.wordy:
            continue  # its closer is looked for only after its opener, so that ordinary words are not held
        for spelling in thinking.open:
            marks[spelling].opens_reasoning = marks[spelling].opens_reasoning or thinking
        for spelling in thinking.close:
            marks[spelling].closes_reasoning = True
        if thinking.answer:
            marks[thinking.answer[1]].closes_answer = True


def _add_messages(marks: _Marks, row: Format) -> None:
    self_describing = [end for end, kind in row.header_ends.items() if kind != "by_header"]
    for spelling in (*row.opener, *self_describing):
        marks[spelling].opens_header = marks[spelling].opens_header or row
    for spelling in row.closer:
        marks[spelling].closes_message = marks[spelling].closes_message or row
    for spelling in row.call.close:
        marks[spelling].closes_call = row


def _add_calls(marks: _Marks, row: Format, *, is_own: bool, reads_calls: bool) -> None:
    stems = map(suffix_stem, row.opener) if row.suffixed else ()
    for spelling in (*row.openers(), *row.openers_without_bracket(), *stems):
        # Without tools, markup is read only so that its opener is not taken for residue.
        if reads_calls or (is_own and spelling in marks):
            marks[spelling].opens_calls.append(row)


def _add_bare_calls(marks: _Marks, row: Format) -> None:
    if row.grammar == "json":
        marks["{"].opens_bare_calls.append(row)
    if row.grammar == "json" or row.bracketed:
        marks["["].opens_bare_calls.append(row)
