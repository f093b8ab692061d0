"""Answers made of messages with headers: each message is reasoning, content or a call."""

from proxy.models.grammars.cursor import Cursor, Cut, Mismatch, Reading
from proxy.models.grammars.messages import Header, read_header
from proxy.models.schema import Format
from proxy.repairs.names import Repair
from proxy.repairs.text.channels import Mode
from proxy.repairs.text.evidence import Standing, is_boundary, is_used
from proxy.repairs.text.lexicon import Mark
from proxy.repairs.text.markup import MarkupReader
from proxy.repairs.text.position import SHOWN_MARKUP
from proxy.repairs.text.state import TextState


def peek_header(cursor: Cursor, row: Format) -> Reading[Header | None]:
    try:
        return (yield from read_header(cursor, row))
    except (Mismatch, Cut):
        cursor.rewind()
        return None


class HeaderReader:
    """Reads each header, and sends the message behind it to its channel."""

    def __init__(self, state: TextState, markup: MarkupReader) -> None:
        self._state = state
        self._markup = markup
        self._format = state.profile.dialect.message_format
        self._in_message = False  # a header has begun it, so its end needs no further evidence
        self._last_end: int | None = None  # of a message

    def read_first(self) -> Reading[None]:
        """The prompt holds the start of the first header, so the answer may begin with a recipient."""
        state = self._state
        row = self._format
        if row and not state.request.raw:
            names = state.request.callable if "call" in row.header_ends.values() else ()
            gap = yield from state.cursor.gap()
            if (yield from state.cursor.peek_any((*row.first_opener, *row.opener, *names), gap)):
                yield from self._read_message(row, Standing.CALL)

    def read(self, mark: Mark) -> Reading[bool]:
        state = self._state
        length = len(mark.spelling)
        state.position.catch_up()
        is_introduced = state.position.after_colon and state.position.at_line_start
        if mark.opens_header and state.offset == self._last_end:
            is_real = True
        elif mark.opens_header and self._in_message and is_introduced:
            is_header = (yield from peek_header(state.cursor, mark.opens_header)) is not None
            if is_header:  # of an example, since the message that introduces it has not ended
                state.keep(0)
                state.position.unread.append(SHOWN_MARKUP)
            return is_header
        elif self._in_message or state.channels.mode is not Mode.CONTENT:
            is_real = yield from is_boundary(state.cursor, length, state.position)
        elif state.keeps_tokens:
            is_real = False
        else:
            is_real = yield from is_used(state.cursor, mark, state.position, state.lexicon, has_leaked=state.has_leaked)
        if mark.opens_header:
            standing = Standing.CALL if is_real and self._in_message else self._markup.standing()
            may_call = is_real or standing is not Standing.TEXT
            return may_call and (yield from self._read_message(mark.opens_header, standing, is_real=is_real))
        if not is_real or self._format is not mark.closes_message or not state.context.allows(Repair.REASONING):
            return False
        state.drop(length, Repair.MARKERS)
        state.position.note_leak()
        self._last_end = state.offset
        if state.channels.is_reasoning:
            state.enter(Mode.CONTENT)
        return True

    def _read_message(self, row: Format, standing: Standing, *, is_real: bool = True) -> Reading[bool]:
        state = self._state
        is_expected = self._format is row or not state.channels.has_content
        header = yield from peek_header(state.cursor, row)
        if header is None or (header.channel and not is_real):
            state.cursor.rewind()
            return False
        if header.channel is None:
            if state.channels.is_reasoning:
                state.enter(Mode.CONTENT)
            if (yield from self._markup.read_message_body(row, header.recipient or "", standing)):
                self._format = row
                self._in_message = self._in_message or standing is Standing.CALL
        elif is_expected and state.context.allows(Repair.REASONING):
            state.drop(0, Repair.REASONING)
            self._format = row
            self._in_message = True
            state.channels.decide(Mode.CONTENT)
            state.enter(Mode.REASONING if header.channel == "reasoning" else Mode.CONTENT)
        else:
            state.keep(0)
        return True
