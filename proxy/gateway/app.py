"""The life of a request: admit it, hand it to its handler, turn a failure into an error, and report."""

import asyncio
import itertools
import logging
import secrets
import time

from aiohttp import web

from proxy.config.settings import Settings
from proxy.engines.discovery import Discovery
from proxy.engines.supervisor import Supervisor
from proxy.gateway import own_paths
from proxy.gateway.access import Access
from proxy.gateway.cors import CorsMemory
from proxy.gateway.gate import Budget
from proxy.gateway.generation import generate
from proxy.gateway.inspector import Inspector
from proxy.gateway.log import Log
from proxy.gateway.metrics import Metrics
from proxy.gateway.model_list import list_models, lists_several
from proxy.gateway.passthrough import pass_through
from proxy.gateway.readiness import why_not_ready
from proxy.gateway.report import Reporter
from proxy.gateway.routing import Routing
from proxy.gateway.services import Services
from proxy.gateway.upstream import Upstream
from proxy.gateway.visit import Visit
from proxy.protocols.endpoints import endpoint_at, error_protocol, normal_path
from proxy.wire import codec
from proxy.wire.failure import Failure, client_failure

CLIENT_LEFT = 499  # nginx's name for it

log = logging.getLogger("wiremend")


def shutting_down() -> Failure:
    return Failure(503, "shutting_down", "wiremend is shutting down.", culprit="wiremend")


class Gateway:
    def __init__(self, lines: Log) -> None:
        self.visits: dict[Visit, None] = {}
        self.draining = False
        self._lines = lines
        self._numbers = itertools.count(1)
        discovery, metrics = Discovery(), Metrics()
        self._inspector = Inspector()
        self._services = Services(Upstream(discovery), discovery, Budget(), CorsMemory(), secrets.token_hex(16))
        self.supervisor = Supervisor(self._services.upstream.unpooled, lambda name: metrics.restarts.labels(name).inc())
        self._reporter = Reporter(lines, metrics, self._inspector)
        self._own = own_paths.OwnPaths(
            metrics,
            self._inspector,
            lambda: self._inspector.state(self.visits, self.routing, self.supervisor.engines.values()),
            self._why_not_ready,
        )
        metrics.requests_in_flight.set_function(lambda: len(self.visits))
        metrics.streams_in_flight.set_function(lambda: sum(visit.downstream is not None for visit in self.visits))

    def configure(self, settings: Settings) -> None:
        """Raises ConfigError, and then the old settings stay."""
        self.routing = Routing(settings, self.supervisor)
        self._access = Access(settings)
        self._lines.as_json = settings.log_format == "json"
        self._services.discovery.read_files(rule.tokenizer for rule in settings.models if rule.tokenizer)
        if not settings.inspect:
            self._inspector.captures.clear()

    async def close(self) -> None:
        await asyncio.gather(self.supervisor.close(), self._services.discovery.close())
        await self._services.upstream.close()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        task, path = asyncio.current_task(), normal_path(request.raw_path)
        assert task
        visit = Visit(next(self._numbers), request, path, self.routing, task, time.monotonic())
        is_own = path == own_paths.PREFIX or path.startswith(f"{own_paths.PREFIX}/")
        try:
            response = await (self._answer_own(visit) if is_own else self._forward(visit))
        except Failure as failure:
            response = self._fail(visit, failure)
        except asyncio.CancelledError:
            if visit.interruption is None or task.uncancel():
                visit.status = CLIENT_LEFT
                raise
            response = self._fail(visit, visit.interruption)
        except ConnectionError:
            response = web.Response(status=CLIENT_LEFT) if request.transport is None else self._drop(visit)
            visit.status = CLIENT_LEFT
        except Exception:
            log.exception("A bug in wiremend ended request %d.", visit.number)
            message = "wiremend failed on this request. Its log has the details."
            response = self._fail(visit, Failure(500, "internal_error", message, culprit="wiremend"))
        else:
            visit.status = response.status
        finally:
            self.visits.pop(visit, None)
            self._services.budget.used -= visit.body_size
            if not is_own or visit.failure:
                self._reporter.report(visit)
        return response

    async def _answer_own(self, visit: Visit) -> web.StreamResponse:
        # A health probe has no key and, from outside a container, may name any host.
        if visit.path != own_paths.HEALTH or self._access.is_on_loopback:
            self._access.check_host(visit.request)
        if visit.path != own_paths.HEALTH:
            self._access.check_key(visit.request)
        return await self._own.answer(visit.request, visit.path)

    async def _forward(self, visit: Visit) -> web.StreamResponse:
        request, limit = visit.request, visit.routing.settings.limits.requests
        endpoint = endpoint_at(visit.path) if request.method == "POST" else None
        visit.endpoint = endpoint.name if endpoint else "other"
        self._access.check_host(request)
        self._access.check_key(request)
        if not request.raw_path.startswith("/"):
            raise client_failure("invalid_path", "wiremend is no forward proxy. Send a path that starts with a slash.")
        if self.draining:
            raise shutting_down()
        if len(self.visits) >= limit:
            raise Failure(429, "too_many_requests", f"{limit} requests are already in flight.", culprit="wiremend")
        self.visits[visit] = None
        if endpoint:
            return await generate(visit, endpoint, self._services)
        if request.method == "GET" and visit.path in ("/v1/models", "/models") and lists_several(visit.routing):
            return await list_models(visit, self._services)
        return await pass_through(visit, self._services)

    def _fail(self, visit: Visit, failure: Failure) -> web.StreamResponse:
        """The one place where a failure becomes a response."""
        visit.failure = failure
        if visit.relayed is not None:
            visit.status = visit.relayed.status
            return self._drop(visit)
        if visit.downstream and visit.downstream.response is not None and visit.mender:
            visit.status = 200
            visit.downstream.write(visit.mender.fail(failure))
            return visit.downstream.response
        visit.status = failure.status
        headers = dict(self._services.cors.headers_for(visit.request))
        if failure.status in (429, 503):
            headers["Retry-After"] = "1"
        if failure.status == 401:
            headers["WWW-Authenticate"] = (
                'Basic realm="wiremend"' if visit.path.startswith(own_paths.PREFIX) else "Bearer"
            )
        body = codec.dumps(error_protocol(visit.path).error_body(failure))
        return web.Response(status=failure.status, body=body, content_type="application/json", headers=headers)

    @staticmethod
    def _drop(visit: Visit) -> web.StreamResponse:
        """Break the connection, which is all that tells a client that a body of unknown form is incomplete."""
        if visit.request.transport:
            visit.request.transport.close()
        return web.Response(status=CLIENT_LEFT) if visit.relayed is None else visit.relayed

    async def _why_not_ready(self) -> str | None:
        return (
            shutting_down().message
            if self.draining
            else await why_not_ready(self.routing, self._services.upstream.unpooled)
        )
