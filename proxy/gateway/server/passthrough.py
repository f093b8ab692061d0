"""Every other path: streamed both ways, untouched. A body is read first only for the gate and the routing."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web

from proxy.backends.errors import says_endpoint_is_missing
from proxy.config.settings import is_loopback
from proxy.gateway.routing import Route, Target
from proxy.gateway.server import gemini_paths, model_list, stand_ins, stored_paths
from proxy.gateway.server.addresses import with_version
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.downstream import drain
from proxy.gateway.server.gate import admit, let_continue, read_body, read_more
from proxy.gateway.server.named_model import is_form, model_in_form, model_in_url
from proxy.gateway.server.services import Services
from proxy.gateway.server.websocket import relay_websocket
from proxy.gateway.upstream.client import explain, url_for
from proxy.gateway.upstream.headers import end_to_end, for_engine, hide_address
from proxy.protocols.errors import read_error
from proxy.wire.codec import JsonObject
from proxy.wire.failure import Failure, engine_failure

# Engines read these as JSON whatever the Content-Type says, and `curl -d` says it is a form.
_JSON_PATHS = (
    "embeddings",
    "embedding",
    "embed",
    "rerank",
    "reranking",
    "tokenize",
    "count_tokens",
    "infill",
    "show",
    ":counttokens",
    "embedcontent",
    "embedcontents",
)
_SHORT = 1024  # bytes


async def pass_through(context: RequestContext, services: Services) -> web.StreamResponse:
    request = context.request
    record = context.record
    route = None
    for own_answer in (stored_paths.answer, gemini_paths.answer_listing, model_list.answer):
        if (response := await own_answer(context, services)) is not None:
            return response
    data: Any = None
    value: JsonObject = {}
    dropped: tuple[str, ...] = ()
    record.model = model_in_url(request, context.path)
    is_json = _is_json(context)
    is_routed_form = is_form(request) and context.routing.own_targets
    if request.body_exists and (is_json or is_routed_form):
        data = await read_body(context, services.budget)
        context.routing = services.routing()
        if is_json and data:
            in_url = record.model
            admitted = await admit(context, data, services.budget, None)
            record.model = record.model or in_url
            route = admitted.route
            value = admitted.value
            data = admitted.as_sent or admitted.body
            dropped = ("Content-Length",) if admitted.as_sent else ("Content-Length", "Content-Encoding")
        elif data:
            record.model = model_in_form(request, data) or record.model
    elif request.body_exists:
        let_continue(context)
        data = _upload(context)
    route = route or (context.routing.route(record.model) if record.model else None)
    target = route.target if route else context.routing.fallback
    context.wait.engine = None  # another path's answer may be silent for long with no work behind it
    if request.method == "POST":
        services.caches.of(target.identity).give_way()
    async with context.routing.lease(target):
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await relay_websocket(context, target, services)
        headers = for_engine(request, target, *dropped, passes_key=context.passes_key)
        answer = await _send(context, target, services, headers, data)
        may_try_other_path = answer.status == 404 and isinstance(data, bytes | None)
        if may_try_other_path and (moved := with_version(request)):
            answer.close()
            context.move_to(moved)
            answer = await _send(context, target, services, headers, data)
        async with answer:
            status, first_bytes = await _true_status(context, answer)
            if status >= 400 and (own := await _stand_in(context, services, route, target, value, status)) is not None:
                return own
            return await _relay(context, target, services, answer, first_bytes)


async def answer_preflight(context: RequestContext, services: Services) -> web.StreamResponse:
    """It comes without a key, so it starts no engine, gets no engine's key, and names no model."""
    request = context.request
    target = context.routing.fallback
    if base := target.present_url:
        bare = Target(base, None, None, target.options)
        async with await _send(context, bare, services, for_engine(request, bare, passes_key=False), None) as answer:
            return await _relay(context, bare, services, answer)
    origin = request.headers["Origin"]
    is_allowed = context.routing.has_client_keys or services.cors.headers_for(request) or _is_own_machine(origin)
    granted = {
        "Access-Control-Allow-Origin": origin,
        "Access-Control-Allow-Methods": request.headers["Access-Control-Request-Method"],
        "Access-Control-Allow-Headers": request.headers.get("Access-Control-Request-Headers", ""),
    }
    return web.Response(status=204, headers=granted if is_allowed else None)


def _is_own_machine(origin: str) -> bool:
    try:
        return is_loopback(urlsplit(origin).hostname or "")
    except ValueError:
        return False


def _is_json(context: RequestContext) -> bool:
    content_type = context.request.content_type
    if content_type == "application/json" or content_type.endswith("+json"):
        return "/blobs/" not in context.path  # Ollama's client labels its model uploads as JSON
    return context.path.endswith(_JSON_PATHS) and not content_type.startswith("multipart/")


async def _upload(context: RequestContext) -> AsyncIterator[bytes]:
    try:
        while piece := await read_more(context):
            yield piece
    except Failure as stall:
        context.interrupt(stall)
        await asyncio.Future()  # until the request is torn down, so that the engine never takes the part for the whole


async def _send(
    context: RequestContext, target: Target, services: Services, headers: Any, data: Any
) -> aiohttp.ClientResponse:
    """Send it once. It is tried again only if no connection was made, to an engine that is restarting."""
    request = context.request
    upstream = services.upstream
    timeouts = context.settings.timeouts
    is_repeatable = isinstance(data, bytes | None)
    # Any request with a body may be answered by a stream, after which llama-server closes the socket unannounced.
    session = upstream.pooled if is_repeatable and b'"stream"' not in (data or b"") else upstream.unpooled
    is_retried = request.method == "POST" and context.settings.rule_for(context.record.model).retries > 0
    may_wait = is_repeatable and (target.engine is not None or is_retried)
    while True:
        base = await target.base_url()
        context.wait.begin(timeouts.whole_response)
        try:
            timeout = aiohttp.ClientTimeout(total=None, sock_connect=timeouts.connect)
            return await session.request(
                request.method,
                url_for(base, request),
                data=data,
                headers=headers,
                allow_redirects=False,
                timeout=timeout,
                **target.options,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            context.wait.end()
            services.discovery.doubt(base)
            availability = upstream.availability(target)
            is_down = isinstance(error, aiohttp.ClientConnectorError)
            if is_down:
                availability.note_silence()
                services.discovery.note_gone(base)
            if not (is_down and may_wait and await availability.wait(target, timeouts.restart)):
                raise explain(error, base, request) from None


async def _true_status(context: RequestContext, answer: aiohttp.ClientResponse) -> tuple[int, bytes]:
    """Some engines answer an unknown path with 200. Also return what had to be read to tell."""
    is_short = (answer.content_length or _SHORT) < _SHORT
    if not (answer.status == 200 and is_short and stand_ins.has_stand_in(context.path)):
        return answer.status, b""
    body = await answer.content.read()
    error = read_error(body.decode(errors="replace"), answer.status)
    return (404 if says_endpoint_is_missing(error) else answer.status), body


async def _stand_in(
    context: RequestContext,
    services: Services,
    route: Route | None,
    target: Target,
    value: JsonObject,
    status: int,
) -> web.StreamResponse | None:
    own = route or Route("", context.settings.rule_for(""), target, None)
    return await stand_ins.answer(context, services, own, value, status)


async def _relay(
    context: RequestContext,
    target: Target,
    services: Services,
    answer: aiohttp.ClientResponse,
    first_bytes: bytes = b"",
) -> web.StreamResponse:
    request = context.request
    wait = context.wait
    idle = context.settings.timeouts.idle
    services.cors.learn(request, answer.headers)
    if answer.status < 500:
        services.upstream.availability(target).note(None)
    headers = end_to_end(answer.headers)
    hide_address(headers, target.present_url or "")
    response = context.response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=headers)
    if request.version < aiohttp.HttpVersion11 and "Content-Length" not in headers:
        response.force_close()  # nothing else can end it
    writer = await response.prepare(request)
    assert writer
    try:
        if first_bytes:
            await writer.write(first_bytes)
        wait.begin(idle)
        async for piece in answer.content.iter_any():
            wait.end()
            await writer.write(piece, drain=False)  # type: ignore[call-arg]
            await drain(context)
            wait.begin(idle)
    except aiohttp.ClientError as error:
        if isinstance(error, ConnectionError) and (request.transport is None or request.transport.is_closing()):
            raise
        raise engine_failure("broken_stream", "The engine's response broke off.") from None
    wait.end()
    return response
