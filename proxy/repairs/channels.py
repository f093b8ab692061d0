"""Sends what was read to content, to reasoning or to the calls, and holds it while that is in doubt.

Held: everything while the mode is undecided, a call drafted in reasoning until more text shows that it was only
a draft, and white space after a call.
"""

from collections.abc import Callable
from enum import Enum, auto
from itertools import takewhile
from typing import NamedTuple

from proxy.models.grammars.attempt import ParsedCall
from proxy.models.schema import IdStyle
from proxy.repairs.pieces import Piece, Reasoning, Text


class Mode(Enum):
    CONTENT = auto()
    REASONING = auto()
    UNDECIDED = auto()


class FoundCall(NamedTuple):
    raw: str
    call: ParsedCall | None  # None for the closing tags after a call
    ids: IdStyle


class Channels:
    def __init__(self, out: list[Piece], deliver: Callable[[ParsedCall, IdStyle], None], mode: Mode) -> None:
        self.mode = mode
        self.spoke = False  # there is content that is more than white space, or a call
        self._out = out
        self._deliver = deliver
        self._undecided: list[str | FoundCall] = []
        self._opener = ""
        self._drafts: list[str | FoundCall] = []
        self._space: list[str] | None = None
        self._skips_line_ends = False
        self._unclosed: list[str] | None = None  # reasoning that we moved, while no closer has come

    @property
    def holding(self) -> bool:
        return self.mode is Mode.UNDECIDED or bool(self._drafts) or self._space is not None

    @property
    def transparent(self) -> bool:
        """Text would come out as it went in, in the channel that it came in."""
        if self.holding or self._skips_line_ends or self._unclosed is not None:
            return False
        return self.spoke or self.mode is Mode.REASONING

    @property
    def moving(self) -> bool:
        """Text would come out as it went in, but as reasoning. Whoever sends it so must `note_moved`."""
        return (
            self._unclosed is not None and self.mode is Mode.REASONING and not (self.holding or self._skips_line_ends)
        )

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
            self.spoke |= not text.isspace()
        elif self.mode is Mode.REASONING:
            self._think(text)
        else:
            self._say(text)

    def call(self, found: FoundCall) -> None:
        if self.mode is Mode.REASONING:
            self._drafts.append(found)
            return
        self.spoke = True
        if self.mode is Mode.UNDECIDED:
            self._undecided.append(found)
        elif found.call:
            self.reject_drafts()
            self._space = []
            self._deliver(found.call, found.ids)

    def enter(self, mode: Mode) -> None:
        """Cross a tag. The line ends after it are layout, not text."""
        self.mode, self._skips_line_ends = mode, True
        self._unclosed = [] if mode is Mode.REASONING else None

    def skip_line_ends(self) -> None:
        self._skips_line_ends = True

    def doubt(self, opener: str = "") -> None:
        """Hold what follows until `decide`. If it was reasoning, it loses its `opener`."""
        self.mode, self._opener = Mode.UNDECIDED, opener

    def decide(self, mode: Mode) -> None:
        if self.mode is not Mode.UNDECIDED:
            return
        held, self._undecided, self.mode, self.spoke = self._undecided, [], mode, False
        if mode is Mode.REASONING:
            self.enter(mode)
            while self._opener and held and isinstance(first := held[0], str):
                held[0], self._opener = first[len(self._opener) :], self._opener[len(first) :]
                if not held[0]:
                    del held[0]
        for item in held:
            self.text(item) if isinstance(item, str) else self.call(item)

    def distrust_calls(self) -> None:
        """The limit fell in text that may be reasoning, so a call that follows prose may be only a draft."""
        if any(str(item).strip() for item in takewhile(lambda item: isinstance(item, str), self._undecided)):
            self._undecided = [item if isinstance(item, str) else item.raw for item in self._undecided]

    def reject_drafts(self) -> None:
        drafts, self._drafts = self._drafts, []
        for item in drafts:
            self._reason(item if isinstance(item, str) else item.raw)

    def close(self, *, natural: bool, has_calls: bool) -> None:
        """End the turn. `natural` means that the model chose to stop."""
        self.decide(Mode.CONTENT)
        if natural and self._drafts:
            for item in self._drafts:
                if isinstance(item, FoundCall) and item.call:
                    self._deliver(item.call, item.ids)
            self._drafts = []
        elif natural and self._unclosed and not (has_calls or self.spoke):
            self._out.append(Text("".join(self._unclosed)))  # an answer never ends up only in reasoning
        self.reject_drafts()

    def _think(self, text: str) -> None:
        if self._drafts and text.isspace():
            self._drafts.append(text)
        else:
            self.reject_drafts()
            self._reason(text)

    def _reason(self, text: str) -> None:
        self._out.append(Reasoning(text))
        self.note_moved(text)

    def _say(self, text: str) -> None:
        if text.isspace():
            if self._space is None and self._drafts:
                self._space = []
            if self._space is not None:
                self._space.append(text)
                return
        else:
            self.spoke = True
            self.reject_drafts()
            if self._space is not None:
                text, self._space = "".join(self._space) + text, None
        self._out.append(Text(text))
