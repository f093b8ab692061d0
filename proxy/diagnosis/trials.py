"""Sends the doctor's requests straight to the engine, and runs each response through the proxy's own pipeline."""

from dataclasses import dataclass, field

import aiohttp

from proxy.diagnosis.capture import RecordingMender
from proxy.diagnosis.replay import play
from proxy.engines.probes import Prober
from proxy.protocols.chat import Chat
from proxy.protocols.endpoints import Endpoint
from proxy.protocols.mender import Mender
from proxy.protocols.requests import read_ask
from proxy.repairs.ask import Ask
from proxy.repairs.ledger import Repair
from proxy.repairs.profile import Profile
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects
from proxy.wire.failure import Failure

_TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=10)  # the first request may have to load the model


@dataclass
class Trial:
    status: int
    body: bytes
    intact: bool
    repairs: set[Repair] = field(default_factory=set)
    failure: Failure | None = None
    heard: str = ""  # the engine's text
    has_native_call: bool = False
    has_native_reasoning: bool = False
    message: JsonObject = field(default_factory=dict)  # on chat, what a client of the proxy gets
    finish: str | None = None

    @property
    def text(self) -> str:
        return codec.as_text(self.message.get("content"))


@dataclass(frozen=True)
class Trials:
    prober: Prober
    model: str
    profile: Profile

    async def send(self, endpoint: Endpoint, body: bytes) -> Trial:
        prober, parts, intact = self.prober, [], True
        headers = prober.headers | {"Content-Type": "application/json"}
        async with prober.session.post(
            prober.url + endpoint.path, data=body, headers=headers, timeout=_TIMEOUT, **prober.options
        ) as reply:
            try:
                async for piece in reply.content.iter_any():
                    parts.append(piece)
            except aiohttp.ClientPayloadError:
                intact = False
        return Trial(reply.status, b"".join(parts), intact)

    async def run(self, endpoint: Endpoint, fields: JsonObject) -> Trial:
        request = {"model": self.model, "stream": True, "temperature": 0} | fields
        body = codec.dumps(request)
        trial = await self.send(endpoint, body)
        mender = RecordingMender(endpoint.protocol, read_ask(request, body, endpoint.protocol), self.profile)
        play(mender, trial.status, trial.body, intact=trial.intact)
        trial.repairs, trial.failure = set(mender.ledger.counts), mender.failure
        if turn := mender.protocol.turns.get(0):
            trial.heard, trial.has_native_call = turn.content.heard, turn.calls.has_native
            trial.has_native_reasoning = turn.thoughts is not None
        if endpoint.protocol is Chat and not trial.failure:
            choice = _first_choice(b"".join(step.client for step in mender.steps))
            trial.message, trial.finish = as_object(choice.get("message")), choice.get("finish_reason")
        return trial


def _first_choice(mended: bytes) -> JsonObject:
    reader = Mender(Chat, Ask(stream=False), Profile(off=frozenset({Repair.FINISH, Repair.ARGUMENTS})))
    reader.read_whole(mended)
    return as_objects(codec.loads(reader.whole())["choices"])[0]
