"""Runs a saved response through the repairs, offline."""

import codecs
import contextlib
import re
from dataclasses import dataclass, replace

from proxy.backends.engine_info import EngineInfo
from proxy.config.loader import ConfigError, catalog_of
from proxy.config.profiles import build_profile
from proxy.config.settings import Settings
from proxy.diagnosis.capture import RecordingExchange, replay_capture
from proxy.diagnosis.migration import migrate
from proxy.diagnosis.reading import read_response
from proxy.diagnosis.transcript import clients_view
from proxy.exchange.attempt import Attempt
from proxy.exchange.exchange import Exchange
from proxy.protocols.apis import APIS, Api, api_at, normal_path
from proxy.repairs.names import REQUEST_REPAIRS
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects
from proxy.wire.failure import Failure
from proxy.wire.request_text import drop_bom, parse_request

_HTTP_HEAD = re.compile(rb"HTTP/[\d.]+ (\d{3}).*?\r?\n\r?\n", re.S)
_MODEL = re.compile(rb'"model": ?("(?:[^"\\]|\\.)*")')
_SIGNS = (
    ("responses", rb'"type": ?"response\.|"object": ?"response"'),
    ("messages", rb'"type": ?"(?:message_start|content_block_\w+|message)"'),
    ("completions", rb'"object": ?"text_completion"'),
    ("chat", rb'"choices": ?'),
    ("ollama_chat", rb'"message": ?\{"role"'),
    ("ollama_generate", rb'"response": ?"'),
    ("llamacpp", rb'"stop": ?(?:true|false)'),
    ("chat", rb'"error": ?'),
)


@dataclass(frozen=True)
class Hints:
    request: bytes | None = None
    model: str | None = None
    tools: tuple[str, ...] = ()
    endpoint: str | None = None


@dataclass(frozen=True)
class Replay:
    exchange: RecordingExchange
    notes: list[str]

    @property
    def mended(self) -> bytes:
        return b"".join(step.client for step in self.exchange.steps)


def replay_file(data: bytes, hints: Hints, settings: Settings) -> Replay:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's `>` saves it
        data = data.decode("utf-16", errors="replace").encode()
    data = drop_bom(data)
    if re.match(rb'\s*\{\s*"wiremend_capture"', data):
        return _replay_capture(data)
    status = 200
    while head := _HTTP_HEAD.match(data):  # from `curl -i`
        status = int(head[1])
        data = data[head.end() :]
    api = _endpoint(data, hints)
    request = _request(data, hints)
    exchange = RecordingExchange(api, request, codec.dumps(request), largest=1 << 40)
    info = exchange.request
    profile = build_profile(catalog_of(settings), settings.rule_for(info.model), info.model, None, settings.limits)
    exchange.start(replace(profile, retries=0, off=profile.off | REQUEST_REPAIRS), EngineInfo())
    while exchange.step:  # there is no engine to ask again, so it says the same
        if isinstance(exchange.step, Attempt):
            play(exchange, status, data)
        else:
            exchange.answer_question({})
    notes = [f"Read as {api.path} for the model {info.model!r}, of family {profile.family or 'unknown'}."]
    if not (info.tools or info.raw):
        notes.append(
            "No tools are known to have been offered, so markup stays text. Name them with --tool or --request."
        )
    return Replay(exchange, notes)


def play(exchange: Exchange, status: int, body: bytes, *, intact: bool = True) -> bytes:
    """Give the present attempt a response that has already ended."""
    attempt = exchange.step
    sent = exchange.begin(status) + exchange.feed(body)
    return sent + exchange.close(intact=intact) if exchange.step is attempt else sent


def _replay_capture(data: bytes) -> Replay:
    try:
        capture = migrate(codec.loads(data))
        replay = Replay(replay_capture(capture), [])
        recorded = "".join(step["client"] for step in as_objects(capture["steps"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"The capture cannot be read: {type(error).__name__}: {error}") from None
    exchange = replay.exchange
    if replay.mended.decode(errors="replace") == recorded:
        replay.notes.append("The result is the same as what the client got.")
    elif clients_view(exchange) == read_response(exchange.reply.api, exchange.request, 200, recorded.encode()):
        replay.notes.append("The result is the same as what the client got. Only the layout of its events differs.")
    else:
        replay.notes.append("The result differs from what the client got.")
    if not capture.get("complete"):
        replay.notes.append("The capture ends early: it was cut at its size limit, or its request had not ended.")
    return replay


def _endpoint(data: bytes, hints: Hints) -> Api:
    if hints.endpoint:
        found = api_at(normal_path(hints.endpoint))
    else:
        found = next((APIS[name] for name, sign in _SIGNS if re.search(sign, data)), None)
    if found is None:
        paths = ", ".join(api.path for api in APIS.values())
        raise ConfigError(f"This is no response of a known endpoint. Name one with --endpoint: {paths}.")
    return found


def _request(data: bytes, hints: Hints) -> JsonObject:
    try:
        request = as_object(parse_request(drop_bom(hints.request))) if hints.request else {}
    except Failure as failure:
        raise ConfigError(f"--request: {failure.message}") from None
    if hints.model:
        request["model"] = hints.model
    elif "model" not in request and (named := _MODEL.search(data)):
        with contextlib.suppress(ValueError):
            request["model"] = codec.loads(named[1])
    if hints.tools:
        request["tools"] = [*as_objects(request.get("tools")), *({"name": name} for name in hints.tools)]
    is_stream = re.search(rb'(?m)^\s*(?:data|event):|"done": ?false', data) is not None
    return request | {"stream": is_stream}
