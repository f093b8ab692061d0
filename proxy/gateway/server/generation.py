"""A request to a generation endpoint: carries out the steps of its exchange, and keeps its client waiting meanwhile."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Mapping

from aiohttp import web
from multidict import CIMultiDict

from proxy.backends.context_growth import largest_size
from proxy.backends.engine_info import EngineInfo
from proxy.backends.questions import Question
from proxy.backends.registry import BACKENDS
from proxy.diagnosis.capture import RecordingExchange
from proxy.engines.prober import TROUBLE
from proxy.exchange.attempt import Attempt
from proxy.exchange.documents import ReadPdf
from proxy.exchange.exchange import Exchange
from proxy.exchange.prepare import EngineRequest
from proxy.exchange.storing import StoreResponse
from proxy.gateway.server.cache_link import CacheLink
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.downstream import Downstream, send_whole
from proxy.gateway.server.engine_link import EngineLink
from proxy.gateway.server.gate import LARGE, Admitted
from proxy.gateway.server.offload import offload
from proxy.gateway.server.relay import Relay
from proxy.gateway.server.services import Services
from proxy.gateway.server.store_link import StoreLink
from proxy.gateway.upstream.client import explain, path_for
from proxy.gateway.upstream.headers import for_generation
from proxy.protocols.apis import Api
from proxy.protocols.gemini import urls as gemini_urls
from proxy.tasks import spawn
from proxy.wire.codec import JsonObject
from proxy.wire.failure import Failure

_SURELY_FITS = 1 << 13  # bytes of a request; so small a one is not worth checking against the context
_FEWEST_BYTES_PER_TOKEN = 2
_LONGEST_HOLD = 16  # keep-alive periods for which the status stays open, where a prompt can't be counted


class Generation:
    """Drives one exchange."""

    def __init__(
        self,
        context: RequestContext,
        api: Api,
        admitted: Admitted,
        services: Services,
        store: StoreLink | None = None,
        downstream: Downstream | None = None,
    ) -> None:
        assert admitted.route
        kind = RecordingExchange if context.settings.inspect else Exchange
        request = admitted.value | admitted.in_url if admitted.in_url else admitted.value
        exchange = kind(api, request, admitted.body, secrets.token_hex(16), int(time.time()))
        context.record.exchange = exchange
        began = context.began
        exchange.request.elapsed = lambda: time.monotonic() - began
        if isinstance(exchange, RecordingExchange):
            exchange.as_sent = admitted.original
            exchange.in_url = admitted.in_url
        self.downstream = downstream or (Downstream(context, api.style.value) if exchange.request.stream else None)
        self._store = store
        self._context = context
        self._exchange = exchange
        self._services = services
        self._route = admitted.route
        self._as_sent = admitted.as_sent
        self._link = EngineLink(context, admitted.route, services)
        self._cache = CacheLink(context, admitted.route, services.caches)
        self._relay: Relay | None = None
        self._size_check: asyncio.Task[None] | None = None

    @property
    def refusal(self) -> Failure | None:
        """The error that the client is about to get, if nothing has gone out yet."""
        reply = self._exchange.reply
        return reply.failure if reply.whole and not self._context.response else None

    async def run(self) -> None:
        context = self._context
        exchange = self._exchange
        context.wait.engine = self._route.target.engine
        async with context.routing.lease(self._route.target):
            with self._cache.cache:
                engine = await self._take_steps()
            self._link.keep(exchange.findings, exchange.api)
            if BACKENDS[engine.kind].can_read_ahead:
                self._cache.read_history_ahead(exchange, self._link.prober(), engine)

    async def _take_steps(self) -> EngineInfo:
        exchange = self._exchange
        profile, engine = await self._link.open()
        if len(exchange.request.body) > LARGE and not (self.downstream and self._context.response):
            self._write(await offload(lambda: exchange.start(profile, engine)))
        else:
            self._write(exchange.start(profile, engine))
        while step := exchange.step:
            if not isinstance(step, Attempt):
                self._write(exchange.answer_question(await self._answer(step)))
                continue
            if self._cache.before(step, engine):
                await self._cache.recall(self._link.prober(), engine)
            if engine.growth:
                await self._attempt_in_its_context(step, engine)
            else:
                await self._attempt(step.request)
            self._cache.after(step)
        return engine

    async def fail(self, failure: Failure) -> web.StreamResponse:
        self._write(self._exchange.fail(failure))
        return await self.respond()

    async def keep_alive(self, now: float) -> None:
        """Called by the sweeper."""
        downstream = self.downstream
        period = self._context.settings.timeouts.keep_alive
        is_in_thread = self._relay is not None and self._relay.is_in_thread
        if downstream is None or self._exchange.is_done or is_in_thread:
            return
        if not downstream.wrote and now - downstream.wrote_at >= period and self._may_commit(now, period):
            downstream.write(self._exchange.keep_alive())
            await downstream.start(self._headers())
        if downstream.wrote:
            downstream.wrote = False
            downstream.wrote_at = now

    def _may_commit(self, now: float, period: float) -> bool:
        """A keep-alive fixes the status at 200, and agents recover from an overflow only if it is a 400."""
        context = self._context
        has_status = context.response or (self._relay and self._relay.status == 200)
        if has_status or now - context.began > _LONGEST_HOLD * period:
            return True
        size = len(self._exchange.request.body)
        engine = self._link.engine
        if engine is None or self._exchange.step is None:
            return size <= _SURELY_FITS
        backend = BACKENDS[engine.kind]
        if backend.can_count and engine.context_size:
            self._size_check = self._size_check or spawn(self._check_size(), "the counting of a prompt")
            return self._size_check.done() and context.interruption is None
        if engine.growth and engine.context_size:
            tokens = largest_size(engine.growth, engine.context_size, self._route.rule.max_context)
            return size <= tokens * _FEWEST_BYTES_PER_TOKEN
        return size <= _SURELY_FITS or not backend.overflows_late

    async def _check_size(self) -> None:
        with contextlib.suppress(*TROUBLE):
            failure = await self._link.prober().run(self._exchange.check_size())
            if failure and not (self._context.response or self._exchange.is_done):
                self._context.interrupt(failure)

    async def _answer(self, step: Question | ReadPdf | StoreResponse) -> JsonObject:
        if isinstance(step, Question):
            return await self._link.ask(step)
        if isinstance(step, StoreResponse):
            assert self._store
            return {"stored": await self._store.save(self._exchange.request.fields, step.response)}
        timeout = self._context.settings.timeouts.document
        return {"text": await self._services.pdfs.text_of(step.data_url, timeout)}

    async def _attempt_in_its_context(self, attempt: Attempt, engine: EngineInfo) -> None:
        """Requests that arrive meanwhile must ask for no smaller a context, or the model is loaded to and fro."""
        assert engine.growth
        sizes = self._services.contexts.of(self._link.base, engine.growth)
        size = attempt.request.context_size or 0
        with sizes.asked_for(size):
            await self._attempt(attempt.request)
        if engine.context_size and size > engine.context_size:
            sizes.note_growth(engine.context_size, size, has_helped=attempt.status < 400)

    async def _attempt(self, request: EngineRequest) -> None:
        context = self._context
        exchange = self._exchange
        upstream = self._services.upstream
        target = self._route.target
        try:
            connection = await self._link.connect(request)
        except Failure as failure:
            self._write(exchange.broke_off(failure, was_sent=False))
            return
        as_sent = self._as_sent if request.body is exchange.request.body else None
        headers = for_generation(
            context.request,
            target,
            passes_key=context.passes_key,
            is_as_sent=as_sent is not None,
            is_translated=request.api is not exchange.api,
        )
        base = self._link.base
        path = upstream.pool(base, target).prefix + self._path(request.api)
        relay = self._relay = Relay(context, exchange, self.downstream, base, upstream.availability(target))
        if await relay.run(connection, path, headers, as_sent or request.body):
            self._services.cors.learn(context.request, relay.headers)
        else:
            self._write(exchange.broke_off(explain(None, base, context.request), was_sent=True))

    def _path(self, api: Api) -> str:
        """Another endpoint stands under the same prefix as the client's."""
        path = path_for(self._link.base, self._context.request)
        if api is self._exchange.api and api.is_at:
            return gemini_urls.with_model(path, self._exchange.request.model)
        if api is self._exchange.api:
            return path
        own = self._exchange.api.path
        prefix = self._context.path.removesuffix(own) if self._context.path.endswith(own) else ""
        return (path[: len(prefix)] if path.lower().startswith(prefix) else "") + api.path

    def _write(self, data: bytes) -> None:
        if data and self.downstream:
            self.downstream.write(data)

    def _headers(self) -> Mapping[str, str]:
        relay = self._relay
        return (
            relay.headers if relay and relay.status == 200 else self._services.cors.headers_for(self._context.request)
        )

    async def respond(self) -> web.StreamResponse:
        reply = self._exchange.reply
        relay = self._relay
        self._context.record.failure = reply.failure
        if self._size_check:
            self._size_check.cancel()
        if (whole := reply.whole) is None:
            assert self.downstream
            return await self.downstream.start(self._headers())
        is_answered = relay is not None and relay.status != 0
        headers = relay.headers if relay and is_answered else CIMultiDict(self._headers())
        says_json = "json" in headers.get("Content-Type", "").removesuffix("ndjson")
        is_engines_error = whole.is_engines and whole.status >= 300
        if not (says_json or is_engines_error):
            headers["Content-Type"] = "application/json"
        if whole.status in (429, 503):
            headers.setdefault("Retry-After", "1")
        return await send_whole(self._context, whole.status, whole.body, headers)
