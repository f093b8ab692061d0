"""Gives each mark in the text to the reader that owns it."""

from proxy.models.grammars.cursor import Reading
from proxy.repairs.text.headers import HeaderReader
from proxy.repairs.text.lexicon import Mark
from proxy.repairs.text.markers import read_token
from proxy.repairs.text.markup import MarkupReader
from proxy.repairs.text.reasoning import ReasoningReader
from proxy.repairs.text.requested_json import read_fenced_json
from proxy.repairs.text.state import TextState


class MarkReaders:
    def __init__(self, state: TextState) -> None:
        self.markup = MarkupReader(state)
        self.reasoning = ReasoningReader(state)
        self._headers = HeaderReader(state, self.markup)
        self._state = state

    def read_first(self) -> Reading[None]:
        """Read what goes on from a mark that the prompt holds."""
        yield from self.reasoning.read_first()
        yield from self._headers.read_first()
        yield from self.markup.read_first()

    def read(self, mark: Mark) -> Reading[bool]:
        """False means that the mark is text."""
        if mark.opens_calls and (yield from self.markup.read(mark)):
            return True
        if mark.opens_bare_calls and (yield from self.markup.read_bare(mark)):
            return True
        if mark.opens_fence:
            return (yield from read_fenced_json(self._state))
        is_tag = mark.opens_reasoning or mark.closes_reasoning or mark.closes_answer
        if is_tag and (yield from self.reasoning.read(mark)):
            return True
        if (mark.opens_header or mark.closes_message) and (yield from self._headers.read(mark)):
            return True
        return (mark.ends_turn or mark.residue) and (yield from read_token(self._state, mark))
