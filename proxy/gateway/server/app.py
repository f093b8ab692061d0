"""The life of a request: admit it, hand it to its handler, turn a failure into an error, and report."""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable
from functools import partial

from aiohttp import web

from proxy.config.settings import Settings
from proxy.engines.discovery import Discovery
from proxy.engines.launcher import launch
from proxy.engines.supervisor import Supervisor
from proxy.gateway.documents.pdf_reader import PdfReader
from proxy.gateway.inspector.history import RecentRequests
from proxy.gateway.inspector.pages import Pages
from proxy.gateway.log import Log
from proxy.gateway.metrics import Metrics
from proxy.gateway.report import Reporter
from proxy.gateway.routing import Routing
from proxy.gateway.server import own_paths
from proxy.gateway.server.access import Access, is_preflight, with_key_in_header
from proxy.gateway.server.addresses import tidied
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.cors import CorsMemory
from proxy.gateway.server.dispatch import Dispatcher
from proxy.gateway.server.downstream import Downstream, drain
from proxy.gateway.server.gate import Budget, read_body
from proxy.gateway.server.generation import Generation
from proxy.gateway.server.passthrough import answer_preflight, pass_through
from proxy.gateway.server.responses_socket import ResponsesSocket
from proxy.gateway.server.services import Services
from proxy.gateway.server.websocket import REFUSED
from proxy.gateway.upstream.client import Upstream
from proxy.gateway.upstream.contexts import Contexts
from proxy.gateway.upstream.prompt_caches import PromptCaches
from proxy.protocols.apis import RESPONSES, Api, api_at, api_for_errors, normal_path
from proxy.store.opening import Store
from proxy.wire import codec
from proxy.wire.failure import Failure, client_failure

CLIENT_LEFT = 499  # nginx's name for it

log = logging.getLogger("wiremend")


def shutting_down() -> Failure:
    return Failure(503, "shutting_down", "wiremend is shutting down.", culprit="wiremend")


class Gateway:
    """Owns what outlives a request, and serves each one."""

    def __init__(self, lines: Log) -> None:
        self.in_flight: dict[RequestContext, Generation | None] = {}
        self.draining = False
        self.routing: Routing
        self._lines = lines
        self._numbers = itertools.count(1)
        upstream = Upstream()
        metrics = Metrics(lambda: lines.dropped)
        self._history = RecentRequests()
        self.services = Services(
            upstream=upstream,
            discovery=Discovery(),
            budget=Budget(),
            cors=CorsMemory(),
            contexts=Contexts(),
            pdfs=PdfReader(),
            store=Store(),
            caches=PromptCaches(metrics.count_remedy),
            routing=lambda: self.routing,
        )
        self.dispatcher = Dispatcher(self.services, self.in_flight.__setitem__)
        self.supervisor = Supervisor(
            partial(launch, session=upstream.unpooled), lambda name: metrics.restarts.labels(name).inc()
        )
        self._reporter = Reporter(lines, metrics, self._history)
        pages = Pages(self._history, self.in_flight.keys(), self.services)
        self._own = own_paths.OwnPaths(metrics, pages, self._why_not_ready)
        metrics.requests_in_flight.set_function(lambda: len(self.in_flight))
        metrics.streams_in_flight.set_function(self._count_streams)

    def configure(self, settings: Settings) -> None:
        """Raises ConfigError, and then the old settings stay."""
        self.routing = Routing(settings, self.supervisor)
        self._access = Access(settings)
        self._lines.as_json = settings.log_format == "json"
        self.services.discovery.read_files(rule.tokenizer for rule in settings.models if rule.tokenizer)
        self.services.store.configure(settings.store, settings.limits.store_bytes)
        if not settings.inspect:
            self._history.forget_text()

    async def close(self) -> None:
        self.services.caches.close()
        await asyncio.gather(self.supervisor.close(), self.services.discovery.close(), self.services.pdfs.close())
        await asyncio.gather(self.services.upstream.close(), self.services.store.close())

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        context = self._new_context(request)
        if _is_own(context.path):
            return await self._serve(context, self._answer_own(context), is_own=True)
        return await self._serve(context, self._forward(context))

    def _count_streams(self) -> int:
        return sum(1 for generation in self.in_flight.values() if generation and generation.downstream)

    def _new_context(self, request: web.BaseRequest) -> RequestContext:
        task = asyncio.current_task()
        assert task
        request = tidied(request)
        path = normal_path(request.raw_path)
        if "?" in request.raw_path:
            request = with_key_in_header(request, path)
        number = 0 if _is_own(path) else next(self._numbers)
        return RequestContext(number, request, path, self.routing, task, time.monotonic())

    async def _serve(
        self, context: RequestContext, handler: Awaitable[web.StreamResponse], *, is_own: bool = False
    ) -> web.StreamResponse:
        record = context.record
        try:
            response = await self._answer(context, handler)
            record.status = response.status
            if context.response:
                await drain(context, 0)
        except asyncio.CancelledError:
            record.status = CLIENT_LEFT
            raise
        except ConnectionError:
            response = _drop(context)
            record.status = CLIENT_LEFT
        finally:
            self.in_flight.pop(context, None)
            self.services.budget.release(context)
            if not is_own or record.failure:
                self._reporter.report(context)
        return response

    async def _answer(self, context: RequestContext, handler: Awaitable[web.StreamResponse]) -> web.StreamResponse:
        """The one place where a failure becomes a response."""
        try:
            return await handler
        except Failure as error:
            failure = error
        except asyncio.CancelledError:
            if context.interruption is None or context.task.uncancel():
                raise
            failure = context.interruption
        except ConnectionError:
            raise
        except Exception:
            log.exception("A bug in wiremend ended request %d.", context.number)
            message = "wiremend failed on this request. Its log has the details."
            failure = Failure(500, "internal_error", message, culprit="wiremend")
        context.record.failure = failure.with_traceback(None)
        generation = self.in_flight.get(context)
        if generation and (generation.downstream or not context.response):
            return await generation.fail(failure)
        return _drop(context) if context.response else self._error_response(context, failure)

    async def _answer_own(self, context: RequestContext) -> web.StreamResponse:
        # A health probe has no key and, from outside a container, may name any host.
        if context.path != own_paths.HEALTH or self._access.is_on_loopback:
            self._access.check_host(context.request)
        if context.path != own_paths.HEALTH:
            self._access.check_key(context.request)
        return await self._own.answer(context.request, context.path)

    async def _forward(self, context: RequestContext) -> web.StreamResponse:
        request = context.request
        api = api_at(context.path) if request.method == "POST" else None
        self._let_in(context, api)
        if api:
            return await self.dispatcher.generate(context, api, await read_body(context, self.services.budget))
        if is_preflight(request):
            return await answer_preflight(context, self.services)
        try:
            return await pass_through(context, self.services)
        except Failure as failure:
            if failure.code != REFUSED or failure.status in (401, 403) or api_at(context.path) is not RESPONSES:
                raise
        return await ResponsesSocket(lambda: self._new_context(request), self._serve_message).run(context)

    async def _serve_message(self, context: RequestContext, body: bytes, downstream: Downstream) -> web.StreamResponse:
        async def generate() -> web.StreamResponse:
            self._let_in(context, RESPONSES)
            self.services.budget.claim(context, len(body))
            return await self.dispatcher.generate(context, RESPONSES, body, downstream)

        return await self._serve(context, generate())

    def _let_in(self, context: RequestContext, api: Api | None) -> None:
        """Raises a Failure."""
        request = context.request
        context.record.endpoint = api.name if api else "other"
        self._access.check_host(request)
        context.client_key = self._access.check_key(request)
        if not request.raw_path.startswith("/"):
            raise client_failure("invalid_path", "wiremend is no forward proxy. Send a path that starts with a slash.")
        if self.draining:
            raise shutting_down()
        limit = context.settings.limits.requests
        if len(self.in_flight) >= limit:
            raise Failure(429, "too_many_requests", f"{limit} requests are already in flight.", culprit="wiremend")
        self.in_flight[context] = None

    def _error_response(self, context: RequestContext, failure: Failure) -> web.StreamResponse:
        headers = dict(self.services.cors.headers_for(context.request))
        if failure.status in (429, 503):
            headers["Retry-After"] = "1"
        if failure.status == 401:
            headers["WWW-Authenticate"] = 'Basic realm="wiremend"' if _is_own(context.path) else "Bearer"
        body = codec.dumps(api_for_errors(context.path).error_body(failure))
        return web.Response(status=failure.status, body=body, content_type="application/json", headers=headers)

    async def _why_not_ready(self) -> str | None:
        return shutting_down().message if self.draining else await self.services.upstream.why_not_ready(self.routing)


def _is_own(path: str) -> bool:
    return f"{path}/".startswith(own_paths.PREFIX)


def _drop(context: RequestContext) -> web.StreamResponse:
    """Break the connection, which is all that tells a client that a body of unknown form is incomplete."""
    if context.request.transport:
        context.request.transport.close()
    return web.Response(status=CLIENT_LEFT) if context.response is None else context.response
