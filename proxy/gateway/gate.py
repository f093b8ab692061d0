"""Takes in a JSON request: reads it within the limits, refuses invalid text, and applies the model's rule."""

import asyncio
import zlib
from dataclasses import dataclass
from typing import Any

from proxy.config.edits import apply_edits
from proxy.config.settings import Rule
from proxy.gateway.routing import LONGEST_MODEL_NAME, Route
from proxy.gateway.visit import Visit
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
    as_sent: bytes | None  # the client's own bytes, compressed or not, if nothing was changed
    route: Route | None


class Budget:
    """Bounds the bodies of all requests in flight together."""

    def __init__(self) -> None:
        self.used = 0

    def claim(self, visit: Visit, size: int) -> None:
        limits = visit.routing.settings.limits
        if size > limits.request_bytes:
            raise _too_large(limits.request_bytes)
        self.used += size - visit.body_size
        visit.body_size = size
        if self.used > limits.buffered_bytes and self.used > size > 1 << 16:
            raise Failure(
                429, "too_many_bytes", "Too many large requests are in flight. Try again.", culprit="wiremend"
            )


async def read_body(visit: Visit, budget: Budget) -> bytes:
    request, content = visit.request, visit.request.content
    budget.claim(visit, request.content_length or 0)
    let_continue(visit)
    parts = [content.read_nowait()]
    size = len(parts[0])
    while True:
        if size > visit.body_size:
            budget.claim(visit, size)
        if content.at_eof():
            return b"".join(parts)
        try:
            async with asyncio.timeout(visit.routing.settings.timeouts.client_read):
                parts.append(await content.readany())
        except TimeoutError:
            raise client_failure("request_timeout", "The request body stopped coming.", 408) from None
        size += len(parts[-1])


def let_continue(visit: Visit) -> None:
    if visit.request.headers.get("Expect", "").lower() == "100-continue" and visit.request.transport:
        visit.request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


async def admit(visit: Visit, sent: bytes, budget: Budget, *, generates: bool) -> Admitted:
    body = sent
    if (encoding := visit.request.headers.get("Content-Encoding", "identity").strip().lower()) != "identity":
        body = await asyncio.to_thread(_inflate, sent, encoding, visit.routing.settings.limits.request_bytes)
        budget.claim(visit, len(body))
    checked = await asyncio.to_thread(_check, visit, body) if len(body) > LARGE else _check(visit, body)
    valid, value = checked
    visit.model = as_text(value.get("model"))[:LONGEST_MODEL_NAME]
    route = visit.routing.route(visit.model) if generates or visit.model else None
    if route and (route.rename or (generates and route.rule.request)):
        value = _edited(valid, route.rule if generates else None, route.rename)
        valid = codec.dumps(value)
    return Admitted(valid, value, sent if valid is body else None, route)


def _check(visit: Visit, body: bytes) -> tuple[bytes, JsonObject]:
    body = drop_bom(body)
    try:
        return body, as_object(parse_request(body))
    except Failure as failure:
        rules = visit.routing.settings.models
        if failure.code not in _REPLACEABLE or not any(rule.invalid_text == "replace" for rule in rules):
            raise
        body = replace_invalid_text(body)
        try:
            value = as_object(parse_request(body))
        except Failure:
            raise failure from None
        if visit.routing.settings.rule_for(as_text(value.get("model"))[:LONGEST_MODEL_NAME]).invalid_text != "replace":
            raise
        visit.replaced_text = True
        return body, value


def _edited(body: bytes, rule: Rule | None, rename: str | None) -> JsonObject:
    value: Any = codec.loads_text(body.decode())  # the first parse may have rounded a huge integer
    if not isinstance(value, dict):
        raise client_failure("invalid_json", "The request body must be a JSON object.")
    if rule and rule.request:
        apply_edits(value, rule.request)
    return value | {"model": rename} if rename else value


def _inflate(data: bytes, encoding: str, limit: int) -> bytes:
    if encoding not in _WINDOW_BITS:
        raise client_failure("unsupported_encoding", "Send the request body plain, or with gzip or deflate.", 415)
    parts, size = [], 0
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
