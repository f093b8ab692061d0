"""Values in Python's syntax, in Gemma's, or in JSON with slips that have one reading. Nothing is evaluated."""

import re
import unicodedata
from typing import NamedTuple

from proxy.models.grammars.cursor import Cursor, Cut, Mismatch, Reading
from proxy.models.grammars.parse import MAX_NESTING, json_object
from proxy.wire import codec
from proxy.wire.utf8 import CharacterJoiner

KEY = re.compile(r"[\w.\-$@/]*")

_BRACKETS = {"[": "]", "(": ")", "{": "}"}
_QUOTES = ('"""', "'''", '"', "'")
_CONSTANTS = {"True": "true", "False": "false", "None": "null", "true": "true", "false": "false", "null": "null"}
_BARE = re.compile(r"[\w.+\-]*")
_NUMBER = re.compile(r"(?:\+|(-))?(?=\.?\d)0*(\d*)(?:\.(\d*))?([eE][+-]?\d+)?", re.ASCII)
_ESCAPE = re.compile(
    r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U(00[01][0-9a-fA-F]{5})|([0-7]{1,3})|N\{(.+?)\}|(.))", re.S
)
_SIMPLE_ESCAPES = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}
_DRIVE_PATH = re.compile(r"[A-Za-z]:\\")


class Syntax(NamedTuple):
    delimiter: str = ""  # Gemma's, around strings; with it, keys and words may be bare
    is_json: bool = False  # which has other escapes, and no sets or tuples


PYTHON = Syntax()
SLOPPY_JSON = Syntax(is_json=True)


def number_text(spelling: str) -> str | None:
    """Spell a number the way JSON wants it, with the same digits."""
    found = _NUMBER.fullmatch(spelling)
    if not found:
        return None
    sign, whole, fraction, exponent = found.groups()
    return f"{sign or ''}{whole or '0'}{'' if fraction is None else '.' + (fraction or '0')}{exponent or ''}"


def parse_sloppy_json(text: str) -> str | None:
    return parse_literal(text, SLOPPY_JSON)


def parse_literal(text: str, syntax: Syntax = PYTHON) -> str | None:
    """Return the JSON for a text that is one whole literal."""
    cursor = Cursor()
    cursor.feed(text + "\n")
    cursor.closed = True
    try:
        next(read_literal(cursor, syntax))
    except StopIteration as done:
        return None if cursor.text[cursor.at :].strip() else str(done.value)
    except (Mismatch, Cut):
        pass
    return None


def read_literal(cursor: Cursor, syntax: Syntax = PYTHON, depth: int = 0) -> Reading[str]:
    """Read one value as JSON text."""
    if depth > MAX_NESTING:
        raise Mismatch
    if syntax.is_json and (yield from cursor.peek(1, (yield from cursor.gap()))) == '"':
        yield from cursor.skip_space()
        return (yield from cursor.json_value())
    if (text := (yield from read_string(cursor, syntax.delimiter))) is not None:
        return codec.dumps_text(text)
    openers = "[{" if syntax.is_json else _BRACKETS
    if opener := (yield from cursor.accept(*openers)):
        return (yield from _collection(cursor, opener, syntax, depth + 1))
    word = yield from cursor.word(_BARE)
    if value := _CONSTANTS.get(word) or number_text(word):
        return value
    if not syntax.delimiter:
        raise Mismatch
    return codec.dumps_text(word)


def read_string(cursor: Cursor, delimiter: str) -> Reading[str | None]:
    if delimiter and (yield from cursor.accept(delimiter)):
        return (yield from cursor.until((delimiter,)))[0]
    gap = yield from cursor.gap()
    if delimiter and cursor.closed and delimiter.startswith(cursor.text[cursor.at + gap :][: len(delimiter)]):
        yield from cursor.more()
    is_raw = bool((yield from cursor.peek_any(('r"', "r'"), gap)))
    quote = yield from cursor.peek_any(_QUOTES, gap + is_raw)
    if quote is None:
        return None
    cursor.at += gap + is_raw + len(quote)
    parts = []
    while True:
        text, mark = yield from cursor.until((quote, "\\"))
        parts.append(text)
        if mark == quote:
            return "".join(parts) if is_raw else _unescape("".join(parts))
        escaped = yield from cursor.peek()
        cursor.at += len(escaped)
        parts.append(mark + escaped)


def read_key(cursor: Cursor, delimiter: str) -> Reading[str]:
    key = yield from read_string(cursor, delimiter)
    return (yield from cursor.word(KEY)) if key is None else key


def next_item(cursor: Cursor, closer: str, *, first: bool) -> Reading[bool]:
    """Step over a comma, and tell whether an item follows rather than the closer."""
    if not first and (yield from cursor.expect(",", closer)) == closer:
        return False
    return not (yield from cursor.accept(closer))


def _collection(cursor: Cursor, opener: str, syntax: Syntax, depth: int) -> Reading[str]:
    items: list[str] = []
    members: list[tuple[str, str]] = []
    while (yield from next_item(cursor, _BRACKETS[opener], first=not (items or members))):
        ahead = yield from cursor.peek(1, (yield from cursor.gap()))
        has_bare_key = syntax.delimiter or (syntax.is_json and ahead.isidentifier())
        if opener == "{" and has_bare_key:
            key = yield from read_key(cursor, syntax.delimiter)
            yield from cursor.expect(":")
        else:
            item = yield from read_literal(cursor, syntax, depth)
            # Parentheses with no comma make no tuple, and braces around an object no set.
            is_only_wrapped = opener == "(" or (opener == "{" and item.startswith("{"))
            is_first = not (items or members)
            if is_only_wrapped and is_first and (yield from cursor.accept(_BRACKETS[opener])):
                return item
            if opener != "{" or not (yield from cursor.accept(":")):
                items.append(item)
                continue
            key = codec.loads_text(item) if item.startswith('"') else item
        members.append((key, (yield from read_literal(cursor, syntax, depth))))
    if opener == "{" and not items:
        return json_object(members)
    if opener == "{" and (members or syntax.is_json):
        raise Mismatch  # only Python has sets, and they have no keys
    return f"[{','.join(items)}]"


def _unescape(body: str) -> str:
    if _DRIVE_PATH.match(body) and any(_meaning(escape) is None for escape in _ESCAPE.finditer(body)):
        return body.replace("\\\\", "\\")  # the same reading of a drive path as in JSON
    text = _ESCAPE.sub(lambda escape: escape[0] if (meaning := _meaning(escape)) is None else meaning, body)
    joiner = CharacterJoiner()
    return joiner.feed(text) + joiner.flush()


def _meaning(escape: re.Match[str]) -> str | None:
    byte, short, long, octal, name, single = escape.groups()
    try:
        if single:
            return _SIMPLE_ESCAPES.get(single)
        if name:
            return unicodedata.lookup(name)
        return chr(int(octal, 8) if octal else int(byte or short or long, 16))
    except (KeyError, ValueError):
        return None
