"""A streamed response to the client. Writing never waits, so it can happen inside the engine's read callback."""

import asyncio
import time
from collections.abc import Mapping

from aiohttp import HttpVersion11, web

from proxy.wire.chunked import chunk

_BACKLOG = 1 << 16


class Downstream:
    def __init__(
        self, request: web.BaseRequest, content_type: str, write_timeout: float, cors: Mapping[str, str]
    ) -> None:
        self.response: web.StreamResponse | None = None
        self.wrote = False  # since the last sweep
        self.wrote_at = time.monotonic()
        self._request = request
        self._transport = request.transport
        self._content_type = content_type
        self._write_timeout = write_timeout
        self._cors = cors  # for a start ahead of the engine's own headers
        self._chunked = request.version >= HttpVersion11

    async def start(self, headers: Mapping[str, str] | None = None) -> web.StreamResponse:
        """From here on the status is 200, and errors go into the stream."""
        if self.response is None:
            response = self.response = web.StreamResponse(headers=headers)
            if response.content_type != self._content_type:
                response.headers["Content-Type"] = self._content_type
            response.headers.setdefault("Cache-Control", "no-cache")
            response.headers["X-Accel-Buffering"] = "no"  # or nginx in front of us gathers the stream
            if headers is None:
                response.headers.update(self._cors)
            await response.prepare(self._request)
        return self.response

    def write(self, data: bytes) -> bool:
        """Tell whether the client is behind, and `drain` is due."""
        transport = self._transport
        if not data or transport is None or transport.is_closing():
            return False
        self.wrote = True
        transport.write(chunk(data) if self._chunked else data)
        return transport.get_write_buffer_size() > _BACKLOG

    async def drain(self) -> None:
        await drain(self._request, self._write_timeout)


async def drain(request: web.BaseRequest, patience: float) -> None:
    """Wait for a slow client as long as it takes any bytes at all, and drop one that takes none."""
    transport = request.transport
    while transport and (backlog := transport.get_write_buffer_size()) > _BACKLOG:
        try:
            async with asyncio.timeout(patience):
                await asyncio.shield(request.writer.drain())
            return
        except TimeoutError:
            if transport.get_write_buffer_size() >= backlog:
                transport.abort()
                raise ConnectionResetError("the client stopped reading") from None
