"""Serves the inspector's files, and the state that they show."""

import asyncio
import re
import secrets
import time
from collections.abc import Collection
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from itertools import islice

from aiohttp import web

from proxy import __version__
from proxy.diagnosis.capture import RecordingExchange
from proxy.diagnosis.transcript import first_changed_text, preview, transcript
from proxy.gateway.inspector.history import MOST_ROWS, RecentRequests, Summary, summary_of
from proxy.gateway.routing import Target
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.services import Services
from proxy.repairs.names import EXPLANATIONS
from proxy.tasks import spawn
from proxy.wire import codec
from proxy.wire.codec import JsonObject

_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'"
)
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_CHECK_EVERY = 2.0  # seconds between health checks, while someone is looking


class Pages:
    """Serves the inspector's page and the JSON that it shows."""

    def __init__(self, history: RecentRequests, in_flight: Collection[RequestContext], services: Services) -> None:
        self._history = history
        self._in_flight = in_flight
        self._services = services
        self._run = secrets.token_hex(4)  # in every id, so that a link from before a restart finds nothing
        self._checks: dict[str, asyncio.Task[str | None]] = {}

    async def answer(self, request: web.BaseRequest, steps: list[str]) -> web.Response | None:
        match steps:
            case [] if request.path.endswith("/"):
                return web.Response(status=308, headers={"Location": "../ui"})
            case []:
                return _file("index.html")
            case ["state"]:
                return json_response(self._state())
            case ["requests", name] if exchange := self._exchange(name):
                shown = transcript(exchange) | {"difference": self._difference(exchange)}
                return json_response({"transcript": shown, "capture": exchange.export()})
            case ["captures", name] if exchange := self._exchange(name):
                return json_response(exchange.export())
            case [name] if name in _files():
                return _file(name)
        return None

    def _running(self) -> list[RequestContext]:
        return list(islice((it for it in self._in_flight if it.record.endpoint != "other"), MOST_ROWS))

    def _exchange(self, name: str) -> RecordingExchange | None:
        run, _, number = name.rpartition("-")
        if run not in ("", self._run) or not re.fullmatch(r"[0-9]{1,18}", number):
            return None
        live = (context.record.exchange for context in self._running() if context.number == int(number))
        exchange = self._history.captures.get(int(number)) or next(live, None)
        return exchange if isinstance(exchange, RecordingExchange) else None

    def _difference(self, exchange: RecordingExchange) -> JsonObject | None:
        captures = self._history.captures
        for row in self._history.rows:
            if captures.get(row.number) is exchange and row.prompt.cause:
                earlier = captures.get(row.prompt.earlier_request or 0)
                return first_changed_text(earlier, exchange) if earlier else None
        return None

    def _state(self) -> JsonObject:
        routing = self._services.routing()
        history = self._history
        now = time.monotonic()
        running = [
            self._row(summary_of(it, it.record.repairs(), now - it.began), it.record.exchange) for it in self._running()
        ]
        ended = [self._row(row, history.captures.get(row.number)) for row in history.rows]
        targets = {
            target.url or target.engine: target
            for target in (routing.default, *(it for _, it in routing.own_targets))
            if target
        }
        return {
            "run": self._run,
            "version": __version__,
            "now": time.time(),
            "inspect": routing.settings.inspect,
            "has_keys": routing.has_client_keys,
            "explanations": {str(repair): text for repair, text in EXPLANATIONS.items()},
            "requests": sorted(running + ended, key=lambda row: -row["number"]),
            "total": history.total + sum(context.record.endpoint != "other" for context in self._in_flight),
            "repairs": dict(history.repairs.most_common()),
            "engines": [self._engine(target) for target in targets.values()],
        }

    def _row(self, row: Summary, exchange: object) -> JsonObject:
        shown = row._asdict() | {"id": f"{self._run}-{row.number}", "has_text": isinstance(exchange, RecordingExchange)}
        shown["prompt"] = asdict(row.prompt)
        if row.error:
            shown["error"] = row.error._asdict()
        return shown | preview(exchange) if isinstance(exchange, RecordingExchange) else shown

    def _engine(self, target: Target) -> JsonObject:
        if engine := target.engine:
            layers = engine.running.child.gpu_layers if engine.running else 0
            return {
                "name": engine.name,
                "state": engine.state,
                "since": engine.state_since,
                "restarts": engine.restarts,
                "gpu_layers": layers,
            }
        url = target.url or ""
        seen = self._services.upstream.availability(target)
        if time.time() - seen.checked_at > _CHECK_EVERY and (url not in self._checks or self._checks[url].done()):
            self._checks[url] = spawn(seen.check(target), "a health check")
        state = (seen.trouble or "answering") if seen.checked_at else "checking"
        return {"name": url, "state": state, "since": seen.changed_at}


def json_response(value: JsonObject, status: int = 200) -> web.Response:
    return web.Response(body=codec.dumps(value), status=status, content_type="application/json", headers=_PRIVATE)


def _file(name: str) -> web.Response:
    headers = _PRIVATE | {"Content-Security-Policy": _POLICY}
    return web.Response(text=_files()[name], content_type=_TYPES[name.rpartition(".")[2]], headers=headers)


@cache
def _files() -> dict[str, str]:
    return {
        file.name: file.read_text("utf-8") for file in files("proxy.gateway.inspector").joinpath("static").iterdir()
    }
