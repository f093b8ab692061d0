"""Runs a saved response through the repairs, offline."""

import codecs
import contextlib
import re
from dataclasses import dataclass

from proxy.config.loader import ConfigError, catalog_of
from proxy.config.profiles import build_profile
from proxy.config.settings import Settings
from proxy.diagnosis.capture import RecordingMender, Step, replay_capture
from proxy.protocols.endpoints import ENDPOINTS, Endpoint, endpoint_at, normal_path
from proxy.protocols.requests import read_ask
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
    steps: list[Step]
    notes: list[str]

    @property
    def mended(self) -> bytes:
        return b"".join(step.client for step in self.steps)


def replay_file(data: bytes, hints: Hints, settings: Settings) -> Replay:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's `>` saves it
        data = data.decode("utf-16", errors="replace").encode()
    data = drop_bom(data)
    if re.match(rb'\s*\{\s*"wiremend_capture"', data):
        return _replay_capture(data)
    status = 200
    while head := _HTTP_HEAD.match(data):  # from `curl -i`
        status, data = int(head[1]), data[head.end() :]
    endpoint, request = _endpoint(data, hints), _request(data, hints)
    ask = read_ask(request, codec.dumps(request), endpoint.protocol)
    rule = settings.rule_for(ask.model)
    profile = build_profile(catalog_of(settings), rule, ask.model, None, settings.limits)
    mender = RecordingMender(endpoint.protocol, ask, profile, largest=1 << 40)
    play(mender, status, data)
    notes = [f"Read as {endpoint.path} for the model {ask.model!r}, of family {profile.family or 'unknown'}."]
    if not (ask.tools or ask.raw):
        notes.append(
            "No tools are known to have been offered, so markup stays text. Name them with --tool or --request."
        )
    return Replay(mender.steps, notes)


def play(mender: RecordingMender, status: int, body: bytes, *, intact: bool = True) -> None:
    """Do with a finished response what the gateway does with a live one, short of asking the engine again."""
    ask = mender.ask
    if status >= 400:
        mender.read_error(status, body)
    elif ask.stream:
        mender.feed(body)
        mender.close(intact)
    else:
        mender.read_whole(body)
    if abort := mender.abort:
        mender.rescue(abort.finish(None, ask.token_limit) if abort.is_whole(streamed=ask.stream) else None)
    elif status >= 400:
        return
    if not ask.stream:
        with contextlib.suppress(Failure):
            mender.whole()


def _replay_capture(data: bytes) -> Replay:
    try:
        capture = codec.loads(data)
        steps = replay_capture(capture).steps
        recorded = "".join(step["client"] for step in as_objects(capture["steps"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ConfigError(f"The capture cannot be read: {type(error).__name__}: {error}") from None
    is_same = b"".join(step.client for step in steps).decode(errors="replace") == recorded
    notes = [f"The result {'is the same as' if is_same else 'differs from'} what the client got."]
    return Replay(steps, notes if capture.get("complete") else [*notes, "The capture was cut at its size limit."])


def _endpoint(data: bytes, hints: Hints) -> Endpoint:
    if hints.endpoint:
        found = endpoint_at(normal_path(hints.endpoint))
    else:
        found = next((ENDPOINTS[name] for name, sign in _SIGNS if re.search(sign, data)), None)
    if found is None:
        paths = ", ".join(endpoint.path for endpoint in ENDPOINTS.values())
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
