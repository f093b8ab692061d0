"""A capture: every call that a driver made on one exchange, with what came back.

Playing the calls on a new exchange gives the same result, since the core has no other input. Headers are never
recorded, so a capture holds no credentials.
"""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from proxy.backends.engine_info import EngineInfo
from proxy.exchange.adjustments import Adjustments
from proxy.exchange.attempt import Attempt
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.exchange import Exchange
from proxy.exchange.prepare import EngineRequest, prepare
from proxy.protocols.apis import APIS, Api
from proxy.repairs.names import Repair, Span
from proxy.repairs.profile import Profile
from proxy.repairs.request.media import PdfTexts
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.events import Style
from proxy.wire.failure import Failure, engine_failure

VERSION = 3
LARGEST = 16 << 20

_EVENTS = {Style.SSE: re.compile(rb".*?\n\r?\n|.+", re.S), Style.NDJSON: re.compile(rb".*\n|.+")}
_STEP_OVERHEAD = 256
_APIS_BY_PATH = {api.path: api for api in APIS.values()}


@dataclass(slots=True)
class Step:
    action: str
    argument: Any
    engine: bytes
    client: bytes
    repairs: list[str]
    attempt: int  # which one it belongs to


@dataclass(slots=True)
class RecordedAttempt:
    attempt: Attempt
    first_span: int
    spans: list[Span] = field(default_factory=list)  # once it is over


class RecordingExchange(Exchange):
    """An exchange that keeps each step, so that it can be shown and replayed."""

    def __init__(
        self, api: Api, request: JsonObject, body: bytes, seed: str = "", now: int = 0, largest: int = LARGEST
    ) -> None:
        super().__init__(api, request, body, seed, now)
        self.tally.spans = []
        self.as_sent: bytes | None = None  # the client's request, if the gate or a rule has changed it
        self.in_url: JsonObject = {}  # the fields of the request that are not in its body
        self.steps: list[Step] = []
        self.attempts: list[RecordedAttempt] = []
        self.size = 4 * len(body)  # with its parsed form
        self.is_complete = True
        self._largest = largest + self.size
        self._is_inside_step = False

    def start(self, profile: Profile, engine: EngineInfo) -> bytes:
        as_they_were = replace(profile, plain_answers=set(profile.plain_answers)), replace(engine, refusals=frozenset())
        return self._step("start", as_they_were, b"", lambda: Exchange.start(self, profile, engine))

    def begin(self, status: int) -> bytes:
        return self._step("begin", status, b"", lambda: Exchange.begin(self, status))

    def feed(self, data: bytes) -> bytes:
        attempt = self._attempt()
        sent = []
        events = _EVENTS[attempt.request.api.style].findall(data) if attempt.is_streaming else [data]
        for event in events:
            if self.step is attempt:
                sent.append(self._step("feed", None, event, lambda: Exchange.feed(self, event)))  # noqa: B023
        return b"".join(sent)

    def close(self, *, intact: bool = True) -> bytes:
        return self._step("close", intact, b"", lambda: Exchange.close(self, intact=intact))

    def broke_off(self, failure: Failure, *, was_sent: bool) -> bytes:
        argument = {"failure": _fields(failure), "was_sent": was_sent}
        return self._step("broke_off", argument, b"", lambda: Exchange.broke_off(self, failure, was_sent=was_sent))

    def answer_question(self, answer: JsonObject) -> bytes:
        return self._step("answer_question", answer, b"", lambda: Exchange.answer_question(self, answer))

    def fail(self, failure: Failure) -> bytes:
        return self._step("fail", _fields(failure), b"", lambda: Exchange.fail(self, failure))

    def keep_alive(self) -> bytes:
        return self._step("keep_alive", None, b"", super().keep_alive)

    def spans_of(self, recorded: RecordedAttempt) -> list[Span]:
        if recorded is not self.attempts[-1]:
            return recorded.spans
        tally = recorded.attempt.context.tally
        return (tally.spans or [])[recorded.first_span :]

    def export(self) -> JsonObject:
        return {
            "wiremend_capture": VERSION,
            "endpoint": self.api.path,
            "complete": self.is_complete and self.is_done,
            "request": self.request.body.decode(),
            "request_as_sent": self.as_sent and _pack(self.as_sent),
            "request_in_url": self.in_url,
            "seed": self.request.seed,
            "time": self.request.now,
            "attempts": [self._export_attempt(recorded.attempt) for recorded in self.attempts],
            "steps": [
                {
                    "action": step.action,
                    "argument": _start_adapter().dump_python(step.argument, mode="json", exclude_defaults=True)
                    if step.action == "start"
                    else step.argument,
                    "attempt": step.attempt,
                    "engine": _pack(step.engine),
                    "client": step.client.decode(errors="replace"),
                    "repairs": step.repairs,
                }
                for step in self.steps
            ],
        }

    def _export_attempt(self, attempt: Attempt) -> JsonObject:
        sent = attempt.request
        body = None if sent.body is self.request.body else sent.body.decode()  # None stands for the client's
        return {
            "endpoint": sent.api.path,
            "request": body,
            "repairs": list(map(str, sent.repairs)),
            "status": attempt.status,
        }

    def _step(self, action: str, argument: Any, engine: bytes, act: Callable[[], bytes]) -> bytes:
        if self._is_inside_step:
            return act()
        before = dict(self.tally)
        was_done = self.is_done
        self._is_inside_step = True
        try:
            sent = act()
        finally:
            self._is_inside_step = False
        client = self.reply.whole.body if self.reply.whole and not was_done else sent
        self.is_complete &= self.size + len(engine) + len(client) < self._largest
        if self.is_complete:
            self.size += len(engine) + len(client) + _STEP_OVERHEAD
            repairs = [str(repair) for repair, count in self.tally.items() if count != before.get(repair)]
            self.steps.append(Step(action, argument, engine, client, repairs, max(0, len(self.attempts) - 1)))
        if isinstance(self.step, Attempt) and not (self.attempts and self.attempts[-1].attempt is self.step):
            if self.attempts:
                self.attempts[-1].spans = self.spans_of(self.attempts[-1])
            self.attempts.append(RecordedAttempt(self.step, len(self.step.context.tally.spans or ())))
            if self.step.request.body is not self.request.body:
                self.size += len(self.step.request.body)
        return sent


class _ReplayedExchange(RecordingExchange):
    """It sends the recorded requests, so that their responses fit even if this release would ask otherwise."""

    def __init__(self, capture: JsonObject) -> None:
        body = capture["request"].encode()
        in_url = as_object(capture.get("request_in_url"))
        request = as_object(codec.loads_request(body)) | in_url
        super().__init__(_APIS_BY_PATH[capture["endpoint"]], request, body, capture["seed"], capture["time"], 1 << 40)
        self.as_sent = unpack(capture["request_as_sent"]) if capture.get("request_as_sent") else None
        self.in_url = in_url
        self._recorded = iter(capture.get("attempts", ()))
        self._prepare = self._as_recorded

    def _as_recorded(
        self, client: ClientRequest, engine: EngineInfo, adjustments: Adjustments, pdfs: PdfTexts
    ) -> EngineRequest:
        request = prepare(client, engine, adjustments, pdfs)
        if (recorded := next(self._recorded, None)) is None:
            return request
        api = _APIS_BY_PATH[recorded["endpoint"]]
        body = self.request.body if recorded["request"] is None else recorded["request"].encode()
        in_url = self.in_url if api is self.api else {}
        streams = api.form.read(as_object(codec.loads_request(body)) | in_url).stream
        return replace(request, api=api, body=body, streams=streams, repairs=tuple(map(Repair, recorded["repairs"])))


def replay_capture(capture: JsonObject) -> RecordingExchange:
    """Raises ValueError, LookupError or TypeError on a damaged capture."""
    if (version := capture["wiremend_capture"]) != VERSION:
        raise ValueError(f"it has format version {version}, and this wiremend reads up to {VERSION}")
    exchange = _ReplayedExchange(capture)
    for step in capture["steps"]:
        _play(exchange, step["action"], step["argument"], unpack(step["engine"]))
    while exchange.step and capture.get("complete"):  # this release would have asked once more
        if isinstance(exchange.step, Attempt):
            exchange.broke_off(engine_failure("not_recorded", "The capture holds no response to this."), was_sent=False)
        else:
            exchange.answer_question({})
    return exchange


def unpack(data: str | JsonObject) -> bytes:
    return data.encode() if isinstance(data, str) else base64.b64decode(data["base64"])


def _play(exchange: RecordingExchange, action: str, argument: Any, data: bytes) -> None:
    """A later release may take other steps than the recorded ones, so those that don't fit are passed over."""
    if action == "answer_question" and _awaits_answer(exchange):
        exchange.answer_question(argument)
        return
    while action not in ("keep_alive", "fail") and _awaits_answer(exchange):
        exchange.answer_question({})
    match action, exchange.step:
        case "start", None:
            exchange.start(*_start_adapter().validate_python(argument))
        case "begin", Attempt(status=0):
            exchange.begin(argument)
        case "feed", Attempt(status=status) if status:
            exchange.feed(data)
        case "close", Attempt(status=status) if status:
            exchange.close(intact=argument)
        case "broke_off", Attempt():
            exchange.broke_off(Failure(**argument["failure"]), was_sent=argument["was_sent"])
        case "fail", _:
            exchange.fail(Failure(**argument))
        case "keep_alive", _ if not exchange.is_done:
            exchange.keep_alive()


def _awaits_answer(exchange: Exchange) -> bool:
    return exchange.step is not None and not isinstance(exchange.step, Attempt)


@cache
def _start_adapter() -> TypeAdapter[tuple[Profile, EngineInfo]]:
    return TypeAdapter(tuple[Profile, EngineInfo])


def _fields(failure: Failure) -> JsonObject:
    return {key: getattr(failure, key) for key in ("status", "code", "message", "culprit", "place")}


def _pack(data: bytes) -> str | JsonObject:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode(), "shown": data.decode(errors="backslashreplace")}
