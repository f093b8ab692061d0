"""The paths under `/_wiremend/`."""

import base64
import hashlib
import re
from collections.abc import Awaitable, Callable
from functools import cache
from importlib.resources import files

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from proxy import __version__
from proxy.gateway.inspector import Inspector
from proxy.gateway.metrics import Metrics
from proxy.wire import codec
from proxy.wire.codec import JsonObject
from proxy.wire.failure import client_failure

PREFIX = "/_wiremend"
HEALTH = f"{PREFIX}/health"

_CAPTURE = re.compile(r"/ui/captures/(\d{1,18})")
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class OwnPaths:
    def __init__(
        self,
        metrics: Metrics,
        inspector: Inspector,
        state: Callable[[], JsonObject],
        why_not_ready: Callable[[], Awaitable[str | None]],
    ) -> None:
        self._metrics = metrics
        self._inspector = inspector
        self._state = state
        self._why_not_ready = why_not_ready

    async def answer(self, request: web.BaseRequest, path: str) -> web.Response:
        if request.method not in ("GET", "HEAD"):
            raise client_failure("method_not_allowed", "wiremend's own paths take only GET.", 405)
        name = path.removeprefix(PREFIX)
        if name == "/health":
            return _json({"status": "ok", "version": __version__})
        if name == "/ready":
            reason = await self._why_not_ready()
            return _json({"status": "not ready", "reason": reason}, 503) if reason else _json({"status": "ready"})
        if name == "/metrics":
            return web.Response(
                body=generate_latest(self._metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
            )
        if name == "/ui":
            page, policy = _page()
            return web.Response(
                text=page, content_type="text/html", headers=_PRIVATE | {"Content-Security-Policy": policy}
            )
        if name == "/ui/state":
            return _json(self._state())
        if (found := _CAPTURE.fullmatch(name)) and (capture := self._inspector.captures.get(int(found[1]))):
            return _json(capture.export())
        raise client_failure(
            "not_found", f"No such path. There are health, ready, metrics and ui under {PREFIX}/.", 404
        )


def _json(value: JsonObject, status: int = 200) -> web.Response:
    return web.Response(body=codec.dumps(value), status=status, content_type="application/json", headers=_PRIVATE)


@cache
def _page() -> tuple[str, str]:
    """Return the page, and a policy under which only its own script runs."""
    page = files("proxy.gateway").joinpath("inspector.html").read_text("utf-8")
    script = page.partition("<script>")[2].partition("</script>")[0]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    rules = ("default-src 'none'", f"script-src 'sha256-{digest}'", "style-src 'unsafe-inline'", "connect-src 'self'")
    return page, "; ".join((*rules, "img-src data:", "frame-ancestors 'none'"))
