"""Every other path: streamed both ways, untouched. Only a JSON body is read first, for the gate and the routing."""

from typing import Any

import aiohttp
from aiohttp import web

from proxy.gateway.downstream import drain
from proxy.gateway.gate import admit, let_continue, read_body
from proxy.gateway.routing import LONGEST_MODEL_NAME, Target
from proxy.gateway.services import Services
from proxy.gateway.upstream import base_url, end_to_end
from proxy.gateway.visit import Visit
from proxy.gateway.websocket import relay_websocket
from proxy.wire.failure import engine_failure

# Engines read these as JSON whatever the Content-Type says, and `curl -d` says it is a form.
_JSON_PATHS = ("embeddings", "embedding", "embed", "rerank", "reranking", "tokenize", "count_tokens", "infill", "show")


async def pass_through(visit: Visit, services: Services) -> web.StreamResponse:
    request = visit.request
    data: Any = request.content if request.body_exists else None
    dropped: tuple[str, ...] = ()
    visit.model = request.query.get("model", "")[:LONGEST_MODEL_NAME] if "model=" in request.raw_path else ""
    route = visit.routing.route(visit.model) if visit.model else None
    if data and _is_json(visit):
        data = await read_body(visit, services.budget)
        if data:
            admitted = await admit(visit, data, services.budget, generates=False)
            route, data = admitted.route or route, admitted.as_sent or admitted.body
            dropped = ("Content-Length",) if admitted.as_sent else ("Content-Length", "Content-Encoding")
    elif data:
        let_continue(visit)
    target = route.target if route else visit.routing.fallback
    async with target.lease:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await relay_websocket(visit, target, services)
        return await _relay(visit, target, services, data, dropped)


def _is_json(visit: Visit) -> bool:
    content_type = visit.request.content_type
    if content_type == "application/json" or content_type.endswith("+json"):
        return "/blobs/" not in visit.path  # Ollama's client labels its model uploads as JSON
    return visit.path.endswith(_JSON_PATHS) and not content_type.startswith("multipart/")


async def _relay(
    visit: Visit, target: Target, services: Services, data: Any, dropped: tuple[str, ...]
) -> web.StreamResponse:
    request, upstream, timeouts = visit.request, services.upstream, visit.routing.settings.timeouts
    # Any request with a body may be answered by a stream, after which llama-server closes the socket unannounced.
    may_stream = data is not None and not (isinstance(data, bytes) and b'"stream"' not in data)
    headers = upstream.headers(visit, target, *dropped)
    await base_url(target)
    visit.wait_for_engine(timeouts.whole_response)
    async with await upstream.relay(visit, target, headers, data, pooled=not may_stream) as answer:
        services.cors.learn(request, answer.headers)
        headers = end_to_end(answer.headers)
        if (base := str(answer.url.origin())) and headers.get("Location", "").startswith(f"{base}/"):
            headers["Location"] = headers["Location"].removeprefix(await base_url(target)).removeprefix(base)
        response = visit.relayed = web.StreamResponse(status=answer.status, reason=answer.reason, headers=headers)
        writer = await response.prepare(request)
        assert writer
        try:
            visit.wait_for_engine(timeouts.idle)
            async for piece in answer.content.iter_any():
                visit.patience = None
                await writer.write(piece, drain=False)  # type: ignore[call-arg]
                await drain(request, timeouts.client_write)
                visit.wait_for_engine(timeouts.idle)
        except aiohttp.ClientError as error:
            if isinstance(error, ConnectionError) and (request.transport is None or request.transport.is_closing()):
                raise
            raise engine_failure("broken_stream", "The engine's response broke off.") from None
    return response
