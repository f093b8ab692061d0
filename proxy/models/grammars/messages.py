"""Grammar 6: an answer made of messages, each with a header that says what it is."""

import re
from typing import NamedTuple

from proxy.models.grammars.cursor import Cursor, Mismatch, Reading
from proxy.models.schema import Channel, Format

_WORD = re.compile(r"[\w.\-/=]*")
_MOST_WORDS = 8


class Header(NamedTuple):
    channel: Channel | None  # None for a call
    recipient: str | None = None


def read_header(cursor: Cursor, row: Format) -> Reading[Header]:
    words: list[str] = []
    marks = [mark for mark in (*row.header_ends, *row.header_marks, *row.opener) if not _WORD.fullmatch(mark)]
    for _ in range(2 * _MOST_WORDS):
        mark = yield from cursor.accept(*marks)
        if mark in row.header_ends:
            assert mark
            if row.trim and (yield from cursor.peek_any((row.trim,))):
                cursor.at += len(row.trim)
            return _meaning(row, mark, words)
        if mark is None:
            yield from cursor.skip_space()
            if (yield from cursor.peek_run(_WORD)):
                words.append((yield from cursor.word(_WORD)))
            else:
                yield from cursor.expect(*marks)
        if len(words) > _MOST_WORDS:
            break
    raise Mismatch


def _meaning(row: Format, end: str, words: list[str]) -> Header:
    kind = row.header_ends[end]
    if kind == "call":
        return Header(None, words[-1] if words else None)
    if kind != "by_header":
        return Header(kind)
    recipients = (word.partition("to=")[2] for word in words if "to=" in word)
    recipient = next((name for name in recipients if name != "assistant"), None)
    if recipient and recipient not in row.channels:
        return Header(None, recipient)
    channel = recipient or next((word for word in reversed(words) if word in row.channels), "")
    return Header(row.channels.get(channel, "content"))
