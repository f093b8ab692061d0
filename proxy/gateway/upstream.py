"""Connections to engines, and the headers that cross the proxy."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, TypeVar

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from proxy.engines.discovery import Discovery
from proxy.engines.probes import Prober
from proxy.gateway.access import is_preflight
from proxy.gateway.engine_call import LARGEST_HEADER, MOST_HEADERS, Reply, post
from proxy.gateway.routing import Target
from proxy.gateway.visit import Visit
from proxy.wire.failure import Failure, client_failure, engine_failure

T = TypeVar("T")

_HOP_BY_HOP = (
    "Keep-Alive",
    "Proxy-Authenticate",
    "Proxy-Authorization",
    "TE",
    "Trailer",
    "Transfer-Encoding",
    "Upgrade",
)
_CREDENTIALS = ("Authorization", "x-api-key")
_IDLE_SECONDS = 2.0  # engines close idle sockets at 5 s
_WAITS_FOR_RESTART = 100


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
        max_line_size=LARGEST_HEADER,
        max_field_size=LARGEST_HEADER,
        max_headers=MOST_HEADERS,
    )


def end_to_end(headers: CIMultiDictProxy[str], *dropped: str) -> CIMultiDict[str]:
    kept = headers.copy()
    for listed in kept.popall("Connection", ()):
        dropped += tuple(name.strip() for name in listed.split(","))
    for name in _HOP_BY_HOP + dropped:
        kept.popall(name, None)
    return kept


class Upstream:
    def __init__(self, discovery: Discovery) -> None:
        self._pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS)
        # llama-server closes the socket after every stream without saying so, so a stream gets one of its own.
        self._no_pool = aiohttp.TCPConnector(limit=0, force_close=True)
        self.pooled, self.unpooled = _session(self._pool), _session(self._no_pool)
        self._discovery = discovery

    async def close(self) -> None:
        await asyncio.gather(self.pooled.close(), self.unpooled.close())

    def headers(self, visit: Visit, target: Target, *dropped: str) -> CIMultiDict[str]:
        has_own_keys = bool(visit.routing.settings.api_keys)
        headers = end_to_end(visit.request.headers, "Host", "Expect", *dropped)
        if has_own_keys or target.key:
            for name in _CREDENTIALS:
                headers.popall(name, None)
        if target.key and not is_preflight(visit.request):
            headers["Authorization"] = f"Bearer {target.key}"
        return headers

    def prober(self, visit: Visit, target: Target, base: str) -> Prober:
        headers = self.headers(visit, target)
        return Prober(
            self.unpooled, base, {name: headers[name] for name in _CREDENTIALS if name in headers}, target.options
        )

    async def generate(
        self, visit: Visit, target: Target, headers: CIMultiDict[str], body: bytes, *, streams: bool, pooled: bool
    ) -> Reply:
        request, timeout = visit.request, _timeout(visit.routing.settings.timeouts.connect)
        connector, ssl = self._pool if pooled else self._no_pool, target.options.get("ssl", True)
        if not pooled:
            headers["Connection"] = "close"

        def send(base: str) -> Awaitable[Reply]:
            return post(
                connector, base, path_for(base, request), headers, body, ssl=ssl, timeout=timeout, streams=streams
            )

        return await self._once(send, request, target, may_wait=True)

    async def relay(
        self, visit: Visit, target: Target, headers: CIMultiDict[str], data: Any, *, pooled: bool
    ) -> aiohttp.ClientResponse:
        request, timeout = visit.request, _timeout(visit.routing.settings.timeouts.connect)

        def send(base: str) -> Awaitable[aiohttp.ClientResponse]:
            return (self.pooled if pooled else self.unpooled).request(
                request.method,
                url_for(base, request),
                data=data,
                headers=headers,
                allow_redirects=False,
                timeout=timeout,
                **target.options,
            )

        return await self._once(send, request, target, may_wait=isinstance(data, bytes | None))

    async def _once(
        self, send: Callable[[str], Awaitable[T]], request: web.BaseRequest, target: Target, *, may_wait: bool
    ) -> T:
        """Send a request once. It is tried again only if no connection was made, to an engine that is restarting."""
        waits = 0
        while True:
            base = await base_url(target)
            try:
                answer = await send(base)
            except (aiohttp.ClientError, TimeoutError) as error:
                self._discovery.doubt(base)
                target.state = "unreachable"
                waits += 1
                is_restarting = target.engine and isinstance(error, aiohttp.ClientConnectorError)
                if not (may_wait and is_restarting and waits < _WAITS_FOR_RESTART):
                    raise explain(error, base, request) from None
            else:
                target.state = "answering"
                return answer
            await asyncio.sleep(0.1)


async def base_url(target: Target) -> str:
    return (await target.engine.ready()).url if target.engine else target.url or ""


def path_for(base: str, request: web.BaseRequest) -> str:
    if base.count("/") > 2 and ".." in request.path.replace("\\", "/").split("/"):
        raise client_failure("invalid_path", "The path may not climb out of the upstream's with `..`.")
    return request.raw_path


def url_for(base: str, request: web.BaseRequest) -> URL:
    return URL(base + path_for(base, request), encoded=True)


def explain(error: Exception, base: str, request: web.BaseRequest) -> Failure:
    tried = f"{request.method} {base}{request.raw_path.partition('?')[0]}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = f"its certificate is not trusted ({error.certificate_error}); set ca_file for an own authority"
    elif isinstance(error, aiohttp.ClientConnectorError):
        cause = str(error.os_error.strerror or error.os_error)
    elif isinstance(error, TimeoutError):
        cause = "connecting timed out"
    else:
        # The error's own words may quote the query or the headers.
        return engine_failure(
            "engine_disconnected", f"The engine sent no valid response to {tried} ({type(error).__name__})."
        )
    return engine_failure("engine_unreachable", f"The engine could not be reached for {tried}: {cause}.")


@lru_cache(maxsize=4)
def _timeout(connect: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, sock_connect=connect)
