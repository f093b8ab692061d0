"""Sends what was read to content, to reasoning or to the calls, and holds it while that is in doubt.

Held: everything while the mode is undecided, markup until what follows shows whether it is a call, and white space
after a call.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from itertools import groupby, takewhile
from typing import NamedTuple

from proxy.models.grammars.parse import ParsedCall
from proxy.models.schema import IdStyle
from proxy.repairs.pieces import Piece, Reasoning, Text
from proxy.repairs.text.evidence import Standing, goes_on_as_sentence

_MOST_PROSE_BETWEEN_CALLS = 300  # characters; a longer stretch shows that introduced markup was an example


class Mode(Enum):
    CONTENT = auto()
    REASONING = auto()
    UNDECIDED = auto()


class FoundCall(NamedTuple):
    raw: str
    call: ParsedCall | None  # None for the closing tags after a call
    ids: IdStyle
    standing: Standing
    end: int  # its place in the engine's text


class FailedCall(NamedTuple):
    """Markup that stands where a call does, and can't be one."""

    raw: str
    name: str | None = None  # as far as it could be read
    arguments: str | None = None  # if they could be read, and so it is the tool that is not there
    is_closer: bool = False  # only the tags that close the one before


Item = str | FoundCall | FailedCall


class Channels:
    """Where the readers put what they have read. `mode` says where text goes."""

    def __init__(self, out: list[Piece], deliver: Callable[[FoundCall], None], mode: Mode) -> None:
        self.mode = mode
        self.has_content = False  # there is content that is more than white space, or a call
        self.failed_calls: list[FailedCall] = []  # for as long as they are the last thing
        self._out = out
        self._deliver = deliver
        self._undecided: list[Item] = []
        self._opener = ""
        self._doubtful: list[str | FoundCall] = []
        self._standing = Standing.CALL  # of the most doubtful of those
        self._doubt_is_reasoning = False
        self._prose_since_call = 0
        self._space: list[str] | None = None
        self._skips_line_ends = False
        self._unclosed: list[str] | None = None  # reasoning that we moved, while no closer has come

    @property
    def is_reasoning(self) -> bool:
        return self.mode is Mode.REASONING

    @property
    def holding(self) -> bool:
        return self.mode is Mode.UNDECIDED or bool(self._doubtful) or self._space is not None

    @property
    def flowing(self) -> bool:
        """Text would come out as it went in, in the channel that `mode` names."""
        if self.holding or self._skips_line_ends or self.failed_calls:
            return False
        return self.has_content or self.mode is Mode.REASONING

    def note_moved(self, text: str) -> None:
        if self._unclosed is not None:
            self._unclosed.append(text)

    def text(self, text: str) -> None:
        if self._skips_line_ends:
            text = text.lstrip("\r\n")
            self._skips_line_ends = not text
        if not text:
            return
        if self.mode is Mode.UNDECIDED:
            self._undecided.append(text)
            if not text.isspace():
                self.has_content = True
        elif not (self._doubtful and self._holds_behind_call(text)):
            if self.mode is Mode.REASONING:
                self._reason(text)
            else:
                self._say(text)

    def call(self, found: FoundCall) -> None:
        self._skips_line_ends = False
        if self.mode is not Mode.REASONING:
            self.has_content = True
        if self.mode is Mode.UNDECIDED:
            self._undecided.append(found)
            return
        is_draft = self.mode is Mode.REASONING
        if found.call and self._doubtful and (self._doubt_is_reasoning != is_draft):
            self.reject_doubtful()
        elif found.call and self._doubtful and self._standing is Standing.UNLESS_IN_SENTENCE:
            self._accept_doubtful()
        standing = Standing.IF_LAST if is_draft else found.standing
        if found.call and not self._doubtful and standing is Standing.CALL:
            self._send(found)
        elif found.call or self._doubtful:
            self._standing = max(standing, self._standing) if self._doubtful else standing
            self._doubt_is_reasoning = is_draft
            self._prose_since_call = 0
            self._doubtful.append(found)
        else:
            self._deliver(found)  # closing tags, which are only counted

    def fail(self, failed: FailedCall) -> None:
        if self.mode is Mode.UNDECIDED:
            self.has_content = True
            self._undecided.append(failed)
        elif self.mode is Mode.REASONING or self._doubtful:
            self.text(failed.raw)
        else:
            self._say(failed.raw, failed)

    def enter(self, mode: Mode) -> None:
        """Cross a tag. The line ends after it are layout, not text."""
        if not self._doubt_is_reasoning:
            if self._prose_since_call == 0:
                self._accept_doubtful()
            else:
                self.reject_doubtful()
        self.mode = mode
        self._skips_line_ends = True
        self._unclosed = [] if mode is Mode.REASONING else None

    def skip_line_ends(self) -> None:
        self._skips_line_ends = True

    def undecide(self, opener: str = "") -> None:
        """Hold what follows until `decide`. If it was reasoning, it loses its `opener`."""
        self.mode = Mode.UNDECIDED
        self._opener = opener

    def decide(self, mode: Mode) -> None:
        if self.mode is not Mode.UNDECIDED:
            return
        held = _joined(self._undecided)
        self._undecided = []
        self.mode = mode
        self.has_content = False
        if mode is Mode.REASONING:
            self.enter(mode)
            if held and isinstance(held[0], str):
                held[0] = held[0].removeprefix(self._opener)
        for item in held:
            if isinstance(item, str):
                self.text(item)
            elif isinstance(item, FoundCall):
                self.call(item)
            else:
                self.fail(item)

    def distrust_calls(self) -> None:
        """The limit fell in text that may be reasoning, so a call that follows prose may be only a draft."""
        if _leading_text(self._undecided).strip():
            self._undecided = list(map(_raw, self._undecided))

    def settle_doubtful(self) -> None:
        """The engine has begun a call of its own, so the text before it has ended."""
        is_call = not (self._doubt_is_reasoning or self._prose_since_call or self._standing > Standing.INTRODUCED)
        if is_call:
            self._accept_doubtful()
        else:
            self.reject_doubtful()

    def reject_doubtful(self) -> None:
        if text := "".join(map(_raw, self._doubtful)):
            self._doubtful = []
            if self._doubt_is_reasoning:
                self._reason(text)
            else:
                self._say(text)

    def close(self, *, natural: bool, has_calls: bool) -> None:
        """End the turn. `natural` means that the model chose to stop."""
        self.decide(Mode.CONTENT)
        is_empty = not (has_calls or self.has_content)
        if self._doubtful:
            is_proven = natural or (self._standing <= Standing.INTRODUCED and not self._doubt_is_reasoning)
            if is_proven and not self._prose_since_call:
                self._accept_doubtful()
            else:
                self.reject_doubtful()
        elif natural and is_empty and self._unclosed:
            self._say("".join(self._unclosed))  # an answer never ends up only in reasoning

    def _holds_behind_call(self, text: str) -> bool:
        """Take text that leaves doubtful markup in doubt. Other text settles it."""
        words = text.lstrip()
        if self._standing is Standing.UNLESS_IN_SENTENCE:
            gap = _leading_text(reversed(self._doubtful))
            gap += text[: len(text) - len(words)]
            if words or "\n" in gap:
                if goes_on_as_sentence(gap, words[:1]):
                    self.reject_doubtful()
                else:
                    self._accept_doubtful()
                return False
        elif words or self._prose_since_call:
            self._prose_since_call += len(text if self._prose_since_call else words)
            if self._standing is not Standing.INTRODUCED or self._prose_since_call > _MOST_PROSE_BETWEEN_CALLS:
                self.reject_doubtful()
                return False
        self._doubtful.append(text)
        return True

    def _accept_doubtful(self) -> None:
        items = self._doubtful
        self._doubtful = []
        for item in items:
            if isinstance(item, FoundCall):
                self._send(item)
            elif not self._doubt_is_reasoning:
                self._say(item)

    def _send(self, found: FoundCall) -> None:
        self.failed_calls = []
        self._space = []
        self._deliver(found)

    def _reason(self, text: str) -> None:
        self._out.append(Reasoning(text))
        self.note_moved(text)

    def _say(self, text: str, failed: FailedCall | None = None) -> None:
        if text.isspace():
            if self._space is not None:
                self._space.append(text)
                return
        else:
            self.has_content = True
            if failed:
                self.failed_calls.append(failed)
            elif self.failed_calls:
                self.failed_calls = []
            if self._space is not None:
                text = "".join(self._space) + text
                self._space = None
        self._out.append(Text(text, is_failed_call=bool(self.failed_calls)))


def _raw(item: Item) -> str:
    return item if isinstance(item, str) else item.raw


def _leading_text(items: Iterable[Item]) -> str:
    return "".join(map(_raw, takewhile(_is_text, items)))


def _is_text(item: Item) -> bool:
    return isinstance(item, str)


def _joined(items: list[Item]) -> list[Item]:
    """Return them with each run of text as one item."""
    joined: list[Item] = []
    for is_text, run in groupby(items, _is_text):
        if is_text:
            joined.append("".join(map(_raw, run)))
        else:
            joined += run
    return joined
