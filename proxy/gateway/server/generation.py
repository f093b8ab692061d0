"""A request to a generation endpoint: carries out the steps of its exchange, and keeps its client waiting meanwhile."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import replace

from aiohttp import web
from multidict import CIMultiDict

from proxy.diagnosis.capture import RecordingExchange
from proxy.engines.discovery import Discovered
from proxy.engines.prober import TROUBLE, Prober
from proxy.exchange.attempt import Attempt
from proxy.exchange.engine_info import Question
from proxy.exchange.exchange import Exchange
from proxy.exchange.outgoing import EngineRequest
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.downstream import Downstream, send_whole
from proxy.gateway.server.gate import LARGE, Admitted
from proxy.gateway.server.offload import offload
from proxy.gateway.server.relay import Relay
from proxy.gateway.server.services import Services
from proxy.gateway.upstream.client import explain, path_for
from proxy.gateway.upstream.connection import Connection
from proxy.gateway.upstream.headers import for_generation
from proxy.protocols.apis import CHAT, Api
from proxy.tasks import spawn
from proxy.wire.codec import JsonObject
from proxy.wire.failure import Failure, engine_failure

_SURELY_FITS = 1 << 13  # bytes of a request; so small a one is not worth checking against the context
_LONGEST_HOLD = 16  # keep-alive periods for which the status stays open, where a prompt can't be counted
_QUESTION_TIMEOUT = 5.0
_MOST_CONNECTS = 20  # to an engine that seems to be back


class Generation:
    def __init__(self, context: RequestContext, api: Api, admitted: Admitted, services: Services) -> None:
        assert admitted.route
        kind = RecordingExchange if context.routing.settings.inspect else Exchange
        exchange = context.record.exchange = kind(
            api, admitted.value, admitted.body, f"{services.seed}{context.number}", int(time.time())
        )
        if isinstance(exchange, RecordingExchange):
            exchange.as_sent = admitted.original
        self.downstream = Downstream(context, api.style.value) if exchange.request.stream else None
        self._context = context
        self._exchange = exchange
        self._services = services
        self._route = admitted.route
        self._as_sent = admitted.as_sent
        self._base = ""
        self._discovered: Discovered | None = None
        self._relay: Relay | None = None
        self._size_check: asyncio.Task[None] | None = None

    async def run(self) -> web.StreamResponse:
        context, exchange, route = self._context, self._exchange, self._route
        context.wait.engine = route.target.engine
        async with context.routing.lease(route.target):
            discovered = await self._discover()
            from_files = (
                await self._services.discovery.about_files(route.rule.tokenizer) if route.rule.tokenizer else None
            )
            running = route.target.engine and route.target.engine.running
            profile = context.routing.profile(route, (from_files, discovered.model, running.model if running else None))
            if len(exchange.request.body) > LARGE and not (self.downstream and context.response):
                self._write(await offload(lambda: exchange.start(profile, discovered.engine)))
            else:
                self._write(exchange.start(profile, discovered.engine))
            while step := exchange.step:
                if isinstance(step, Attempt):
                    await self._attempt(step.request)
                else:
                    self._write(exchange.answer_question(await self._ask(step)))
        return await self._respond()

    async def fail(self, failure: Failure) -> web.StreamResponse:
        self._write(self._exchange.fail(failure))
        return await self._respond()

    async def keep_alive(self, now: float) -> None:
        """Called by the sweeper."""
        downstream, period = self.downstream, self._context.routing.settings.timeouts.keep_alive
        if downstream is None or self._exchange.is_done or (self._relay and self._relay.is_in_thread):
            return
        if not downstream.wrote and now - downstream.wrote_at >= period and self._may_commit(now, period):
            downstream.write(self._exchange.keep_alive())
            await downstream.start(self._headers())
        if downstream.wrote:
            downstream.wrote, downstream.wrote_at = False, now

    def _may_commit(self, now: float, period: float) -> bool:
        """A keep-alive fixes the status at 200, and agents recover from an overflow only if it is a 400."""
        context, engine = self._context, self._discovered and self._discovered.engine
        if (
            context.response
            or (self._relay and self._relay.status == 200)
            or now - context.began > _LONGEST_HOLD * period
        ):
            return True
        size = len(self._exchange.request.body)
        if engine and engine.can_count and engine.context_size and self._exchange.step:
            self._size_check = self._size_check or spawn(self._check_size(), "the counting of a prompt")
            return self._size_check.done() and context.interruption is None
        return size <= _SURELY_FITS or bool(
            engine and self._exchange.step and engine.kind in ("ollama", "unknown", "llama-swap")
        )

    async def _check_size(self) -> None:
        with contextlib.suppress(*TROUBLE):
            failure = await self._prober().run(self._exchange.check_size())
            if failure and not (self._context.response or self._exchange.is_done):
                self._context.interrupt(failure)

    async def _discover(self) -> Discovered:
        self._base = await self._route.target.base_url()
        self._discovered = await self._services.discover(self._context, self._route, self._base)
        return self._discovered

    async def _attempt(self, request: EngineRequest) -> None:
        context, exchange, services = self._context, self._exchange, self._services
        target = self._route.target
        try:
            connection = await self._connect(request)
        except Failure as failure:
            self._write(exchange.broke_off(failure, was_sent=False))
            return
        is_as_sent = request.body is exchange.request.body and self._as_sent is not None
        body = self._as_sent if is_as_sent and self._as_sent else request.body
        headers = for_generation(
            context.request,
            target,
            passes_key=context.passes_key,
            is_as_sent=is_as_sent,
            is_translated=request.api is not exchange.api,
        )
        path = services.upstream.pool(self._base, target).prefix + self._path(request.api)
        relay = self._relay = Relay(context, exchange, self.downstream, self._base)
        if not await relay.run(connection, path, headers, body):
            self._write(exchange.broke_off(explain(None, self._base, context.request), was_sent=True))
            return
        services.cors.learn(context.request, relay.headers)
        if relay.status < 500:
            services.upstream.availability(target).note(None)

    async def _connect(self, request: EngineRequest) -> Connection:
        """Raises a Failure."""
        context, target, upstream = self._context, self._route.target, self._services.upstream
        availability, timeouts = upstream.availability(target), context.routing.settings.timeouts
        must_wait = request.after_restart or (bool(availability.queue) and self._route.rule.retries > 0)
        failure = None
        for _ in range(_MOST_CONNECTS):
            if must_wait:
                availability.has_answered |= bool(self._relay and self._relay.status == 200)
                if not await availability.wait(target, timeouts.restart):
                    break
                await self._check_model(request)
            pool = upstream.pool(self._base, target)
            try:
                return pool.take() or await pool.connect(timeouts.connect)
            except OSError as error:
                failure = explain(error, self._base, context.request)
            availability.note("does not answer")
            self._services.discovery.invalidate(self._base)
            if not (must_wait := must_wait or target.engine is not None):
                break
        raise failure or engine_failure("engine_unreachable", "The engine has gone away, and has not come back.")

    async def _check_model(self, request: EngineRequest) -> None:
        before = self._discovered and self._discovered.identity
        self._services.discovery.invalidate(self._base)
        after = (await self._discover()).identity
        if request.needs_same_model and not (before and after and before.fingerprint == after.fingerprint):
            raise engine_failure("model_changed", "The engine has come back with another model.")

    def _path(self, api: Api) -> str:
        path = path_for(self._base, self._context.request)
        if api is self._exchange.api:
            return path
        own = self._exchange.api.path
        prefix = self._context.path.removesuffix(own) if self._context.path.endswith(own) else ""
        return (path[: len(prefix)] if path.lower().startswith(prefix) else "") + CHAT.path

    def _prober(self) -> Prober:
        own = self._services.prober(self._context, self._route.target, self._base)
        found = self._discovered and self._discovered.identity
        return replace(found.prober if found else own, headers=own.headers, timeout=_QUESTION_TIMEOUT)

    async def _ask(self, question: Question) -> JsonObject:
        try:
            return await self._prober().ask(*question)
        except TROUBLE:
            return {}

    def _write(self, data: bytes) -> None:
        if data and self.downstream:
            self.downstream.write(data)

    def _headers(self) -> Mapping[str, str]:
        relay = self._relay
        return (
            relay.headers if relay and relay.status == 200 else self._services.cors.headers_for(self._context.request)
        )

    async def _respond(self) -> web.StreamResponse:
        reply, relay = self._exchange.reply, self._relay
        self._context.record.failure = reply.failure
        if self._size_check:
            self._size_check.cancel()
        if (whole := reply.whole) is None:
            assert self.downstream
            return await self.downstream.start(self._headers())
        is_answered = relay is not None and relay.status != 0
        headers = relay.headers if relay and is_answered else CIMultiDict(self._headers())
        if "json" not in headers.get("Content-Type", "").removesuffix("ndjson") and not (
            whole.is_engines and whole.status >= 300
        ):
            headers["Content-Type"] = "application/json"
        if whole.status in (429, 503):
            headers.setdefault("Retry-After", "1")
        return await send_whole(self._context, whole.status, whole.body, headers)
