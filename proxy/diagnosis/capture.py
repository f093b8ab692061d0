"""A capture: every call that the gateway made on one response's mender, with what came back.

Playing the calls on a new mender gives the same result, since the core has no other input. Headers are never
recorded, so a capture holds no credentials.
"""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from proxy.protocols.base import Protocol
from proxy.protocols.endpoints import ENDPOINTS
from proxy.protocols.mender import EVENT_LIMIT, Mender
from proxy.protocols.requests import read_ask
from proxy.repairs.ask import Ask
from proxy.repairs.pieces import Finish
from proxy.repairs.profile import Profile
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.events import Style
from proxy.wire.failure import Failure

VERSION = 1
LARGEST = 16 << 20

_EVENTS = {Style.SSE: re.compile(rb".*?\n\r?\n|.+", re.S), Style.NDJSON: re.compile(rb".*\n|.+")}
_STEP_OVERHEAD = 256


@dataclass(slots=True)
class Step:
    action: str
    argument: Any
    engine: bytes
    client: bytes
    repairs: list[str]


class RecordingMender(Mender):
    def __init__(
        self,
        protocol: type[Protocol],
        ask: Ask,
        profile: Profile,
        event_limit: int = EVENT_LIMIT,
        largest: int = LARGEST,
    ) -> None:
        super().__init__(protocol, ask, profile, event_limit)
        self.steps: list[Step] = []
        self.size = len(ask.body)
        self._endpoint = next(endpoint for endpoint in ENDPOINTS.values() if endpoint.protocol is protocol)
        self._plain_answers = list(profile.plain_answers)
        self._largest = largest
        self._is_inside_step = False
        self._is_complete = True

    def feed(self, data: bytes) -> bytes:
        feed = super().feed
        events = _EVENTS[self.protocol.style].findall(data)
        return b"".join([self._step("feed", None, event, lambda: feed(event)) for event in events])  # noqa: B023

    def close(self, intact: bool = True) -> bytes:
        return self._step("close", intact, b"", lambda: Mender.close(self, intact))

    def fail(self, failure: Failure) -> bytes:
        fields = {key: getattr(failure, key) for key in ("status", "code", "message", "culprit", "place")}
        return self._step("fail", fields, b"", lambda: Mender.fail(self, failure))

    def retry(self) -> bytes:
        return self._step("retry", None, b"", super().retry)

    def rescue(self, said: Finish | None) -> bytes:
        return self._step("rescue", said, b"", lambda: Mender.rescue(self, said))

    def read_error(self, status: int, body: bytes) -> bytes:
        mended = self._step("read_error", status, body, lambda: Mender.read_error(self, status, body))
        if self.abort and self.steps:
            self.steps[-1].client = b""
        return mended

    def read_whole(self, body: bytes) -> bytes:
        return self._step("read_whole", None, body, lambda: Mender.read_whole(self, body))

    def whole(self) -> bytes:
        if self.failure:
            self._step(
                "whole", None, b"", lambda: codec.dumps(self.protocol.error_body(self.failure)) if self.failure else b""
            )
            raise self.failure
        return self._step("whole", None, b"", super().whole)

    def export(self) -> JsonObject:
        profile = _profile_adapter().dump_python(self._profile, mode="json", exclude_defaults=True)
        return {
            "wiremend_capture": VERSION,
            "endpoint": self._endpoint.path,
            "complete": self._is_complete,
            "request": self.ask.body.decode(),
            "seed": self.ask.seed,
            "time": self.ask.now,
            "event_limit": self._event_limit,
            "profile": profile | {"plain_answers": self._plain_answers},
            "steps": [
                {
                    "action": s.action,
                    "argument": s.argument,
                    "engine": _pack(s.engine),
                    "client": s.client.decode(errors="replace"),
                    "repairs": s.repairs,
                }
                for s in self.steps
            ],
        }

    def _step(self, action: str, argument: Any, engine: bytes, act: Callable[[], bytes]) -> bytes:
        if self._is_inside_step:
            return act()
        before, self._is_inside_step = dict(self.ledger.counts), True
        try:
            client = act()
        finally:
            self._is_inside_step = False
        self._is_complete &= self.size + len(engine) + len(client) < self._largest
        if self._is_complete:
            self.size += len(engine) + len(client) + _STEP_OVERHEAD
            repairs = [str(repair) for repair, count in self.ledger.counts.items() if count != before.get(repair)]
            self.steps.append(Step(action, argument, engine, client, repairs))
        return client


def replay_capture(capture: JsonObject) -> RecordingMender:
    """Raises ValueError, LookupError or TypeError on a damaged capture."""
    if capture["wiremend_capture"] != VERSION:
        raise ValueError(f"it has format version {capture['wiremend_capture']}, and this wiremend reads {VERSION}")
    protocol = {endpoint.path: endpoint.protocol for endpoint in ENDPOINTS.values()}[capture["endpoint"]]
    body = capture["request"].encode()
    ask = read_ask(as_object(codec.loads_text(capture["request"])), body, protocol)
    ask.seed, ask.now = capture["seed"], capture["time"]
    mender = RecordingMender(
        protocol, ask, _profile_adapter().validate_python(capture["profile"]), capture["event_limit"]
    )
    actions: dict[str, Callable[[Any, bytes], object]] = {
        "feed": lambda _, data: mender.feed(data),
        "close": lambda intact, _: mender.close(intact),
        "fail": lambda fields, _: mender.fail(Failure(**fields)),
        "retry": lambda *_: mender.retry(),
        "rescue": lambda said, _: mender.abort and mender.rescue(said),
        "read_error": mender.read_error,
        "read_whole": lambda _, data: mender.read_whole(data),
        "whole": lambda *_: mender.whole(),
    }
    for step in capture["steps"]:
        try:
            actions[step["action"]](step["argument"], _unpack(step["engine"]))
        except Failure:
            break
    return mender


@cache
def _profile_adapter() -> TypeAdapter[Profile]:
    return TypeAdapter(Profile)


def _pack(data: bytes) -> str | JsonObject:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode(), "shown": data.decode(errors="backslashreplace")}


def _unpack(data: str | JsonObject) -> bytes:
    return data.encode() if isinstance(data, str) else base64.b64decode(data["base64"])
