"""Special tokens: residue is dropped, and an end token ends the turn."""

from proxy.models.grammars.cursor import Reading
from proxy.repairs.names import Repair
from proxy.repairs.text.channels import Mode
from proxy.repairs.text.evidence import ROLES, header_follows, is_last, is_used
from proxy.repairs.text.headers import peek_header
from proxy.repairs.text.lexicon import Mark
from proxy.repairs.text.state import TextState


def read_token(state: TextState, mark: Mark) -> Reading[bool]:
    length = len(mark.spelling)
    context = state.context
    if mark.only_last or not (yield from _is_real(state, mark)):
        is_residue = mark.ends_turn and context.allows(Repair.MARKERS) and not _closes_strike_through(state, mark)
        if is_residue and (yield from is_last(state.cursor, length, state.lexicon.end_tokens)):
            state.drop((yield from state.cursor.gap(length)), Repair.MARKERS)
            return True
        is_data = mark.only_at_edges or state.position.in_json_string or state.channels.is_reasoning
        if not is_data:
            state.keeps_tokens = True
        return False
    may_cut = context.allows(Repair.END_OF_TURN) and not state.request.ignore_eos
    if mark.ends_turn and state.channels.has_content and may_cut:
        yield from _end_turn(state, mark)
        return True
    if not context.allows(Repair.MARKERS):
        return False
    if mark.role_follows:
        length += yield from _role_length(state, length)
    state.drop(length, Repair.MARKERS)
    state.has_leaked = True
    if not mark.wraps_text:
        state.position.note_leak()
    if not (state.channels.has_content or state.request.raw):
        state.channels.skip_line_ends()
    return True


def read_past_the_end(state: TextState) -> Reading[None]:
    """Read on, so that usage still arrives, until the engine goes on talking."""
    cursor = state.cursor
    while not (cursor.closed and cursor.exhausted):
        cursor.take((yield from cursor.gap()))
        if token := (yield from cursor.peek_any(state.lexicon.end_tokens)):
            cursor.take(len(token))
        elif (yield from cursor.peek()).strip():
            state.runs_on = True
            state.count(Repair.END_OF_TURN, state.ended_at or 0, 1 << 62)
            return


def read_echo(state: TextState, prompt: str) -> Reading[bool]:
    """Pass on the prompt as it is, and tell whether it was there."""
    cursor = state.cursor
    matched = 0
    while matched < len(prompt):
        yield from cursor.peek()
        piece = cursor.text[cursor.at : cursor.at + len(prompt) - matched]
        if not piece or not prompt.startswith(piece, matched):
            cursor.rewind()
            return False
        cursor.at += len(piece)
        matched += len(piece)
    state.channels.text(cursor.take())
    return True


def _is_real(state: TextState, mark: Mark) -> Reading[bool]:
    if state.channels.is_reasoning or state.keeps_tokens:
        return False
    if mark.only_at_edges and state.channels.has_content:
        return False
    cursor = state.cursor
    length = len(mark.spelling)
    if not (yield from is_used(cursor, mark, state.position, state.lexicon, has_leaked=state.has_leaked)):
        return False
    if mark.stops_engine and state.channels.has_content:
        # The engine would have stopped here, so the model spelled it out.
        is_end = yield from is_last(cursor, length, state.lexicon.end_tokens)
        if not (is_end or (yield from header_follows(cursor, length, state.lexicon))):
            return False
    return not state.request.mentions(mark.spelling)


def _closes_strike_through(state: TextState, mark: Mark) -> bool:
    """It looks only at the last text, since a whole answer for each token would be quadratic."""
    if mark.spelling != "</s>":
        return False
    state.position.catch_up()
    return "<s>" in state.position.line[1:] and "</s>" not in state.position.line.rpartition("<s>")[2]


def _role_length(state: TextState, offset: int) -> Reading[int]:
    role = yield from state.cursor.peek_any(ROLES, offset)
    if role is None:
        return 0
    after = yield from state.cursor.peek(1, offset + len(role))
    if after == "\n":
        return len(role) + 1
    return len(role) if after in ("\r", "<", "") else 0


def _end_turn(state: TextState, mark: Mark) -> Reading[None]:
    cursor = state.cursor
    length = len(mark.spelling)
    if state.context.allows(Repair.MARKERS):
        state.drop(length, Repair.MARKERS)
    else:
        state.keep(length)
    if mark.closes_call:
        header = yield from peek_header(cursor, mark.closes_call)
        cursor.rewind()
        if header and header.channel is None:
            return
    state.channels.decide(Mode.CONTENT)
    state.ended_at = state.offset
