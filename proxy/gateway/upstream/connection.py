"""One HTTP/1.1 connection to an engine, on httptools.

Waking a task for each token costs more than mending it, so a response's body goes to its receiver inside the
transport's own callback.
"""

import asyncio
import contextlib
import socket
import struct
import zlib
from collections.abc import Callable
from typing import Protocol, cast

import httptools
from multidict import CIMultiDict

LARGEST_HEAD = 1 << 20

Headers = CIMultiDict[str]

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_LARGEST_JOINED = 1 << 16  # a larger body is written apart from its head, to spare the copy
_MOST_INFLATED = 1 << 27  # from one read


class Receiver(Protocol):
    def on_head(self, status: int, headers: Headers) -> None: ...

    def on_data(self, data: bytes) -> None: ...

    def on_end(self, *, intact: bool) -> None: ...


class Connection(asyncio.Protocol):
    """One socket to an engine, which serves one request at a time."""

    def __init__(self, host: str, on_idle: Callable[["Connection"], None]) -> None:
        self.idle_since = 0.0  # written by the pool
        self.was_stream = False
        self.is_open = False
        self._host = host
        self._on_idle = on_idle
        self._transport: asyncio.Transport
        self._receiver: Receiver | None = None
        self._parts: list[bytes] = []
        self.on_body = self._parts.append  # httptools calls the `on_` methods
        self._parser = httptools.HttpResponseParser(self)
        self._headers: Headers = CIMultiDict()
        self._status = 0
        self._head_size = 0
        self._is_busy = False
        self._is_complete = False
        self._ends_with_connection = False
        self._is_reusable = False
        self._inflater: zlib._Decompress | None = None

    def post(self, path: str, headers: Headers, body: bytes, receiver: Receiver, *, streams: bool) -> None:
        headers["Content-Length"] = str(len(body))
        lines = "\r\n".join(map(": ".join, headers.items()))
        head = f"POST {path} HTTP/1.1\r\nHost: {self._host}\r\n{lines}\r\n\r\n".encode(errors="surrogateescape")
        self._receiver = receiver
        self.was_stream = streams
        self._is_busy = True
        self._status = self._head_size = 0
        if len(body) > _LARGEST_JOINED:
            self._transport.writelines((head, body))
        else:
            self._transport.write(head + body)

    def leave(self, receiver: Receiver, *, finish_reading: bool) -> None:
        """`receiver` wants no more. Unless the body is as good as over, the engine is told so by a hang-up."""
        if self._receiver is receiver:
            self._receiver = None
            if finish_reading:
                self.resume()
                asyncio.get_running_loop().call_later(1, self._abort_if_abandoned)
            else:
                self.abort()

    def pause(self) -> None:
        if self._receiver and self.is_open:
            self._transport.pause_reading()

    def resume(self) -> None:
        if self.is_open:
            self._transport.resume_reading()

    def abort(self) -> None:
        """A reset leaves no socket in TIME_WAIT, of which a busy proxy would have more than it has ports."""
        if self.is_open:
            self.is_open = False
            with contextlib.suppress(OSError, AttributeError):
                self._transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE
                )
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        self.is_open = True

    def data_received(self, data: bytes) -> None:
        is_valid = self._is_busy
        try:
            if is_valid:
                self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            is_valid = self._is_reusable = False
        if parts := self._parts:
            body = parts.pop() if len(parts) == 1 else self._take_parts()
            if self._inflater:
                body, is_valid = self._inflate(body, is_valid=is_valid)
            if self._receiver:
                self._receiver.on_data(body)
        elif not self._status:
            self._head_size += len(data)
            is_valid &= self._head_size <= LARGEST_HEAD
        if self._is_complete or not is_valid:
            self._end(intact=self._is_complete)

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self._end(intact=self._ends_with_connection and error is None and bool(self._status))
        del self._parser  # which refers back to us

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:  # else it is a trailer
            self._headers.add(name.decode("latin-1"), value.decode(errors="replace"))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        headers = self._headers
        self._headers = CIMultiDict()
        if status < 200 or self._status:
            self._is_reusable = False
            return
        self._status = status
        self._is_reusable = self._parser.should_keep_alive()
        self._ends_with_connection = not ("Content-Length" in headers or "Transfer-Encoding" in headers)
        is_compressed = headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip", "deflate")
        self._inflater = zlib.decompressobj(32 + zlib.MAX_WBITS) if is_compressed else None
        if self._receiver:
            self._receiver.on_head(status, headers)

    def on_message_complete(self) -> None:
        self._is_complete = bool(self._status)

    def _take_parts(self) -> bytes:
        body = b"".join(self._parts)
        self._parts.clear()
        return body

    def _inflate(self, data: bytes, *, is_valid: bool) -> tuple[bytes, bool]:
        assert self._inflater
        try:
            body = self._inflater.decompress(data, _MOST_INFLATED)
        except zlib.error:
            body = b""
            is_valid = False
        is_valid &= not self._inflater.unconsumed_tail
        self._is_complete &= is_valid and self._inflater.eof
        return body, is_valid

    def _end(self, *, intact: bool) -> None:
        receiver = self._receiver
        self._receiver = None
        self._is_busy = self._is_complete = False
        can_serve_again = intact and self._is_reusable and self.is_open
        if can_serve_again and not self._transport.get_write_buffer_size():
            self._transport.resume_reading()
            self._on_idle(self)
        else:
            self.abort()
        if receiver:
            receiver.on_end(intact=intact)

    def _abort_if_abandoned(self) -> None:
        if self._is_busy and self._receiver is None:
            self.abort()
