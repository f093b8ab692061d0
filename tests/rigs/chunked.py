"""HTTP's chunked transfer coding, for the one place where a token must not cost a trip through the HTTP client."""

from functools import lru_cache

_LONGEST_SIZE_LINE = 4096


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


@lru_cache(maxsize=256)
def _size(line: bytes) -> int:
    return int(line.partition(b";")[0], 16)


class Dechunker:
    def __init__(self) -> None:
        self.ended = False
        self.broken = False
        self._left = 0  # of the current chunk, with the line end after it
        self._size_line = b""

    def feed(self, data: bytes) -> bytes:
        """Return the body's bytes in `data`, up to its end or to a fault."""
        if self._size_line:
            data, self._size_line = self._size_line + data, b""
        elif not self._left:
            size, _, rest = data.partition(b"\r\n")
            if size == b"%x" % (len(rest) - 2) and len(rest) > 2:
                return rest[:-2]  # one whole chunk, as nearly every read is
        parts, at, left, length = [], 0, self._left, len(data)
        while at < length:
            if not left:
                line_end = data.find(b"\r\n", at)
                if line_end < 0:
                    self._size_line = data[at:]
                    self.broken = length - at > _LONGEST_SIZE_LINE
                    break
                try:
                    left = _size(data[at:line_end]) + 2
                except ValueError:
                    left = -1
                if left <= 2:
                    self.ended, self.broken = left == 2, left != 2
                    break
                at = line_end + 2
            if left > 2:
                parts.append(data[at : at + left - 2])
            at += left
            left = at - length if at > length else 0
        self._left = left
        return b"".join(parts)
