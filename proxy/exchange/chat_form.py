"""The client's request in chat form, adjusted and mended."""

from proxy.backends.engine_info import EngineInfo
from proxy.backends.refusals import refused_value
from proxy.backends.registry import BACKENDS
from proxy.exchange.adjustments import Adjustments
from proxy.exchange.client_request import ClientRequest, Mended
from proxy.protocols.apis import CHAT_FORM
from proxy.repairs.names import Repair
from proxy.repairs.request.feedback import Feedback
from proxy.repairs.request.limitations import Limitations, Quirk
from proxy.repairs.request.media import MEDIA_QUIRKS, PdfTexts, mend_media
from proxy.repairs.request.mend import has_messages, mend_request
from proxy.wire.codec import JsonObject

_GENEROUS_LIMIT = 32768


def mended_chat(
    client: ClientRequest, engine: EngineInfo, adjustments: Adjustments, pdfs: PdfTexts, *, streams: bool
) -> Mended:
    """Raises a Failure."""
    chat, repairs = adjusted_chat(client, engine, adjustments, streams=streams)
    limitations = limitations_for(client, engine, adjustments)
    if not limitations.isdisjoint(MEDIA_QUIRKS) and client.context.allows(Repair.MEDIA) and has_messages(chat):
        has_way_out = bool(client.info.tools) and not client.info.must_call
        messages = mend_media(chat["messages"], limitations, pdfs, has_way_out=has_way_out)
        if messages != chat["messages"]:
            chat = chat | {"messages": messages}
            repairs += (Repair.MEDIA,)
    chat, made = mend_request(chat, limitations, client.profile.off)
    prefill = adjustments.resumption.prefill if adjustments.resumption else adjustments.prefill
    if prefill:
        chat = BACKENDS[engine.kind].prefilled(chat, prefill)
    return Mended(chat, (*repairs, *made))


def adjusted_chat(client: ClientRequest, engine: EngineInfo, adjustments: Adjustments, *, streams: bool) -> Mended:
    """Return it as it is before the request repairs."""
    chat, repairs = client.chat_form
    if not client.form.is_chat:
        chat = _as_its_protocol_means_it(chat, client, engine)
    if streams != client.info.stream or not client.form.is_chat:
        chat = CHAT_FORM.with_streaming(chat, streams=streams)
    for feedback in adjustments.feedback:
        chat = _with_feedback(chat, feedback, engine)
    if adjustments.constraint:
        chat = {key: value for key, value in (chat | adjustments.constraint).items() if value is not None}
    if adjustments.token_limit is not None or (adjustments.resumption and client.info.token_limit):
        chat = CHAT_FORM.with_limit(chat, token_limit_for(client, engine, adjustments))
    if adjustments.token_limit is not None:
        repairs += (Repair.MAX_TOKENS,)
    return Mended(chat, repairs)


def limitations_for(client: ClientRequest, engine: EngineInfo, adjustments: Adjustments) -> Limitations:
    """An earlier refusal counts only if this request carries the very value that was refused."""
    limitations = engine.limitations | adjustments.limitations if adjustments.limitations else engine.limitations
    if not (engine.refusals and client.has_chat_form):
        return limitations
    chat = adjusted_chat(client, engine, Adjustments(), streams=client.info.stream).value
    digests = {limitation: refused_value(limitation, chat) for limitation in {it.limitation for it in engine.refusals}}
    return limitations | {limitation for limitation, digest in engine.refusals if digests[limitation] == digest}


def token_limit_for(client: ClientRequest, engine: EngineInfo, adjustments: Adjustments) -> int | None:
    """Return how many tokens the engine may still write, which can be 0."""
    limit = client.info.token_limit
    if adjustments.token_limit is not None:
        limit = adjustments.token_limit or None
    elif limit is None and not client.form.has_chat_form:
        limit = BACKENDS[engine.kind].raw_token_limit
    if limit and adjustments.resumption:
        return max(0, limit - adjustments.resumption.tokens)
    return limit


def _with_feedback(chat: JsonObject, feedback: Feedback, engine: EngineInfo) -> JsonObject:
    if Quirk.DROPS_REASONING in engine.limitations and has_messages(chat):
        messages = feedback.after_result(chat["messages"])
        if messages:
            return chat | {"messages": messages}
    return CHAT_FORM.with_feedback(chat, feedback)


def _as_its_protocol_means_it(chat: JsonObject, client: ClientRequest, engine: EngineInfo) -> JsonObject:
    """Add what the client's protocol implies, and chat does not."""
    backend = BACKENDS[engine.kind]
    if client.has_prefill:
        chat = backend.continuing(chat)
    if client.info.has_stop_sequences and client.form.reports_stop_sequence:
        chat = backend.telling_stop_sequence(chat)
    if client.info.token_limit is None and backend.has_low_token_limit:
        chat = CHAT_FORM.with_limit(chat, _GENEROUS_LIMIT)
    return chat
