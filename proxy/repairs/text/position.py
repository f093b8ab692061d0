"""Where the text has got to: inside what, on what kind of line, and after what.

Text is only stored until a mark turns up, so answers without marks cost almost nothing here. Marks fall at the same
places however the text was cut, and so do the scans.
"""

import re
import unicodedata

from proxy.repairs.text import lead_ins

SHOWN_MARKUP = "\ufffc"  # stands for markup that stayed text, whose own quotes must not count
_LEAKED = "\u2029"  # stands for a call or a dropped token, after which a sentence is over

_LINE_HEAD = 64
_TAIL = 16
_BULLET = r"(?:[-*+•]|\d{1,9}[.)])[ \t]+"
_FENCE = re.compile(rf"[ \t>]*(?:{_BULLET})?(`{{3,}}(?=[^`]*\Z)|~{{3,}}(?![^\s\w]))(.*)")
_ELEMENTS = ("code", "pre", "blockquote", "td", "th", "li", "dt", "dd", "kbd", "samp", "tt", "span", "strong", "em")
_CLOSERS = {f"<{name}": f"</{name}>" for name in _ELEMENTS} | {"<!--": "-->"}
# What outlasts a blank line: HTML that Markdown takes as a block, and Python's long strings.
_LONG_LASTING = ("</pre>", "</blockquote>", "-->", '"""', "'''")
_TYPOGRAPHIC = "“”„‟«»「」『』"  # languages pair these differently, so any one ends a quotation that another began
_INLINE = re.compile(
    rf"""\\[^<-]|`+|\"{{3}}|'{{3}}|["'‘’{_TYPOGRAPHIC}]|\{{[{{%]"""
    rf"|<(?:{'|'.join(_ELEMENTS)})(?![^\s>])|<!--|{'|'.join(_CLOSERS.values())}"
)
_OPENS_ASCII_QUOTE = re.compile(r"(?:\A|[\s(\[{=:,+*])[fFrRbB]{0,2}\Z")
_JSON_QUOTE = re.compile(r'\\.|"', re.S)
_SHOWN_LINE = re.compile(
    rf"[ \t]*(?:{_BULLET})?(?:[>|#]|//)|[+-](?![ \t])|[ \t]*\S.*\t"
)  # quoted, table, comment, diff
_LIST_ITEM = re.compile(rf"[ \t]*{_BULLET}")
_SENTENCE_ENDS = frozenset(f".!?…。．！？｡।॥؟۔։።။។᠃\ufffd{_LEAKED}")
_AFTER_THE_STOP = "\"'*_)]}”’»）」』\ufe0f"
_ABBREVIATION = re.compile(r"(?:\b\w\.\w|\A\d+)\.\Z")  # as in "e.g." and a list's "1."


class Position:
    """What stands before the cursor, as of the last `catch_up`."""

    fence = ""  # what would close the open code fence
    closer = ""  # and the open span, quotation or element
    in_json_string = False
    in_template = False  # Jinja or Go template syntax has stood outside code
    is_introduced = False  # a line that ends in a colon stands before this paragraph
    line = ""  # its beginning
    tail = ""  # the last characters
    last_words = ""  # the last characters before any white space at the end
    fence_is_empty = False
    _recent = ""  # a longer tail, for the last clause
    _nested_fences = 0
    _has_earlier_line = False
    _line_length = 0
    _has_line_since_colon = False

    def __init__(self, *, in_json: bool) -> None:
        self.unread: list[str] = []
        self._reads_json = in_json

    @property
    def is_enclosed(self) -> bool:
        return bool(self.fence or self.closer)

    @property
    def outlasts_paragraph(self) -> bool:
        return bool(self.fence) or self.closer in _LONG_LASTING

    @property
    def at_line_start(self) -> bool:
        return not self.line.strip()

    @property
    def indent(self) -> int:
        """The answer's first line has none, since models often begin with a space."""
        has_earlier_line = self.last_words and (self.at_line_start or self._has_earlier_line)
        if not has_earlier_line:
            return 0
        line = self.line.expandtabs(4)
        return len(line) - len(line.lstrip())

    @property
    def on_shown_line(self) -> bool:
        """The line is a blockquote, a table's row, a heading or comment, a diff, or indented code."""
        return _SHOWN_LINE.match(self.line) is not None or (self.indent >= 4 and not self.in_list_item)

    @property
    def in_list_item(self) -> bool:
        return _LIST_ITEM.match(self.line) is not None

    @property
    def after_sentence(self) -> bool:
        """A sentence is over, in any script, or none has begun."""
        words = self.last_words
        if not words or words.endswith("```"):
            return True
        stop = words.rstrip(_AFTER_THE_STOP)[-1:] or " "
        if stop not in _SENTENCE_ENDS and not _is_emoji(stop):
            return False
        return not _ABBREVIATION.search(self.line.strip() if self._line_length < _TAIL else words)

    @property
    def after_colon(self) -> bool:
        return self.last_words.rstrip("*_").endswith((":", "："))

    @property
    def after_disclaimer(self) -> bool:
        """The last clause calls what follows a sample, or declines it."""
        return lead_ins.disowns_what_follows(self._recent.rstrip())

    def note_leak(self) -> None:
        if self.unread or self.last_words:
            self.unread.append(_LEAKED)

    def catch_up(self) -> None:
        text = "".join(self.unread)
        self.unread.clear()
        self._recent = (self._recent + text[-lead_ins.LONGEST :])[-lead_ins.LONGEST :]
        if self._reads_json and _JSON_QUOTE.findall(text).count('"') % 2:
            self.in_json_string = not self.in_json_string
        *lines, last = text.split("\n")
        for line in lines:
            self._scan(line)
            self._end_line()
        self._scan(last)

    def read_whole_lines(self) -> None:
        """Keep the backlog short, without a scan that depends on how the text was cut."""
        lines, line_end, rest = "".join(self.unread).rpartition("\n")
        self.unread = [lines + line_end]
        self.catch_up()
        self.unread.append(rest)

    def _scan(self, text: str) -> None:
        if not text:
            return
        fence = _FENCE.match(text) if not (self.line or self.closer in _LONG_LASTING) else None
        if fence:
            self._cross_fence(fence[1], fence[2].strip())
        elif not self.fence:
            self._scan_inline(text)
        elif not text.isspace():
            self.fence_is_empty = False
        self._line_length += len(text)
        self.line = (self.line + text[:_LINE_HEAD])[:_LINE_HEAD]
        if words := text.rstrip(" \t\r"):
            self.last_words = (self.tail + words[-_TAIL:])[-_TAIL:]
        self.tail = (self.tail + text[-_TAIL:])[-_TAIL:]

    def _end_line(self) -> None:
        if not self.at_line_start:
            self._has_earlier_line = True
            self._has_line_since_colon = not self.after_colon
            if self.after_colon and not self.fence:
                self.is_introduced = True
            if self.closer in ("'", "’"):
                self.closer = ""
        else:
            if self._has_line_since_colon:
                self.is_introduced = False
            if self.closer not in _LONG_LASTING:
                self.closer = ""
        self.line = ""
        self._line_length = 0
        self.tail = self.tail[1 - _TAIL :] + "\n"

    def _cross_fence(self, marks: str, rest: str) -> None:
        if not self.fence:
            self.fence = marks
            self.closer = ""
            self.fence_is_empty = True
        elif not marks.startswith(self.fence):
            self.fence_is_empty = False
        elif rest.isalnum():  # a Markdown file that is shown with a fence of the same length inside
            self._nested_fences += 1
            self.fence_is_empty = True
        elif self._nested_fences:
            self._nested_fences -= 1
        else:
            self.fence = ""
            self.is_introduced = False

    def _scan_inline(self, text: str) -> None:
        for found in _INLINE.finditer(text):
            mark = found[0]
            after = text[found.end() : found.end() + 1]
            if self.closer:
                self._scan_enclosed(mark, after)
            elif mark in ("{{", "{%"):
                self.in_template = True
            else:
                before = self.tail + text[max(0, found.start() - 3) : found.start()]
                self.closer = _closer_of(mark, before[-3:], after)

    def _scan_enclosed(self, mark: str, after: str) -> None:
        unescaped = mark.removeprefix("\\") if self.closer == "`" else mark
        closes = unescaped == self.closer or {mark, self.closer} <= {*_TYPOGRAPHIC}
        is_apostrophe = mark in "'’" and after.isalpha()
        if closes and not is_apostrophe:
            self.closer = ""
        elif mark == "{%" and self.closer != "`":
            self.in_template = True


def _is_emoji(character: str) -> bool:
    return character > "\u2600" and character != SHOWN_MARKUP and unicodedata.category(character) == "So"


def _closer_of(mark: str, before: str, after: str) -> str:
    """Return what would close the stretch that `mark` opens, if it opens one."""
    if mark[0] == "`" or len(mark) == 3 == mark.count(mark[0]):
        return mark
    if mark in "\"'":
        # Inches, feet and decades have a quote mark of their own.
        is_alone = (before[-1:] == after == " ") or (mark == "'" and after.isdigit())
        follows_wide_letter = before[-1:].isalpha() and before[-1] > "\u2e80"
        may_open = follows_wide_letter or _OPENS_ASCII_QUOTE.search(before)
        return mark if may_open and not is_alone else ""
    if mark == "‘":
        return "’"
    return mark if mark in _TYPOGRAPHIC else _CLOSERS.get(mark, "")
