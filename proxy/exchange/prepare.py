"""Makes the engine's request from the client's, what is known of the engine, and the adjustments so far."""

from collections.abc import Mapping
from dataclasses import dataclass

from proxy.backends import context_growth
from proxy.backends.engine_info import EngineInfo
from proxy.backends.registry import BACKENDS
from proxy.exchange.adjustments import Adjustments
from proxy.exchange.chat_form import limitations_for, mended_chat, token_limit_for
from proxy.exchange.client_request import ClientRequest, Mended
from proxy.exchange.route import is_translated
from proxy.exchange.usage import estimate
from proxy.protocols.apis import Api
from proxy.repairs.names import Repair
from proxy.repairs.request.limitations import Quirk
from proxy.repairs.request.media import PdfTexts
from proxy.wire import codec
from proxy.wire.codec import JsonObject

_OF_TRANSLATION = (Repair.UNTRANSLATED, Repair.TOOL_KINDS)


@dataclass(slots=True)
class EngineRequest:
    """One request that is ready to be sent."""

    api: Api
    body: bytes
    streams: bool
    repairs: tuple[Repair, ...] = ()
    after_restart: bool = False  # the engine has died, and is to be waited for
    needs_same_model: bool = False
    context_size: int | None = None  # that it asks for
    value: JsonObject | None = None  # what the body was made from
    lifts_tool_choice: bool = False  # the engine is not told that the client demands a call


def prepare(client: ClientRequest, engine: EngineInfo, adjustments: Adjustments, pdfs: PdfTexts) -> EngineRequest:
    """Raises a Failure if the request can't be put into the form that the engine needs."""
    backend = BACKENDS[engine.kind]
    api, streams, (value, repairs) = _formed(client, engine, adjustments, pdfs)
    body = client.info.body if value is client.value else codec.dumps(api.form.as_body(value))
    lifts_tool_choice = client.info.must_call and Quirk.NO_TOOL_PARSER in limitations_for(client, engine, adjustments)
    request = EngineRequest(
        api,
        body,
        streams,
        repairs,
        after_restart=adjustments.after_restart,
        needs_same_model=bool(adjustments.resumption),
        value=value,
        lifts_tool_choice=lifts_tool_choice,
    )
    if backend.takes_context(api) and client.context.allows(Repair.CONTEXT_SIZE):
        _add_context(request, client, engine, adjustments)
    if backend.raw_fields and not client.form.has_chat_form and client.context.allows(Repair.RESCUE):
        request.body = _with_fields(request.body, backend.raw_fields)
    if adjustments.extra_fields:
        request.body = _with_fields(request.body, adjustments.extra_fields)
    return request


def _formed(
    client: ClientRequest, engine: EngineInfo, adjustments: Adjustments, pdfs: PdfTexts
) -> tuple[Api, bool, Mended]:
    """Return the endpoint, whether the response streams, and the request."""
    backend = BACKENDS[engine.kind]
    streams = client.info.stream if adjustments.streams is None else adjustments.streams
    needs_chat_form = bool(adjustments.constraint or adjustments.prefill or adjustments.resumption)
    translates = is_translated(client, engine, adjustments)
    if translates or (needs_chat_form and client.has_chat_form):
        if backend.echoes_prefill and (adjustments.prefill or client.has_prefill):
            streams = True
        chat = mended_chat(client, engine, adjustments, pdfs, streams=streams)
        return _in_wire_form(client, engine, chat, streams=streams)
    if _may_need_mending(client, engine, adjustments):
        chat = mended_chat(client, engine, adjustments, pdfs, streams=streams)
        if client.form.is_chat or set(chat.repairs) - {Repair.MAX_TOKENS, *client.chat_form.repairs}:
            return _in_wire_form(client, engine, chat, streams=streams)
    return client.api, streams, _in_own_form(client, engine, adjustments, streams=streams)


def _may_need_mending(client: ClientRequest, engine: EngineInfo, adjustments: Adjustments) -> bool:
    if not (engine.limitations or engine.refusals or adjustments.limitations):
        return False
    backend = BACKENDS[engine.kind]
    stays_native = adjustments.is_translated is False or (backend.is_known and client.api is not backend.wire_api)
    if stays_native and not client.form.is_chat:
        return False
    return client.has_chat_form and not client.form.only_loads(client.value)


def _in_wire_form(
    client: ClientRequest, engine: EngineInfo, chat: Mended, *, streams: bool
) -> tuple[Api, bool, Mended]:
    backend = BACKENDS[engine.kind]
    if client.api is backend.wire_api:
        repairs = tuple(repair for repair in chat.repairs if repair not in _OF_TRANSLATION)
        return client.api, streams, Mended(backend.wire_request(chat.value, client.value), repairs)
    if not client.may_be_translated:  # a chat request that a rule keeps from the engine's own endpoint
        return client.api, streams, chat
    value = backend.wire_request(chat.value, None)
    return backend.wire_api, streams, Mended(value, (Repair.TRANSLATION, *chat.repairs))


def _in_own_form(client: ClientRequest, engine: EngineInfo, adjustments: Adjustments, *, streams: bool) -> Mended:
    form = client.form
    value, repairs = client.own_form
    for feedback in adjustments.feedback:
        value = form.with_feedback(value, feedback)
    if resumption := adjustments.resumption:
        value = form.continued(value, resumption.prefill.content) or value
    if adjustments.token_limit is not None or resumption:
        value = form.with_limit(value, token_limit_for(client, engine, adjustments))
    if adjustments.token_limit is not None:
        repairs += (Repair.MAX_TOKENS,)
    if streams != client.info.stream:
        value = form.with_streaming(value, streams=streams)
    return Mended(value, repairs)


def _add_context(request: EngineRequest, client: ClientRequest, engine: EngineInfo, adjustments: Adjustments) -> None:
    backend = BACKENDS[engine.kind]
    value: JsonObject = codec.loads_request(request.body)
    own_size = backend.own_context(value)
    size = own_size or _context_size(request, client, engine, adjustments)
    has_grown = size and engine.context_size and size > engine.context_size
    if has_grown and not own_size:
        request.repairs += (Repair.CONTEXT_SIZE,)
    request.context_size = size
    request.body = codec.dumps(backend.with_context(value, size))


def _context_size(
    request: EngineRequest, client: ClientRequest, engine: EngineInfo, adjustments: Adjustments
) -> int | None:
    if adjustments.context_size:
        return adjustments.context_size
    present = engine.context_size
    if not (present and engine.growth) or client.form.only_loads(client.value):
        return present
    largest = context_growth.largest_size(engine.growth, present, client.profile.max_context)
    may_think = Quirk.NO_THINKING not in engine.limitations and client.info.thinking is not False
    prompt_tokens = estimate(request.body)
    return context_growth.size_for(prompt_tokens, client.info.token_limit, present, largest, may_think=may_think)


def _with_fields(body: bytes, fields: Mapping[str, object]) -> bytes:
    """Add fields, and leave every other byte as it is."""
    head = body.rstrip()
    if not head.endswith(b"}") or any(b'"%b"' % key.encode() in body for key in fields):
        return body
    head = head[:-1].rstrip()
    comma = b"" if head.endswith(b"{") else b","
    return head + comma + codec.dumps(dict(fields))[1:]
