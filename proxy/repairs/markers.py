"""Special tokens: residue is dropped, and an end token ends the turn."""

from proxy.models.grammars.cursor import Reading
from proxy.repairs.channels import Mode
from proxy.repairs.headers import peek_header
from proxy.repairs.ledger import Repair
from proxy.repairs.lexicon import Mark
from proxy.repairs.mentions import is_last, is_mentioned, is_quoted
from proxy.repairs.scan import Scan

_ROLES = ("assistant", "user", "system", "model", "tool", "developer", "ipython", "ai", "Assistant", "User", "System")


def read_token(scan: Scan, mark: Mark) -> Reading[bool]:
    length = len(mark.spelling)
    if mark.only_last or not (yield from _is_used(scan, mark)):
        if not (mark.ends_turn and (yield from is_last(scan.cursor, length, scan.lexicon.end_tokens))):
            return False
        return not _closes_strike_through(scan, mark) and scan.drop(
            (yield from scan.cursor.gap(length)), Repair.MARKERS
        )
    if mark.ends_turn and scan.channels.spoke and not scan.ask.ignore_eos and Repair.END_OF_TURN not in scan.ledger.off:
        yield from _end_turn(scan, mark)
        return True
    if mark.role_follows:
        length += yield from _role_length(scan, length)
    if not scan.drop(length, Repair.MARKERS):
        return False
    if not (scan.channels.spoke or scan.ask.raw):
        scan.channels.skip_line_ends()
    return True


def read_past_the_end(scan: Scan) -> Reading[None]:
    """Read on, so that usage still arrives, until the engine goes on talking."""
    cursor = scan.cursor
    while not (cursor.closed and cursor.exhausted):
        cursor.take((yield from cursor.gap()))
        if token := (yield from cursor.peek_any(scan.lexicon.end_tokens)):
            cursor.take(len(token))
        elif (yield from cursor.peek()).strip():
            scan.runs_on = scan.ledger.note(Repair.END_OF_TURN)
            return


def read_echo(scan: Scan, prompt: str) -> Reading[bool]:
    """Pass on the prompt as it is, and tell whether it was there."""
    cursor, matched = scan.cursor, 0
    while matched < len(prompt):
        yield from cursor.peek()
        piece = cursor.text[cursor.at : cursor.at + len(prompt) - matched]
        if not piece or not prompt.startswith(piece, matched):
            cursor.rewind()
            return False
        cursor.at += len(piece)
        matched += len(piece)
    scan.keep(0)
    return True


def _is_used(scan: Scan, mark: Mark) -> Reading[bool]:
    if scan.channels.mode is Mode.REASONING or scan.may_be_echo:
        return False
    if mark.only_at_edges:
        return not scan.channels.spoke
    quoting = scan.quoting
    where = scan.cursor, len(mark.spelling), quoting
    if (yield from is_quoted(*where)):
        return False
    continues_a_list = quoting.line_has_mention and quoting.before.endswith((" ", "/"))
    if continues_a_list or (yield from is_mentioned(*where)):
        quoting.line_has_mention = True
        return False
    return not scan.ask.mentions(mark.spelling)


def _closes_strike_through(scan: Scan, mark: Mark) -> bool:
    text = "".join(scan.heard).lstrip() if mark.spelling == "</s>" else ""
    return bool(text) and text.count("<s>", 1) >= text.count("</s>")


def _role_length(scan: Scan, offset: int) -> Reading[int]:
    role = yield from scan.cursor.peek_any(_ROLES, offset)
    if role is None:
        return 0
    after = yield from scan.cursor.peek(1, offset + len(role))
    return len(role) + (after == "\n") if after in ("\n", "\r", "<", "") else 0


def _end_turn(scan: Scan, mark: Mark) -> Reading[None]:
    scan.ledger.note(Repair.MARKERS if Repair.MARKERS not in scan.ledger.off else Repair.END_OF_TURN)
    scan.cursor.take(len(mark.spelling))
    if mark.closes_call:
        header = yield from peek_header(scan.cursor, mark.closes_call)
        scan.cursor.rewind()
        if header and header.channel is None:
            return
    scan.channels.decide(Mode.CONTENT)
    scan.ended = True
