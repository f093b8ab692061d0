"""The one judgement of whether the model used a token or markup, or only wrote about it.

Deleting text or making a call needs evidence, and position is the evidence: a model ends its turn right after its
last sentence, and makes its calls at the start of a line or after a sentence, at the end of a turn. Each question is
asked with the cursor at the mark, and reads ahead no further than `LOOKAHEAD`.
"""

import re
import unicodedata
from enum import IntEnum

from proxy.models.grammars.cursor import LOOKAHEAD, Cursor, Reading
from proxy.repairs.text.lexicon import Lexicon, Mark
from proxy.repairs.text.position import SHOWN_MARKUP, Position

ROLES = ("assistant", "user", "system", "model", "tool", "developer", "ipython", "ai", "Assistant", "User", "System")

_OTHER_SPEAKERS = ("user", "system", "developer")
_BEFORE_A_VALUE = frozenset("=,:;/\\+&，、：；")
_EMPHASIS = frozenset("*_~|")
_TOKENS_AND_SPACE = re.compile(r"(?:<[^<>\s]*>?|\s)*")
_SPACES = re.compile(r"[^\S\r\n]*")
_MOST_TRAILING_TOKENS = 8


class Standing(IntEnum):
    """How far its place shows markup to be a call. The higher, the more must follow to prove it."""

    CALL = 0
    UNLESS_IN_SENTENCE = 1  # it is all on one line, so it may be a sentence's subject
    INTRODUCED = 2  # a colon leads to it, as to an example: the turn must end in a call
    IF_LAST = 3  # only further calls may follow, and the model must end the turn itself
    IF_LAST_AND_LONG = 4  # the same in the middle of a sentence, which markup of several lines is no part of
    TEXT = 5


def judge_markup(position: Position, *, shows_markup: bool) -> Standing:
    """An opener that never closes hides nothing: if it did close, the markup would not be last."""
    position.catch_up()
    if _is_only_shown(position):
        return Standing.TEXT
    if position.at_line_start:
        if position.indent >= 2:
            return Standing.TEXT if position.is_introduced else Standing.IF_LAST
    elif not (position.after_sentence or position.after_colon):
        return _standing_in_sentence(position)
    elif position.in_list_item:
        return Standing.IF_LAST if position.after_sentence else Standing.TEXT
    if position.is_enclosed or position.in_template or shows_markup:
        return Standing.IF_LAST
    return Standing.INTRODUCED if position.after_colon else Standing.CALL


def _is_only_shown(position: Position) -> bool:
    if position.on_shown_line or position.in_json_string:
        return True
    if position.last_words.endswith(SHOWN_MARKUP) or position.tail.endswith("\\"):
        return True
    opens_code_block = bool(position.fence) and position.fence_is_empty
    return opens_code_block or position.after_disclaimer


def _standing_in_sentence(position: Position) -> Standing:
    before = position.tail[-1]
    if position.is_enclosed or position.in_list_item:
        return Standing.TEXT
    if before in _EMPHASIS or _opens(before):
        return Standing.TEXT
    return Standing.IF_LAST_AND_LONG if before.isspace() or _is_unspaced(before) else Standing.IF_LAST


def goes_on_as_sentence(gap: str, following: str) -> bool:
    """Tell whether the text after a mark makes it part of a sentence. `following` is its first character."""
    if not following or "\n" in gap:
        return False
    if following.isalpha() and not _is_unspaced(following):
        return following.islower() and bool(gap)
    return _is_prose(following)


def is_used(cursor: Cursor, mark: Mark, position: Position, lexicon: Lexicon, *, has_leaked: bool) -> Reading[bool]:
    """Tell whether a special token is the real thing. `has_leaked` means that this answer has held one before."""
    position.catch_up()
    length = len(mark.spelling)
    before = position.tail[-1:]
    is_glued = bool(before) and not before.isspace()
    if (yield from is_quoted(cursor, length, position)):
        return False
    if not position.last_words:
        return not (yield from _opens_a_text_about_tokens(cursor, mark))
    is_shown = position.on_shown_line and not position.line.startswith("#")  # a turn may end in a heading
    if is_glued and position.after_sentence and not is_shown:
        return not (position.is_introduced and position.indent)
    if position.on_shown_line or position.in_template:
        return False
    gap, following = yield from _next_word(cursor, length)
    is_further_residue = is_glued and has_leaked and not mark.ends_turn
    wraps_a_word = mark.wraps_text and not gap and following.isalnum()
    if (is_further_residue or wraps_a_word) and not _opens(before):
        return True
    if is_glued and _is_glued_as_text(mark, position, gap, following):
        return False
    is_word = not is_glued and _is_spaced_as_word(position, gap, following)
    if is_word and (position.after_colon or not position.at_line_start):
        return False
    if is_word or position.is_introduced:
        # A list that a colon introduces may be the answer's last part; then the next turn's header tells.
        return mark.ends_turn and (yield from header_follows(cursor, length, lexicon))
    return True


def _is_glued_as_text(mark: Mark, position: Position, gap: str, following: str) -> bool:
    """It is a value, a subscript as in `array[MASK]`, an emphasized word, or a part of its sentence."""
    before = position.tail[-1]
    if before in _BEFORE_A_VALUE or _opens(before) or position.tail.endswith("\\n"):
        return True
    is_subscript = mark.spelling[0] == "[" and before.isascii() and before.isalnum()
    is_emphasized = before in _EMPHASIS and following == before
    return is_subscript or is_emphasized or goes_on_as_sentence(gap, following)


def _is_spaced_as_word(position: Position, gap: str, following: str) -> bool:
    if not position.after_sentence or goes_on_as_sentence(gap, following):
        return True
    # In a list, the full stop may be that of the item's number.
    return position.in_list_item and not position.last_words[-2:-1].isalpha()


def is_boundary(cursor: Cursor, length: int, position: Position) -> Reading[bool]:
    """Tell whether a tag really ends a stretch of reasoning or a message, which may stop in mid-sentence."""
    position.catch_up()
    if (yield from is_quoted(cursor, length, position, must_close=True)):
        return False
    before = position.tail[-1:]
    gap, following = yield from _next_word(cursor, length)
    if not following or "\n" in gap or position.at_line_start:
        return not (position.at_line_start and gap == " " and following.islower())
    if before.isspace():
        is_between_sentences = position.after_sentence and not following.islower()
        return is_between_sentences or not (gap or _is_prose(following))
    if _opens(before) or before in _EMPHASIS or before in "=/":
        return not _is_prose(following) and following != before
    return not (_is_unspaced(before) and _is_prose(following))


def is_quoted(cursor: Cursor, length: int, position: Position, *, must_close: bool = False) -> Reading[bool]:
    """It stands in code, a quotation or a JSON string. A stray backtick or quote mark, never closed, quotes nothing."""
    if position.in_json_string:
        return True
    if position.fence:
        fence = re.escape(position.fence)
        return not must_close or (yield from _comes_first(cursor, length, rf"{fence}[`~]*[ \t\r]*\n", rf"{fence}\w"))
    if not position.closer:
        return False
    if (position.outlasts_paragraph and not must_close) or position.tail[-1:] == position.closer == "`":
        return True
    is_short = position.closer in "'’" or (must_close and len(position.closer) == 1)
    farthest = r"\n" if is_short else r"\n[ \t\r]*\n"
    return (yield from _comes_first(cursor, length, _pattern_of(position.closer), farthest))


def _pattern_of(closer: str) -> str:
    if closer in "'’":
        return r"(?<!\w)['’]|['’]\W"  # an apostrophe closes nothing
    return re.escape(closer) if closer.isascii() else "[”“»«」』]"


def is_last(cursor: Cursor, length: int, end_tokens: tuple[str, ...]) -> Reading[bool]:
    """Only white space and further end tokens follow."""
    offset = length
    for _ in range(_MOST_TRAILING_TOKENS):
        offset = yield from cursor.gap(offset)
        if not (yield from cursor.peek(1, offset)):
            return True
        token = yield from cursor.peek_any(end_tokens, offset)
        if token is None:
            break
        offset += len(token)
    return False


def header_follows(cursor: Cursor, length: int, lexicon: Lexicon) -> Reading[bool]:
    """The next turn begins: with a special token, or with a role on a line of its own where the engine hides that."""
    offset = yield from cursor.gap(length)
    if (yield from cursor.peek_any(lexicon.other_tokens, offset)):
        return True
    role = yield from cursor.peek_any(ROLES, offset)
    return role is not None and (yield from cursor.peek(1, offset + len(role))) in ("\n", "")


def _opens_a_text_about_tokens(cursor: Cursor, mark: Mark) -> Reading[bool]:
    """It is a sentence's subject, or begins a template or a transcript in which another party speaks."""
    length = len(mark.spelling)
    gap, following = yield from _next_word(cursor, length)
    if gap == " " and following.islower():
        return True
    if mark.role_follows and (yield from cursor.peek_any(_OTHER_SPEAKERS, length)):
        return True
    tokens = yield from cursor.peek_run(_TOKENS_AND_SPACE, length)
    return (yield from cursor.peek_any(("{{", "{%"), length + len(tokens))) is not None


def _next_word(cursor: Cursor, length: int) -> Reading[tuple[str, str]]:
    """Return the white space after the mark, and the character after that if it is on the same line."""
    gap = yield from cursor.peek_run(_SPACES, length)
    following = yield from cursor.peek(1, length + len(gap))
    return (gap + following, "") if following in "\r\n" else (gap, following)


def _comes_first(cursor: Cursor, offset: int, wanted: str, other: str) -> Reading[bool]:
    """When neither comes within reach, say yes: keeping text is the safe mistake."""
    pattern = re.compile(f"({wanted})|{other}")
    while True:
        start = cursor.at + offset
        if found := pattern.search(cursor.text, start, start + LOOKAHEAD):
            return found[1] is not None
        if len(cursor.text) - start >= LOOKAHEAD:
            return True
        if cursor.closed:
            return re.search(wanted, cursor.text[start:] + "\n") is not None
        yield


def _opens(character: str) -> bool:
    return unicodedata.category(character) in ("Ps", "Pi") if character else False


def _is_prose(character: str) -> bool:
    """It is punctuation that follows a word, or a letter of a script that puts no spaces between words."""
    is_punctuation = unicodedata.category(character) in ("Po", "Pe", "Pf", "Pd") and character not in '#*"@\\'
    return is_punctuation or _is_unspaced(character)


def _is_unspaced(character: str) -> bool:
    if not character.isalpha():
        return False
    is_thai_to_myanmar = "\u0e00" <= character <= "\u109f"
    is_khmer = "\u1780" <= character <= "\u17ff"
    return is_thai_to_myanmar or is_khmer or unicodedata.east_asian_width(character) == "W"
