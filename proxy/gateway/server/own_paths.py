"""The paths under `/_wiremend/`."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from proxy import __version__
from proxy.gateway.inspector.pages import Pages, json_response
from proxy.gateway.metrics import Metrics
from proxy.wire.failure import client_failure

PREFIX = "/_wiremend/"
HEALTH = f"{PREFIX}health"


class OwnPaths:
    def __init__(self, metrics: Metrics, inspector: Pages, why_not_ready: Callable[[], Awaitable[str | None]]) -> None:
        self._metrics = metrics
        self._inspector = inspector
        self._why_not_ready = why_not_ready

    async def answer(self, request: web.BaseRequest, path: str) -> web.Response:
        if request.method not in ("GET", "HEAD"):
            raise client_failure("method_not_allowed", "wiremend's own paths take only GET.", 405)
        match path.removeprefix(PREFIX).split("/"):
            case ["health"]:
                return json_response({"status": "ok", "version": __version__})
            case ["ready"]:
                if reason := await self._why_not_ready():
                    return json_response({"status": "not ready", "reason": reason}, 503)
                return json_response({"status": "ready"})
            case ["metrics"]:
                return web.Response(
                    body=generate_latest(self._metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
                )
            case ["ui", *rest] if (response := await self._inspector.answer(request, rest)) is not None:
                return response
        raise client_failure("not_found", f"No such path. There are health, ready, metrics and ui under {PREFIX}.", 404)
