"""Takes in a JSON request: reads it within the limits, refuses invalid text, and applies the model's rule."""

import asyncio
import zlib
from collections.abc import Callable
from dataclasses import dataclass

from proxy.config.edits import apply_edits
from proxy.config.settings import RequestEdits
from proxy.gateway.routing import LONGEST_MODEL_NAME, Route
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.named_model import model_in_method
from proxy.gateway.server.offload import offload
from proxy.protocols.apis import Api
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_text
from proxy.wire.failure import Failure, client_failure
from proxy.wire.request_text import drop_bom, parse_request, replace_invalid_text

LARGE = 4 << 20  # from here on, a body is handled in a thread, so that other streams get their turns

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "x-gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_REPLACEABLE = ("invalid_utf8", "lone_surrogate")


@dataclass(slots=True)
class Admitted:
    body: bytes  # plain JSON
    value: JsonObject
    in_url: JsonObject  # further fields of the request
    as_sent: bytes | None  # the client's own bytes, compressed or not, if nothing was changed
    original: bytes | None  # the client's plain JSON, if something was
    route: Route | None


class Budget:
    """Bounds the bodies of all requests in flight together."""

    def __init__(self) -> None:
        self.used = 0

    def claim(self, context: RequestContext, size: int) -> None:
        limits = context.settings.limits
        if size > limits.request_bytes:
            raise _too_large(limits.request_bytes)
        self.used += size - context.body_size
        context.body_size = size
        if self.used > limits.buffered_bytes and self.used > size > 1 << 16:
            raise Failure(
                429, "too_many_bytes", "Too many large requests are in flight. Try again.", culprit="wiremend"
            )

    def release(self, context: RequestContext) -> None:
        self.used -= context.body_size


async def read_body(context: RequestContext, budget: Budget) -> bytes:
    request = context.request
    content = context.request.content
    budget.claim(context, request.content_length or 0)
    if content.is_eof() and context.body_size:  # as it is for all but large bodies
        return content.read_nowait()
    let_continue(context)
    parts = [content.read_nowait()]
    size = len(parts[0])
    while True:
        if size > context.body_size:
            budget.claim(context, size)
        if content.at_eof():
            return b"".join(parts)
        parts.append(content.read_nowait() or await read_more(context))
        size += len(parts[-1])


async def read_more(context: RequestContext) -> bytes:
    try:
        async with asyncio.timeout(context.settings.timeouts.client_read):
            return await context.request.content.readany()
    except TimeoutError:
        raise client_failure("request_timeout", "The request body stopped coming.", 408) from None


def let_continue(context: RequestContext) -> None:
    if context.request.headers.get("Expect", "").lower() == "100-continue" and context.request.transport:
        context.request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


async def admit(
    context: RequestContext, sent: bytes, budget: Budget, api: Api | None, substitute: Callable[[str], str] = str
) -> Admitted:
    """`api` is None for a request that generates nothing. `substitute` says which model answers for a name."""
    request = context.request
    body = sent
    if (encoding := request.headers.get("Content-Encoding", "identity").strip().lower()) != "identity":
        body = await offload(lambda: _inflate(sent, encoding, context.settings.limits.request_bytes))
        budget.claim(context, len(body))
    if len(body) > LARGE:
        valid, value = await offload(lambda: _check(context, body))
    else:
        valid, value = _check(context, body)
    in_url = api.form.fields_in_url(request.path, request.query) if api and api.is_at else {}
    named = model_in_method(request.path) or value.get("model")
    asked = as_text(named)[:LONGEST_MODEL_NAME]
    model = context.record.model = substitute(asked)
    route = context.routing.route(model) if api or model else None
    rename = route.rename if route else None
    if model != asked:
        rename = rename or model
    if in_url and rename:
        in_url["model"] = rename
        rename = None
    edits = route.rule.request if route and api else None
    if route and (rename or edits):
        if not valid.lstrip().startswith(b"{"):
            raise client_failure("invalid_json", "The request body must be a JSON object.")
        value = _edited(value, edits, rename)
        valid = codec.dumps(value)
    if valid is body:
        return Admitted(valid, value, in_url, as_sent=sent, original=None, route=route)
    return Admitted(valid, value, in_url, as_sent=None, original=body, route=route)


def _check(context: RequestContext, body: bytes) -> tuple[bytes, JsonObject]:
    body = drop_bom(body)
    try:
        return body, as_object(parse_request(body))
    except Failure as failure:
        rules = context.settings.models
        if failure.code not in _REPLACEABLE or not any(rule.invalid_text == "replace" for rule in rules):
            raise
        body = replace_invalid_text(body)
        try:
            value = as_object(parse_request(body))
        except Failure:
            raise failure from None
        model = model_in_method(context.request.path) or as_text(value.get("model"))
        if context.settings.rule_for(model[:LONGEST_MODEL_NAME]).invalid_text != "replace":
            raise
        context.record.replaced_text = True
        return body, value


def _edited(value: JsonObject, edits: RequestEdits | None, rename: str | None) -> JsonObject:
    if edits:
        apply_edits(value, edits)
    return value | {"model": rename} if rename else value


def _inflate(data: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in _WINDOW_BITS:
        raise client_failure("unsupported_encoding", "Send the request body plain, or with gzip or deflate.", 415)
    parts = []
    size = 0
    while data:  # gzip allows several members
        inflater = zlib.decompressobj(_WINDOW_BITS[encoding])
        try:
            parts.append(inflater.decompress(data, limit - size + 1))
        except zlib.error as error:
            raise client_failure("invalid_encoding", f"The request body is not valid {encoding}: {error}.") from None
        size += len(parts[-1])
        if size > limit:
            raise _too_large(limit)
        if not inflater.eof or len(parts) > 1024:
            raise client_failure(
                "invalid_encoding", f"The request body's {encoding} data is cut short or too scattered."
            )
        data = inflater.unused_data
    return b"".join(parts)


def _too_large(limit: int) -> Failure:
    return client_failure("request_too_large", f"The request body is larger than the limit of {limit} bytes.", 413)
