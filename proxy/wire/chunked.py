"""HTTP's chunked transfer coding, for the one place where a token must not cost a trip through the HTTP client."""

_LONGEST_SIZE_LINE = 4096


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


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
        parts, at, left, length = [], 0, self._left, len(data)
        while at < length:
            if not left:
                line_end = data.find(b"\r\n", at)
                if line_end < 0:
                    self._size_line = data[at:]
                    self.broken = length - at > _LONGEST_SIZE_LINE
                    break
                try:
                    left = int(data[at:line_end].partition(b";")[0], 16) + 2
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
