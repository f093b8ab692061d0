"""Reads the engine's chunked stream inside the transport's callback.

Waking a task for each token costs more than parsing it. So aiohttp reads the head of the response, and its body
comes here: each read is mended and written to the client before the callback returns. The connection is never reused.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable

from proxy.wire.chunked import Dechunker

_HEAD_END = re.compile(rb"\r?\n\r?\n")
_LARGEST_HEAD = 1 << 20
_TURN = 1 << 16  # after this many bytes of one stream, the others get their turn


class Tap(asyncio.Protocol):
    def __init__(self, transport: asyncio.Transport, inner: asyncio.Protocol) -> None:
        self._transport = transport
        self._inner = inner
        self._head: bytes | None = b""
        self._early: list[bytes] = []  # bytes of the body that wait their turn
        self._lost: list[Exception | None] = []
        self._dechunker = Dechunker()
        self._consume: Callable[[bytes], bool] | None = None
        self._interrupted: asyncio.Future[None] | None = None
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        if self._consume is None or self._early:
            self._before_body(data)
            return
        if len(data) > _TURN:
            data, self._early = data[:_TURN], [data[_TURN:]]
        dechunker = self._dechunker
        try:
            if self._consume(dechunker.feed(data)) or self._early or dechunker.ended or dechunker.broken:
                self._interrupt()
        except Exception as error:  # noqa: BLE001 (the request's task raises it again)
            self._interrupt(error)

    def connection_lost(self, error: Exception | None) -> None:
        self._lost.append(error)
        if self._head is not None:
            self._inner.connection_lost(error)
        self._interrupt()

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    async def relay(self, consume: Callable[[bytes], bool], carry_on: Callable[[], Awaitable[bool]]) -> bool:
        """Give the body to `consume`. When that returns True, reading pauses until `carry_on` says what to do.

        Return False if the body broke off.
        """
        self._consume = consume
        while True:
            early, self._early = b"".join(self._early), []
            self._interrupted = asyncio.get_running_loop().create_future()
            self.data_received(early)
            if self._lost or self._interrupted.done():
                self._interrupt()
                await asyncio.sleep(0)
            else:
                self._transport.resume_reading()
            await self._interrupted
            if self._dechunker.ended or not await carry_on():
                return True
            if self._dechunker.broken or (self._lost and not self._early):
                return False

    def hand_back(self) -> None:
        """Let aiohttp read the body after all."""
        self._consume = None
        if not self._lost:
            self._transport.set_protocol(self._inner)
            self._transport.resume_reading()
        if self._early:
            self._inner.data_received(b"".join(self._early))
        if self._lost:
            self._inner.connection_lost(self._lost[0])

    def _before_body(self, data: bytes) -> None:
        while self._head is not None:
            head = self._head + data
            end = _HEAD_END.search(head)
            if end is None and len(head) < _LARGEST_HEAD:
                self._head = head
                return
            size = end.end() if end else len(head)
            is_interim = head[9:10] == b"1"
            self._head, data = b"" if is_interim else None, head[size:]
            self._inner.data_received(head[:size])
        self._early.append(data)
        self._pause()

    def _interrupt(self, error: Exception | None = None) -> None:
        self._pause()
        if self._interrupted and not self._interrupted.done():
            self._interrupted.set_exception(error) if error else self._interrupted.set_result(None)

    def _pause(self) -> None:
        if not self._transport.is_closing():
            self._transport.pause_reading()
