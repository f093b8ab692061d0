"""One generation request to an engine, on aiohttp's connector, writer and parser.

`ClientSession` adds cookies, redirects, tracing and a task per body. We need none of them, and they cost a third
of a short request's CPU.
"""

import asyncio
from dataclasses import dataclass
from functools import lru_cache
from ssl import SSLContext

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, StreamWriter
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from proxy.gateway.tap import Tap

LARGEST_HEADER = 1 << 16
MOST_HEADERS = 512


@dataclass(slots=True)
class Reply:
    """Its owner must `close` it, and if it has a tap, call that tap's `relay` or `hand_back`."""

    status: int
    headers: CIMultiDictProxy[str]
    content: aiohttp.StreamReader
    tap: Tap | None
    connection: Connection

    def close(self) -> None:
        transport = self.connection.transport
        is_reusable = self.tap is None and self.content.at_eof() and transport and not transport.get_write_buffer_size()
        self.connection.release() if is_reusable else self.connection.close()


async def post(
    connector: aiohttp.BaseConnector,
    base: str,
    path: str,
    headers: CIMultiDict[str],
    body: bytes,
    *,
    ssl: SSLContext | bool,
    timeout: aiohttp.ClientTimeout,
    streams: bool,
) -> Reply:
    """Raises aiohttp.ClientError or TimeoutError."""
    loop = asyncio.get_running_loop()
    origin, prefix = _origin(base, ssl, loop)
    connection = await connector.connect(origin, [], timeout)
    try:
        protocol, transport = connection.protocol, connection.transport
        if protocol is None or transport is None:
            raise aiohttp.ServerDisconnectedError
        protocol.set_response_params(
            read_until_eof=True, max_line_size=LARGEST_HEADER, max_field_size=LARGEST_HEADER, max_headers=MOST_HEADERS
        )
        tap = Tap(transport, protocol) if streams else None
        headers["Host"], headers["Content-Length"] = origin.headers["Host"], str(len(body))
        writer = StreamWriter(protocol, loop)
        await writer.write_headers(f"POST {prefix}{path} HTTP/1.1", headers)
        await writer.write(body, drain=False)
        message, content = await protocol.read()
        while message.code < 200:
            message, content = await protocol.read()
    except BaseException as error:
        connection.close()
        if isinstance(error, HttpProcessingError | aiohttp.EofStream):
            raise aiohttp.ClientPayloadError from None
        raise
    return Reply(message.code, message.headers, content, tap, connection)


@lru_cache(maxsize=256)
def _origin(base: str, ssl: SSLContext | bool, loop: asyncio.AbstractEventLoop) -> tuple[aiohttp.ClientRequest, str]:
    """Return a request that only tells the connector where to connect, and the base URL's path."""
    url = URL(base)
    return aiohttp.ClientRequest("POST", url, loop=loop, ssl=ssl), url.raw_path.rstrip("/")
