"""The connections to one engine that generation requests go over."""

import asyncio
import ssl
import time
from collections import deque
from functools import cache, partial

from yarl import URL

from proxy.gateway.upstream.connection import Connection

LONGEST_IDLE = 2.0  # engines close idle sockets at 5 s

_COOLING = 0.25  # llama-server closes the socket just after a stream, without saying so


class Pool:
    def __init__(self, base: str, trust: ssl.SSLContext | None) -> None:
        url = URL(base)
        self.prefix = url.raw_path.rstrip("/")
        self._new_connection = partial(Connection, url.host_port_subcomponent or "", self._put)
        self._address = url.raw_host or "", url.port or 80
        self._tls = (trust or _system_trust()) if url.scheme == "https" else None
        self._ready: deque[Connection] = deque()
        self._cooling: deque[Connection] = deque()

    def take(self) -> Connection | None:
        now = time.monotonic()
        cooling = self._cooling
        ready = self._ready
        while cooling and now - cooling[0].idle_since > _COOLING:
            ready.append(cooling.popleft())
        while ready:
            connection = ready.pop()
            if connection.is_open and now - connection.idle_since < LONGEST_IDLE:
                return connection
            connection.abort()
        return None

    async def connect(self, timeout: float) -> Connection:
        """Raises OSError, which includes TimeoutError."""
        async with asyncio.timeout(timeout):
            loop = asyncio.get_running_loop()
            return (await loop.create_connection(self._new_connection, *self._address, ssl=self._tls))[1]

    def close_idle(self, longest: float = LONGEST_IDLE) -> None:
        now = time.monotonic()
        for idle in (self._cooling, self._ready):
            while idle and now - idle[0].idle_since >= longest:
                idle.popleft().abort()

    def _put(self, connection: Connection) -> None:
        connection.idle_since = time.monotonic()
        (self._cooling if connection.was_stream else self._ready).append(connection)


@cache
def _system_trust() -> ssl.SSLContext:
    return ssl.create_default_context()
