"""Writes to the client. A stream's writes never wait, so they can happen inside the engine's read callback."""

import asyncio
import time
from collections.abc import Mapping

from aiohttp import HttpVersion11, web

from proxy.gateway.server.context import RequestContext

BACKLOG = 1 << 16

_FLUSH_POLL = 0.02


class Downstream:
    """A streamed response. Its head waits for its first bytes, so that an error can still have a status until then."""

    def __init__(self, context: RequestContext, content_type: str) -> None:
        self.wrote = False  # since the last sweep
        self.wrote_at = time.monotonic()
        self._context = context
        self._transport = context.request.transport
        self._content_type = content_type
        self._is_chunked = context.request.version >= HttpVersion11
        self._unsent: list[bytes] | None = []  # until the head has gone out

    def write(self, data: bytes) -> bool:
        """Tell whether `catch_up` is due."""
        transport = self._transport
        if not data or transport is None or transport.is_closing():
            return False
        self.wrote = True
        if self._unsent is not None:
            self._unsent.append(data)
            return True
        transport.write(b"%x\r\n%b\r\n" % (len(data), data) if self._is_chunked else data)
        return transport.get_write_buffer_size() > BACKLOG

    async def start(self, headers: Mapping[str, str]) -> web.StreamResponse:
        """From here on the status is 200, and errors go into the stream."""
        context = self._context
        if context.response is None:
            response = context.response = web.StreamResponse(headers=headers)
            if not response.headers.get("Content-Type", "").startswith(self._content_type):
                response.headers["Content-Type"] = self._content_type
            response.headers.setdefault("Cache-Control", "no-cache")
            response.headers["X-Accel-Buffering"] = "no"  # or nginx in front of us gathers the stream
            if not self._is_chunked:
                response.force_close()  # nothing else can end it
            await response.prepare(context.request)
            unsent = self._unsent or []
            self._unsent = None
            self.write(b"".join(unsent))
        return context.response

    async def catch_up(self, headers: Mapping[str, str]) -> None:
        if self._unsent:
            await self.start(headers)
        await drain(self._context)


async def send_whole(
    context: RequestContext, status: int, body: bytes, headers: Mapping[str, str]
) -> web.StreamResponse:
    """A large body is written here, so that its request counts as in flight until the client has it."""
    if len(body) <= BACKLOG:
        return web.Response(status=status, body=body, headers=headers)
    response = context.response = web.StreamResponse(status=status, headers=headers)
    response.content_length = len(body)
    writer = await response.prepare(context.request)
    view = memoryview(body)
    assert writer
    for at in range(0, len(body), 4 * BACKLOG):
        await writer.write(view[at : at + 4 * BACKLOG], drain=False)  # type: ignore[call-arg]
        await drain(context)
    return response


async def drain(context: RequestContext, down_to: int = BACKLOG) -> None:
    """Wait for a slow client as long as it takes any bytes at all, and drop one that takes none."""
    request = context.request
    transport = request.transport
    while transport and not transport.is_closing():
        backlog = transport.get_write_buffer_size()
        if backlog <= down_to:
            return
        try:
            async with asyncio.timeout(context.settings.timeouts.client_write):
                await asyncio.shield(request.writer.drain())
                while not transport.is_closing() and transport.get_write_buffer_size() >= backlog:
                    await asyncio.sleep(_FLUSH_POLL)
        except TimeoutError:
            if transport.get_write_buffer_size() >= backlog:
                transport.abort()
                raise ConnectionResetError("the client stopped reading") from None
