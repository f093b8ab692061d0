"""All that the gateway keeps toward engines: a pool for generation, sessions for the rest, and who is up."""

import asyncio
import ssl
from typing import Any

import aiohttp
from aiohttp import web
from yarl import URL

from proxy.engines.prober import Prober
from proxy.gateway.routing import Routing, Target
from proxy.gateway.upstream.availability import Availability
from proxy.gateway.upstream.headers import CREDENTIALS, add_bearer, for_engine
from proxy.gateway.upstream.pool import LONGEST_IDLE, Pool
from proxy.wire.failure import Failure, client_failure, engine_failure

LARGEST_HEADER = 1 << 16
MOST_HEADERS = 512


class Upstream:
    def __init__(self) -> None:
        self.pooled = _session(keepalive_timeout=LONGEST_IDLE)
        self.unpooled = _session(force_close=True)
        self._pools: dict[tuple[str, ssl.SSLContext | None], Pool] = {}
        self._availability: dict[object, Availability] = {}

    def pool(self, base: str, target: Target) -> Pool:
        key = base, target.options.get("ssl")
        return self._pools.get(key) or self._pools.setdefault(key, Pool(*key))

    def availability(self, target: Target) -> Availability:
        key = target.identity
        return self._availability.get(key) or self._availability.setdefault(key, Availability(self.unpooled))

    def prober(self, request: web.BaseRequest, target: Target, base: str, *, passes_key: bool) -> Prober:
        headers = for_engine(request, target, passes_key=passes_key)
        add_bearer(headers)
        keys = {name: headers[name] for name in CREDENTIALS if name in headers}
        return Prober(self.unpooled, base, keys, target.options)

    async def why_not_ready(self, routing: Routing) -> str | None:
        """With several engines, one that can serve is enough: the others' faults must not take it out of service."""
        reasons = await asyncio.gather(*map(self._trouble, routing.main_targets))
        return " ".join(filter(None, reasons)) if all(reasons) else None

    def close_idle(self) -> None:
        for pool in self._pools.values():
            pool.close_idle()

    async def close(self) -> None:
        for pool in self._pools.values():
            pool.close_idle(0)
        for availability in self._availability.values():
            availability.close()
        await asyncio.gather(self.pooled.close(), self.unpooled.close())

    async def _trouble(self, target: Target) -> str | None:
        if engine := target.engine:
            can_serve = engine.state in ("ready", "stopped") or (
                engine.state == "starting" and not engine.starts_at_once
            )
            return None if can_serve else f"The engine for {engine.name} is {engine.state}."
        trouble = await self.availability(target).check(target)
        return trouble and f"{target.url} {trouble}."


def path_for(base: str, request: web.BaseRequest) -> str:
    if base.count("/") > 2 and ".." in request.path.replace("\\", "/").split("/"):
        raise client_failure("invalid_path", "The path may not climb out of the upstream's with `..`.")
    return request.raw_path


def url_for(base: str, request: web.BaseRequest) -> URL:
    return URL(base + path_for(base, request), encoded=True)


def explain(error: Exception | None, base: str, request: web.BaseRequest) -> Failure:
    """Say why no response came. An error's own words are left out where they may quote the query or the headers."""
    tried = f"{request.method} {base}{request.raw_path.partition('?')[0]}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    elif isinstance(error, aiohttp.ClientConnectorError):
        error = error.os_error
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = f"its certificate is not trusted ({error}); set ca_file for an own authority"
    elif isinstance(error, TimeoutError):
        cause = "connecting timed out"
    elif isinstance(error, OSError) and not isinstance(error, aiohttp.ClientError):
        cause = str(error.strerror or error)
    else:
        return engine_failure("engine_disconnected", f"The engine sent no valid response to {tried}.")
    return engine_failure("engine_unreachable", f"The engine could not be reached for {tried}: {cause}.")


def _session(**pooling: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, **pooling),
        timeout=aiohttp.ClientTimeout(total=None),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
        max_line_size=LARGEST_HEADER,
        max_field_size=LARGEST_HEADER,
        max_headers=MOST_HEADERS,
    )
