"""Just enough HTTP/1.1 for the rigs' own engines and clients, which must cost less than the proxy they measure."""

import re
import secrets

import httptools

KEY = f"sk-{secrets.token_hex(16)}"  # LiteLLM does not run without one
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nTransfer-Encoding: chunked\r\n\r\n"
WHOLE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
NOT_FOUND = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def request_bytes(method, path, body):
    head = f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {KEY}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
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
    body = _Body()
    parser = httptools.HttpResponseParser(body)
    parser.feed_data(head)
    while not body.has_ended:
        if not (data := await reader.read(1 << 20)):
            raise EOFError
        known = len(body.parts)
        parser.feed_data(data)
        if on_read:
            on_read(b"".join(body.parts[known:]))
    return int(head[9:12]), b"".join(body.parts)


class _Body:
    def __init__(self):
        self.parts = []
        self.has_ended = False
        self.on_body = self.parts.append

    def on_message_complete(self):
        self.has_ended = True
