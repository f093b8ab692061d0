"""Sends the doctor's requests to the engine, and runs each response through the proxy's own pipeline."""

import contextlib
from dataclasses import dataclass, replace

import aiohttp

from proxy.backends.engine_info import EngineInfo
from proxy.backends.questions import Question
from proxy.diagnosis.capture import RecordingExchange
from proxy.diagnosis.reading import ClientView
from proxy.diagnosis.replay import play
from proxy.diagnosis.transcript import clients_view
from proxy.engines.prober import TROUBLE, Prober
from proxy.exchange.attempt import Attempt
from proxy.exchange.prepare import EngineRequest
from proxy.protocols.apis import Api
from proxy.repairs.names import REQUEST_REPAIRS, Repair
from proxy.repairs.profile import Profile
from proxy.wire import codec
from proxy.wire.codec import JsonObject
from proxy.wire.failure import Failure

_TIMEOUT = 600  # the first request may have to load the model


@dataclass(frozen=True)
class Trial:
    status: int
    chat_form: JsonObject  # of the last request that went to the engine
    repairs: set[Repair]
    failure: Failure | None
    heard: str  # the engine's text
    has_native_call: bool
    has_native_reasoning: bool
    got: ClientView


@dataclass(frozen=True)
class Trials:
    prober: Prober
    model: str
    profile: Profile
    engine: EngineInfo

    async def send(self, api: Api, body: bytes) -> tuple[int, bytes, bool]:
        """Return the status, the body, and whether that came whole."""
        parts = []
        async with replace(self.prober, timeout=_TIMEOUT).request(api.path, body) as response:
            try:
                async for piece in response.content.iter_any():
                    parts.append(piece)
            except aiohttp.ClientPayloadError:
                return response.status, b"".join(parts), False
        return response.status, b"".join(parts), True

    async def run(self, api: Api, fields: JsonObject, *, mends_request: bool = False) -> Trial:
        """By default the request goes as it is and once, since it is the engine that is being tried."""
        request = {"model": self.model, "stream": True, "temperature": 0} | fields
        exchange = RecordingExchange(api, request, codec.dumps(request))
        off = self.profile.off if mends_request else self.profile.off | REQUEST_REPAIRS
        exchange.start(
            replace(self.profile, retries=0, off=off), self.engine if mends_request else EngineInfo(self.engine.kind)
        )
        while step := exchange.step:
            if isinstance(step, Attempt):
                status, body, intact = await self.send(step.request.api, step.request.body)
                play(exchange, status, body, intact=intact)
            else:
                answer = {}
                with contextlib.suppress(*TROUBLE):
                    answer = await self.prober.answer(step) if isinstance(step, Question) else {}
                exchange.answer_question(answer)
        last = exchange.attempts[-1].attempt if exchange.attempts else None
        turn = last.answer.turns.get(0) if last else None
        return Trial(
            status=last.status if last else 400,
            chat_form=_chat_form(last.request) if last and mends_request else {},
            repairs=set(exchange.tally),
            failure=exchange.reply.failure,
            heard=(turn.written_content or "") if turn else "",
            has_native_call=bool(turn and turn.has_native_calls),
            has_native_reasoning=bool(turn and turn.thoughts),
            got=clients_view(exchange),
        )


def _chat_form(request: EngineRequest) -> JsonObject:
    return request.api.form.to_chat(codec.loads(request.body)).finished()
