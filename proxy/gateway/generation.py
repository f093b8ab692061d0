"""A request to a generation endpoint, from the gate to the last mended byte."""

import asyncio
import contextlib
import time
from dataclasses import replace

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict

from proxy.diagnosis.capture import RecordingMender
from proxy.engines import llama_server
from proxy.engines.discovery import Knowledge
from proxy.engines.probes import Refused, count_tokens
from proxy.gateway.downstream import Downstream
from proxy.gateway.engine_call import Reply
from proxy.gateway.gate import LARGE, Admitted, admit, read_body
from proxy.gateway.services import Services
from proxy.gateway.upstream import base_url, end_to_end
from proxy.gateway.visit import Visit
from proxy.protocols import errors
from proxy.protocols.endpoints import Endpoint
from proxy.protocols.mender import Mender
from proxy.protocols.requests import read_ask
from proxy.repairs.ledger import Repair
from proxy.repairs.pieces import Finish
from proxy.repairs.profile import Profile
from proxy.wire.failure import engine_failure

_CURLS_DEFAULT = "application/x-www-form-urlencoded"
_ABOUT_THE_OLD_BODY = ("Content-Length", "Content-Encoding", "ETag", "Content-MD5")


async def generate(visit: Visit, endpoint: Endpoint, services: Services) -> web.StreamResponse:
    sent = await read_body(visit, services.budget)
    generation = Generation(visit, endpoint, services, await admit(visit, sent, services.budget, generates=True))
    del sent
    async with generation.route.target.lease:
        return await generation.run()


class Generation:
    def __init__(self, visit: Visit, endpoint: Endpoint, services: Services, admitted: Admitted) -> None:
        assert admitted.route
        self.route = admitted.route
        self._visit = visit
        self._endpoint = endpoint
        self._services = services
        self._settings = visit.routing.settings
        self._as_sent = admitted.as_sent
        self._knowledge = Knowledge()
        self._base = ""
        self._has_retried = False
        protocol = endpoint.protocol
        ask = self._ask = read_ask(admitted.value, admitted.body, protocol)
        ask.seed, ask.now = f"{services.seed}{visit.number}", int(time.time())
        if ask.stream:
            cors = services.cors.headers_for(visit.request)
            visit.downstream = Downstream(
                visit.request, protocol.style.value, self._settings.timeouts.client_write, cors
            )
            if self.route.target.engine:
                self._new_mender(Profile())  # for keep-alives and errors while the engine loads

    async def run(self) -> web.StreamResponse:
        mender = self._new_mender(await self._profile())
        body: bytes | None = self._ask.body
        if self._ask.raw and self._knowledge.kind == "llama-server" and Repair.RESCUE not in mender.ledger.off:
            body = llama_server.without_parser(self._ask.body)
        while body is not None:
            response = await self._send(body)
            try:
                self._services.cors.learn(self._visit.request, response.headers)
                headers = end_to_end(response.headers, *_ABOUT_THE_OLD_BODY)
                if refusal := await self._read(response, headers, mender):
                    return refusal
            finally:
                response.close()
                self._visit.patience = None
            if mender.failure or mender.abort:
                self._services.discovery.doubt(self._base)
            body = self._second_try(mender)
        if mender.abort:
            await self._deliver(mender.rescue(await self._finish_of_aborted(mender)), headers)
        if downstream := self._visit.downstream:
            if mender.failure and downstream.response is None:
                raise mender.failure
            return await downstream.start(headers)
        return web.Response(
            body=mender.whole(), headers=_as_json(headers), status=response.status if response.status < 300 else 200
        )

    def _new_mender(self, profile: Profile) -> Mender:
        kind = RecordingMender if self._settings.inspect else Mender
        self._visit.mender = kind(self._endpoint.protocol, self._ask, profile, self._settings.limits.event_bytes)
        return self._visit.mender

    async def _profile(self) -> Profile:
        route, services, target = self.route, self._services, self.route.target
        running = await target.engine.ready() if target.engine else None
        base = self._base = running.url if running else await base_url(target)
        if route.rule.discover:
            self._knowledge = await services.discovery.about_engine(
                base, route.rename or route.model, lambda: services.upstream.prober(self._visit, target, base)
            )
        from_files = await services.discovery.about_files(route.rule.tokenizer) if route.rule.tokenizer else None
        return self._visit.routing.profile(
            route, (from_files, self._knowledge.facts, running.facts if running else None)
        )

    async def _send(self, body: bytes) -> Reply:
        visit, upstream, timeouts = self._visit, self._services.upstream, self._settings.timeouts
        headers = upstream.headers(visit, self.route.target)
        headers["Accept-Encoding"] = "identity"
        if headers.get("Content-Type", _CURLS_DEFAULT) == _CURLS_DEFAULT and "Origin" not in headers:
            headers["Content-Type"] = "application/json"  # as the gate found it to be; FastAPI engines go by the label
        if body is self._ask.body and self._as_sent is not None:
            body = self._as_sent
        else:
            headers.popall("Content-Encoding", None)
        streams = self._ask.stream
        visit.wait_for_engine(timeouts.idle if streams else timeouts.whole_response)
        return await upstream.generate(
            visit, self.route.target, headers, body, streams=streams, pooled=not (streams or self._has_retried)
        )

    async def _read(self, response: Reply, headers: CIMultiDict[str], mender: Mender) -> web.Response | None:
        """Return the response for the client if it is the engine's own refusal or redirect."""
        downstream, succeeded = self._visit.downstream, 200 <= response.status < 300
        if downstream and succeeded:
            await downstream.start(headers)
            await self._read_stream(response, downstream, mender)
            return None
        if response.tap:
            response.tap.hand_back()
        body = await self._read_whole(response)
        if succeeded:
            await asyncio.to_thread(mender.read_whole, body) if len(body) > LARGE else mender.read_whole(body)
            return None
        mended = mender.read_error(response.status, body) if response.status >= 400 else body
        if mender.abort:
            return None
        if downstream and downstream.response is not None:
            raise mender.failure or errors.read_error(f"The engine answered with status {response.status}.")
        return web.Response(
            status=response.status, body=mended, headers=headers if mended is body else _as_json(headers)
        )

    async def _read_whole(self, response: Reply) -> bytes:
        limit, content = self._settings.limits.response_bytes, response.content
        parts, size = [], 0
        try:
            while not content.at_eof():
                parts.append(content.read_nowait() or await content.readany())
                size += len(parts[-1])
                self._visit.heard = True
                if size > limit:
                    raise engine_failure("response_too_large", f"The engine's response is larger than {limit} bytes.")
        except (aiohttp.ClientError, HttpProcessingError):
            self._services.discovery.doubt(self._base)
            raise engine_failure("broken_stream", "The engine's response broke off.") from None
        return b"".join(parts)

    async def _read_stream(self, response: Reply, downstream: Downstream, mender: Mender) -> None:
        visit = self._visit

        def consume(data: bytes) -> bool:
            visit.heard = True
            is_behind = downstream.write(mender.feed(data))
            if visit.first_token is None and mender.has_text:
                visit.first_token = time.monotonic() - visit.began
            return is_behind or mender.done or mender.abort is not None

        async def carry_on() -> bool:
            if mender.done or mender.abort:
                return False
            visit.patience = None
            await downstream.drain()
            visit.wait_for_engine(self._settings.timeouts.idle)
            return True

        assert response.tap
        intact = True
        if (
            response.headers.get("Transfer-Encoding", "").lower() == "chunked"
            and "Content-Encoding" not in response.headers
        ):
            intact = await response.tap.relay(consume, carry_on)
        else:
            response.tap.hand_back()
            try:
                async for data in response.content.iter_any():
                    if consume(data) and not await carry_on():
                        break
            except (aiohttp.ClientError, HttpProcessingError):
                intact = False
        downstream.write(mender.close(intact))

    def _second_try(self, mender: Mender) -> bytes | None:
        """Return the request to send once more, where that is how an aborted answer can be saved."""
        if mender.abort is None or self._has_retried:
            return None
        self._has_retried = True
        may_reason = bool(self.route.profile and self.route.profile.dialect.thinking)
        body = llama_server.second_try(
            self._ask, mender.abort, has_text=mender.has_text, may_reason=may_reason, kind=self._knowledge.kind
        )
        if body is not None:
            mender.retry()
        return body

    async def _finish_of_aborted(self, mender: Mender) -> Finish | None:
        abort, identity, tokens = mender.abort, self._knowledge.identity, None
        if not (abort and abort.is_whole(streamed=self._ask.stream or abort.event is not None)):
            return None
        if identity and identity.kind == "llama-server" and self._ask.token_limit:
            own = self._services.upstream.prober(self._visit, self.route.target, self._base)
            with contextlib.suppress(aiohttp.ClientError, TimeoutError, Refused):
                prober = replace(identity.prober, headers=own.headers)
                tokens = await count_tokens(prober, self._ask.model, mender.said_with(abort.text or ""))
        return abort.finish(tokens, self._ask.token_limit)

    async def _deliver(self, data: bytes, headers: CIMultiDict[str]) -> None:
        downstream, mender = self._visit.downstream, self._visit.mender
        if downstream and mender and (downstream.response is not None or not mender.failure or mender.has_text):
            await downstream.start(headers)
            downstream.write(data)


def _as_json(headers: CIMultiDict[str]) -> CIMultiDict[str]:
    if "json" not in headers.get("Content-Type", "").removesuffix("ndjson"):
        headers["Content-Type"] = "application/json"
    return headers
