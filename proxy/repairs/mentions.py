"""Tells a token that the model used from one that it only wrote about.

Each question is asked with the cursor at the token, and reads ahead no further than `LOOKAHEAD`.
"""

import re
import unicodedata

from proxy.models.grammars.cursor import LOOKAHEAD, Cursor, Reading
from proxy.repairs.quoting import QUOTES, Place, Quoting

_WRAPPERS = QUOTES | dict(zip("([{（【《*_~|", ")]}）】》*_~|", strict=True))
_PUNCTUATION = tuple(".,;:!?)]}…。，、；：！？）")
_JOINERS = tuple("'’-–—/")  # as in `<eos>'s` and `<eos>-ended`
_SENTENCE_ENDS = tuple(".!?。！？")
_MOST_TRAILING_TOKENS = 8
_BLANK_LINE = r"\n[ \t\r]*\n"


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


def is_quoted(cursor: Cursor, length: int, quoting: Quoting, *, fences_may_dangle: bool = False) -> Reading[bool]:
    """It stands in code, quotation marks or a JSON string. A stray backtick or quote, never closed, quotes nothing."""
    place = quoting.place()
    closer = re.escape(quoting.closer)
    if place is Place.FENCE and fences_may_dangle:
        return (yield from _comes_first(cursor, length, rf"{closer}[`~]*[ \t\r]*\n", rf"{closer}\w"))
    if place is Place.SPAN or place is Place.QUOTE:
        if quoting.before.rstrip().endswith(("`", *QUOTES)):
            return True
        if quoting.closer in "'’":
            closer = rf"(?<!\w){closer}|{closer}\W"
        return (yield from _comes_first(cursor, length, closer, _BLANK_LINE if place is Place.SPAN else r"\n"))
    return place is Place.FENCE or place is Place.DATA


def is_example(cursor: Cursor, length: int, quoting: Quoting) -> Reading[bool]:
    """The markup is only shown: as an example, or in a quotation that closes after it in this paragraph."""
    if quoting.place() is Place.EXAMPLE:
        return True
    if not (closer := quoting.paragraph_closer):
        return False
    # The call's own quotes must not count.
    after_markup, after_words = rf"[>\]}}\n]{closer}(?:[^,}}\]]|, \w)", rf"[\w.,!?]{closer}[\s.;]"
    return (yield from _comes_first(cursor, length, f"{after_markup}|{after_words}", _BLANK_LINE))


def is_mentioned(cursor: Cursor, length: int, quoting: Quoting, *, may_end_a_sentence: bool = False) -> Reading[bool]:
    """It stands as a word among words. Call `is_quoted` first."""
    before = quoting.before[-1:]
    is_subscript = cursor.text[cursor.at] == "[" and before.isascii() and (before.isalnum() or before == "_")
    before = " " if is_subscript or before == "=" else before  # as in `ids[EOS] + 1` and `end=<eos>;`
    if not (before == " " or before in _WRAPPERS or _is_cjk(before)):
        return False
    after = yield from cursor.peek(1, length)
    if before != " ":
        if _is_cjk(before):
            return _is_cjk(after) or after in _PUNCTUATION
        return after == _WRAPPERS[before] or (before in "([{（" and after in _PUNCTUATION)
    if may_end_a_sentence and quoting.before.startswith(_SENTENCE_ENDS):
        return False
    if after == " ":
        return bool((yield from cursor.peek(1, length + 1)).strip()) or quoting.after_bullet
    if after in _JOINERS:
        return bool((yield from cursor.peek(1, length + 1)).strip())
    return after in _PUNCTUATION or _is_cjk(after) or quoting.after_bullet


def is_structure(cursor: Cursor, length: int, quoting: Quoting, *, in_answer: bool) -> Reading[bool]:
    """It really ends or begins a stretch of text. Reasoning may leave a fence open, or end with `. </think> So`."""
    if (yield from is_quoted(cursor, length, quoting, fences_may_dangle=not in_answer)):
        return False
    return not (yield from is_mentioned(cursor, length, quoting, may_end_a_sentence=True))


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


def _is_cjk(character: str) -> bool:
    return character.isalpha() and unicodedata.east_asian_width(character) == "W"
