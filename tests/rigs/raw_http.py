"""Just enough HTTP/1.1 for the rigs' own engines and clients, which must cost less than the proxy they measure."""

import re

from proxy.wire.chunked import Dechunker

STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nTransfer-Encoding: chunked\r\n\r\n"
WHOLE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")


def request_bytes(method, path, body):
    head = f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


async def read_request(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = _LENGTH.search(head)
    return head, await reader.readexactly(int(length[1])) if length else b""


async def read_response(reader, on_read=None):
    """Return the status and the body. Raises EOFError or ConnectionError if it breaks off."""
    head = await reader.readuntil(b"\r\n\r\n")
    if length := _LENGTH.search(head):
        return int(head[9:12]), await reader.readexactly(int(length[1]))
    dechunker, parts = Dechunker(), []
    tail = b""
    while not (dechunker.ended and tail == LAST_CHUNK):
        data = await reader.read(1 << 20)
        if not data:
            raise EOFError
        tail = (tail + data[-5:])[-5:]
        parts.append(b"" if dechunker.ended else dechunker.feed(data))
        if on_read:
            on_read(parts[-1])
    return int(head[9:12]), b"".join(parts)
