"""Finds the end of one JSON object, array or string as it arrives, and mends its escapes on the way.

Valid JSON comes out as it went in. Otherwise a raw control character is escaped, and a backslash that starts
no valid escape is literal. In a string that starts like a drive path, one invalid escape makes every lone
backslash literal. Nothing is ever completed. Each character is looked at once; what is held is a partial
escape, or the rest of a drive path from its first doubtful backslash.
"""

import re
from enum import Enum, auto

_HEX = "[0-9a-fA-F]"
_HIGH = rf"\\u[dD][89abAB]{_HEX}{{2}}"
_CHARACTER_ESCAPE = rf'\\["\\/bfnrt]|\\u(?![dD][89a-fA-F]){_HEX}{{4}}|{_HIGH}\\u[dD][c-fC-F]{_HEX}{{2}}'
_ORDINARY = r'[^"\\\x00-\x1f]'

# The bound keeps the regex engine's backtracking stack small.
_HEALTHY_RUN = re.compile(rf"(?:{_ORDINARY}+|{_CHARACTER_ESCAPE}){{1,512}}")
_ORDINARY_RUN = re.compile(rf"(?:{_ORDINARY}+|\\\\){{1,512}}")
_ESCAPE = re.compile(rf"{_CHARACTER_ESCAPE}|(?P<half>\\u{_HEX}{{4}})")
_PARTIAL_ESCAPE = re.compile(rf"(?:{_HIGH})?(?:\\(?:u{_HEX}{{0,3}})?)?\Z")
_BETWEEN_STRINGS = re.compile(r"[ \t\r\n0-9A-Za-z+\-.,:]+")


class _Within(Enum):
    STRUCTURE = auto()
    STRING_START = auto()
    DRIVE_LETTER = auto()
    DRIVE_COLON = auto()
    STRING = auto()
    PATH = auto()
    LITERAL_PATH = auto()


class JsonScanner:
    """Follows one JSON value as it arrives, and mends its escapes."""

    def __init__(self, *, keep_halves: bool = False) -> None:
        """`keep_halves` leaves escaped lone surrogates alone, for a caller that joins them later."""
        self.closed = False
        self.broken = False  # met something that no JSON holds outside a string
        self.mended = False
        self.steps = 0
        self.rest = ""  # what came after the end, or from the break on
        self._keep_halves = keep_halves
        self._within = _Within.STRUCTURE
        self._depth = 0
        self._partial = ""
        self._doubtful: list[tuple[str, str]] = []  # a path's text, read as JSON and read literally
        self._backslash_sent = False
        self._out: list[str] = []

    @property
    def in_string(self) -> bool:
        return self._within is not _Within.STRUCTURE

    @property
    def begun(self) -> bool:
        return bool(self._depth) or self.closed or self.in_string

    def passes(self, text: str) -> bool:
        """Tell whether `feed(text)` would return `text` and change nothing."""
        if self._within is not _Within.STRING or self._partial:
            return False
        at = 0
        while run := _HEALTHY_RUN.match(text, at):
            at = run.end()
        return at == len(text)

    def feed(self, text: str) -> str:
        text = self._partial + text
        self._partial = ""
        at = 0
        while at < len(text) and not (self.closed or self.broken):
            self.steps += 1
            at = self._string(text, at) if self.in_string else self._structure(text, at)
        self.rest = text[at:]
        mended = self._drain()
        # Whatever is held starts with a backslash however it is read, so that much need not wait.
        if (self._partial or self._doubtful) and not self._backslash_sent:
            self._backslash_sent = True
            return mended + "\\"
        return mended

    def flush(self) -> str:
        """Give up what is held, as it came."""
        self._resolve(literal=False)
        self._out.append(self._partial)
        self._partial = ""
        return self._drain()

    def _drain(self) -> str:
        text = "".join(self._out)
        self._out.clear()
        if text and self._backslash_sent:
            self._backslash_sent = False
            return text[1:]
        return text

    def _structure(self, text: str, at: int) -> int:
        if run := _BETWEEN_STRINGS.match(text, at):
            self._out.append(run[0])
            return run.end()
        mark = text[at]
        if mark == '"':
            self._within = _Within.STRING_START
        elif mark in "{[":
            self._depth += 1
        elif mark in "}]" and self._depth:
            self._depth -= 1
            self.closed = not self._depth
        else:
            self.broken = True
            return at
        self._out.append(mark)
        return at + 1

    def _string(self, text: str, at: int) -> int:
        within = self._within
        character = text[at]
        if within is _Within.STRING:
            run = _HEALTHY_RUN.match(text, at)
        elif within is _Within.PATH or within is _Within.LITERAL_PATH:
            run = _ORDINARY_RUN.match(text, at)
        else:
            return self._drive_prefix(character, at)
        if run:
            self._put(run[0])
            return run.end()
        if character == "\\":
            return self._backslash(text, at)
        if character == '"':
            self._resolve(literal=False)
            self._within = _Within.STRUCTURE
            self.closed = not self._depth
            self._put(character)
        else:
            self.mended = True
            self._put(f"\\u{ord(character):04x}")
        return at + 1

    def _drive_prefix(self, character: str, at: int) -> int:
        if self._within is _Within.STRING_START and character.isascii() and character.isalpha():
            self._within = _Within.DRIVE_LETTER
        elif self._within is _Within.DRIVE_LETTER and character == ":":
            self._within = _Within.DRIVE_COLON
        else:
            is_path = self._within is _Within.DRIVE_COLON and character == "\\"
            self._within = _Within.PATH if is_path else _Within.STRING
            return at
        self._out.append(character)
        return at + 1

    def _backslash(self, text: str, at: int) -> int:
        if _PARTIAL_ESCAPE.match(text, at):
            self._partial = text[at:]
            return len(text)
        escape = None if self._within is _Within.LITERAL_PATH else _ESCAPE.match(text, at)
        if escape is None:
            self.mended = True
            if self._within is _Within.PATH:
                self._within = _Within.LITERAL_PATH
                self._resolve(literal=True)
            self._put("\\\\")
            return at + 1
        spelling = escape[0]
        if escape["half"] and not self._keep_halves:
            self.mended = True
            spelling = "\\ufffd"
        if self._within is _Within.PATH:
            literal = escape[0].replace("\\", "\\\\").replace('"', '\\"')
            self._doubtful.append((spelling, literal))
        else:
            self._out.append(spelling)
        return escape.end()

    def _put(self, text: str) -> None:
        if self._doubtful:
            self._doubtful.append((text, text))
        else:
            self._out.append(text)

    def _resolve(self, *, literal: bool) -> None:
        self._out += [readings[literal] for readings in self._doubtful]
        self._doubtful.clear()


def mend_value(text: str) -> str | None:
    """Return `text` with its escapes mended, if it is exactly one closed value."""
    scanner = JsonScanner()
    mended = scanner.feed(text)
    return mended if scanner.closed and not scanner.rest.strip() else None
