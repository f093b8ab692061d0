"""One request's way to its engine: what is known of it, a connection to it, and our own questions to it."""

import contextlib
from dataclasses import replace
from hashlib import sha256

from proxy.backends.engine_info import EngineInfo
from proxy.backends.errors import says_endpoint_is_missing
from proxy.backends.identity import Identity
from proxy.backends.questions import Question
from proxy.engines.discovery import Discovered
from proxy.engines.prober import TROUBLE, Prober
from proxy.exchange.loop import Findings
from proxy.exchange.prepare import EngineRequest
from proxy.gateway.routing import Route
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.services import Services
from proxy.gateway.upstream.client import explain
from proxy.gateway.upstream.connection import Connection
from proxy.protocols.apis import Api
from proxy.protocols.errors import read_error
from proxy.repairs.profile import Profile
from proxy.tasks import spawn
from proxy.wire.codec import JsonObject
from proxy.wire.failure import engine_failure

_QUESTION_TIMEOUT = 5.0
_MOST_CONNECTS = 20  # to an engine that seems to be back


class EngineLink:
    """What one request knows of its engine, and how it reaches it."""

    def __init__(self, context: RequestContext, route: Route, services: Services) -> None:
        self.base = ""  # the engine's URL
        self.engine: EngineInfo | None = None  # as it was when the exchange started
        self._context = context
        self._route = route
        self._services = services
        self._discovered: Discovered
        self._first_identity: Identity | None = None

    async def open(self) -> tuple[Profile, EngineInfo]:
        """Start the engine if need be, and return what is known of it and its model. The caller holds its lease."""
        route = self._route
        services = self._services
        discovered = await self._discover()
        self._first_identity = discovered.identity
        engine = discovered.engine
        from_files = await services.discovery.about_files(route.rule.tokenizer) if route.rule.tokenizer else None
        running = route.target.engine and route.target.engine.running
        profile = self._context.routing.profile(
            route, (from_files, discovered.model, running.model if running else None)
        )
        if not discovered.memory.is_empty:
            engine = discovered.memory.added_to(engine, self._key_digest())
        if engine.growth:
            size = await services.contexts.present_size(self.prober(), engine, route.rename or route.model)
            engine = replace(engine, context_size=size)
        self.engine = engine
        return profile, engine

    async def connect(self, request: EngineRequest) -> Connection:
        """Raises a Failure."""
        target = self._route.target
        upstream = self._services.upstream
        availability = upstream.availability(target)
        must_wait = request.after_restart or (availability.is_awaited and self._route.rule.retries > 0)
        failure = None
        for _ in range(_MOST_CONNECTS):
            is_back = await self._wait_for_engine() if must_wait else True
            if request.needs_same_model and not (is_back and self._has_same_model()):
                raise engine_failure("model_changed", "The engine has not come back with the same model.")
            pool = upstream.pool(self.base, target)
            try:  # even if it seems to be down, since only a request can tell for sure
                return pool.take() or await pool.connect(self._context.settings.timeouts.connect)
            except OSError as error:
                failure = explain(error, self.base, self._context.request)
            availability.note_silence()
            self._services.discovery.note_gone(self.base)
            must_wait = must_wait or target.engine is not None
            if not (must_wait and is_back):
                break
        assert failure
        raise failure

    async def ask(self, question: Question) -> JsonObject:
        if question.after_restart and not await self._wait_for_engine():
            return {}
        try:
            return await self.prober().answer(question)
        except TROUBLE:
            return {}

    def prober(self) -> Prober:
        prober = self._services.prober(self._context, self._route.target, self.base)
        return replace(prober, timeout=_QUESTION_TIMEOUT).at(self._discovered.identity)

    def keep(self, findings: Findings, api: Api) -> None:
        memory = self._discovered.memory
        if findings.refusals:
            memory.note_refusals(self._key_digest(), findings.refusals)
        if not findings.lacked_endpoint:
            memory.note_hit(api.name)
        elif memory.note_miss(api.name) and self._route.rule.discover:
            spawn(self._probe_for(api), "the probe for an endpoint")

    async def _probe_for(self, api: Api) -> None:
        """An endpoint that exists refuses an empty request in other words."""
        with contextlib.suppress(*TROUBLE):
            status, answer = await self.prober().send(api.path, {})
            if says_endpoint_is_missing(read_error(answer, status)):
                self._discovered.memory.note_missing(api.name)

    async def _discover(self) -> Discovered:
        self.base = await self._route.target.base_url()
        self._discovered = await self._services.discover(self._context, self._route, self.base)
        return self._discovered

    async def _wait_for_engine(self) -> bool:
        target = self._route.target
        longest = self._context.settings.timeouts.restart
        if not await self._services.upstream.availability(target).wait(target, longest):
            return False
        self._services.discovery.doubt(self.base)
        await self._discover()
        return True

    def _has_same_model(self) -> bool:
        before = self._first_identity
        after = self._discovered.identity
        if not (before and before.fingerprint and after):
            return False
        return before.fingerprint.is_same(after.fingerprint)

    def _key_digest(self) -> str:
        return sha256(self._context.client_key.encode(errors="surrogateescape")).hexdigest()
