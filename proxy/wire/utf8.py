"""Characters that were split between events.

Bytes that are not UTF-8 travel as the surrogates U+DC80 to U+DCFF (Python's `surrogateescape`), so one
`str` can carry both raw bytes and the halves of a UTF-16 pair. At most three bytes or one half are held.
"""

import codecs
import re

SURROGATE = re.compile("[\ud800-\udfff]")
_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_NOT_A_BYTE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def replace_surrogates(text: str) -> str:
    return SURROGATE.sub("\ufffd", text)


def is_damaged(text: str) -> bool:
    return not text.isascii() and SURROGATE.search(text) is not None


class CharacterJoiner:
    """Joins split characters in one channel of text. What can never form a character becomes U+FFFD."""

    def __init__(self) -> None:
        self.held = ""

    def feed(self, text: str) -> str:
        text = _PAIR.sub(_join_pair, self.held + text)
        if "\ud800" <= text[-1:] <= "\udbff":
            self.held = text[-1]
            return _to_bytes(text[:-1]).decode(errors="replace")
        data = _to_bytes(text)
        whole, used = codecs.utf_8_decode(data, "replace")
        self.held = data[used:].decode(errors="surrogateescape")
        return whole

    def flush(self) -> str:
        held = self.held
        self.held = ""
        return _to_bytes(held).decode(errors="replace")


def _join_pair(pair: re.Match[str]) -> str:
    return pair[0].encode("utf-16", "surrogatepass").decode("utf-16")


def _to_bytes(text: str) -> bytes:
    return _NOT_A_BYTE.sub("\ufffd", text).encode(errors="surrogateescape")
