"""Where the text stands: in code, a comment, a blockquote, quotation marks or a JSON string.

Text is only stored until a mark turns up, so answers without marks cost nothing here. Marks fall at the same places
however the text was cut, and so do the scans.
"""

import re
from enum import Enum, auto

QUOTES = {'"': '"', "'": "'", "“": "”", "„": "“", "‘": "’", "«": "»", "「": "」", "『": "』"}

_LINE_HEAD = 64
_LIST_ITEM = r"(?:(?:[-*+]|\d{1,9}[.)])[ \t]+)?"
_FENCE = re.compile(r"[ \t>]*" + _LIST_ITEM + r"(`{3,}(?=[^`]*\Z)|~{3,})(.*)")
_HTML_CLOSERS = {"<code": "</code>", "<pre": "</pre>", "<blockquote": "</blockquote>", "<!--": "-->"}
_HTML_BLOCK = re.compile(r" {0,3}(?=<pre|<blockquote|<!--)")  # as in Markdown, these outlast a blank line
_INLINE = re.compile(
    rf"\\[^<-]|`+|<(?:code|pre|blockquote)(?![^\s>])|<!--|{'|'.join(_HTML_CLOSERS.values())}"
    rf"|[{''.join({*QUOTES, *QUOTES.values()})}]"
)
_OPENS_A_LONG_QUOTE = re.compile(r'[:=] ?(?:"""|"|“)\r?\Z')
_JSON_QUOTE = re.compile(r'\\.|"', re.S)
_BLOCKQUOTE = re.compile(rf"[ \t]*{_LIST_ITEM}>")
_INDENTED = re.compile(r" {4}| {0,3}\t")
_BULLET = re.compile(r"[ \t]*(?:[-*+•]|\d{1,9}[.)]|#{1,6})[ \t]+\Z")


class Place(Enum):
    PROSE = auto()
    FENCE = auto()
    SPAN = auto()  # opened; whether it closes is still to be seen
    QUOTE = auto()  # likewise
    EXAMPLE = auto()  # a blockquote, indented code, or after an escaping backslash
    DATA = auto()  # a string of requested JSON


class Quoting:
    def __init__(self, *, json: bool) -> None:
        self.unread: list[str] = []
        self.before = ""  # the last two characters
        self.closer = ""  # what would end the fence, span or quotation
        self.line_has_mention = False  # of a special token
        self._left_open = ""  # the closer of a quotation from an earlier line of this paragraph
        self._json = json
        self._in_string = False
        self._fence = self._span = self._quote = ""
        self._span_is_block = False
        self._line = ""
        self._line_is_whole = True
        self._code_may_follow = False  # the last line was blank or indented code, and text came before it
        self._has_text = False
        self._awaited: tuple[str, ...] | None = None

    def place(self) -> Place:
        self._catch_up()
        self.closer = self._fence or self._span or self._quote
        if self._in_string:
            return Place.DATA
        if self._fence or self._span_is_block:
            return Place.FENCE
        if self._span:
            return Place.SPAN
        if self._quote:
            return Place.QUOTE
        if _BLOCKQUOTE.match(self._line) or (self._code_may_follow and _INDENTED.match(self._line)):
            return Place.EXAMPLE
        return Place.EXAMPLE if self.before.endswith("\\") else Place.PROSE

    @property
    def paragraph_closer(self) -> str:
        """What would end a quotation that may run over several lines, or may be a stray mark."""
        return self._quote or self._left_open

    @property
    def at_line_start(self) -> bool:
        return self._line_is_whole and not self._line.strip()

    @property
    def after_bullet(self) -> bool:
        return self._line_is_whole and _BULLET.match(self._line) is not None

    @property
    def in_broken_call(self) -> bool:
        return self._awaited is not None

    def enter_broken_call(self, closers: tuple[str, ...]) -> None:
        """What follows, up to one of `closers`, may still be that call's arguments."""
        self._catch_up()
        self._awaited = closers

    def pass_over_markup(self) -> None:
        """Its own quotes are not scanned, but its line must not seem blank."""
        self.unread.append(".")

    def read_whole_lines(self) -> None:
        lines, line_end, rest = "".join(self.unread).rpartition("\n")
        self.unread = [lines + line_end if line_end else rest]
        self._catch_up()
        self.unread += [rest] if line_end else []

    def _catch_up(self) -> None:
        text = "".join(self.unread)
        self.unread.clear()
        if self._awaited and any(closer in text for closer in self._awaited):
            self._awaited = None
        if self._json:
            self._in_string ^= _JSON_QUOTE.findall(text).count('"') % 2 == 1
        *lines, last = text.split("\n")
        for line in lines:
            self._scan(line, ended=True)
        self._scan(last, ended=False)

    def _scan(self, text: str, *, ended: bool) -> None:
        fence = _FENCE.match(text) if not (self._line or self._span_is_block) else None
        if fence and not self._fence:
            self._fence, self._span = fence[1], ""
        elif fence and fence[1].startswith(self._fence) and not fence[2].strip():
            self._fence = ""
        elif not self._fence:
            self._scan_inline(text)
        self._line_is_whole &= len(self._line) + len(text) <= _LINE_HEAD
        self._line = (self._line + text[:_LINE_HEAD])[:_LINE_HEAD]
        self.before = (self.before + text[-2:] + "\n" * ended)[-2:]
        if ended:
            blank = self.at_line_start
            indented = self._code_may_follow and _INDENTED.match(self._line) is not None
            self._code_may_follow = self._has_text and (blank or indented)
            self._has_text |= not blank
            self._span = "" if blank and not self._span_is_block else self._span
            self._left_open = "" if blank else self.paragraph_closer
            self._quote = self._quote if _OPENS_A_LONG_QUOTE.search(text[-8:]) else ""
            self._line, self._line_is_whole, self.line_has_mention = "", True, False

    def _scan_inline(self, text: str) -> None:
        block = None if self._line else _HTML_BLOCK.match(text)
        for found in _INLINE.finditer(text):
            mark, start = found[0], found.start()
            is_apostrophe = mark in "'’" and text[found.end() : found.end() + 1].isalpha()
            if self._span:
                if mark.removeprefix("\\") == self._span:
                    self._span, self._span_is_block = "", False
            elif mark[0] == "`" or mark in _HTML_CLOSERS:
                self._span = _HTML_CLOSERS.get(mark, mark)
                self._span_is_block = block is not None and block.end() == start
            elif mark == self._quote:
                self._quote = self._quote if is_apostrophe else ""
            elif not self._quote and _opens_quotation(mark, text[start - 1] if start else self.before[-1:]):
                self._quote = QUOTES[mark]
            elif mark == self._left_open and not is_apostrophe:
                self._left_open = ""


def _opens_quotation(mark: str, previous: str) -> bool:
    follows_word = previous.isascii() and (previous.isalnum() or previous in tuple(".,!?)"))
    return mark in QUOTES and not (mark.isascii() and follows_word)
