"""Requested JSON that the model put into a code fence."""

import re

from proxy.models.grammars.cursor import Cut, Mismatch, Reading
from proxy.repairs.names import Repair
from proxy.repairs.text.evidence import is_last
from proxy.repairs.text.lexicon import FENCE
from proxy.repairs.text.state import TextState
from proxy.wire import codec

_LABEL = re.compile(r"(?i)(?:j(?:s(?:on?)?)?)?\s*")


def read_fenced_json(state: TextState) -> Reading[bool]:
    """Only if the fence is the whole answer, and holds nothing but JSON."""
    cursor = state.cursor
    if state.channels.has_content or state.channels.is_reasoning:
        return False
    start = state.offset
    opening = len(FENCE) + len((yield from cursor.peek_run(_LABEL, len(FENCE))))
    cursor.at += opening
    try:
        value = yield from cursor.json_value()
        closing = state.offset
        yield from cursor.expect(FENCE)
    except (Mismatch, Cut):
        value = ""
    if not (codec.is_json(value) and (yield from is_last(cursor, 0, state.lexicon.end_tokens))):
        cursor.rewind()
        return False
    cursor.take((yield from cursor.gap()))
    state.count(Repair.REQUESTED_JSON, start, start + opening)
    state.count(Repair.REQUESTED_JSON, closing, state.offset)
    state.channels.text(value)
    return True
