"""Our answers on paths that an engine lacks: Ollama's catalog and embeddings, and token counts."""

from dataclasses import replace

from aiohttp import web

from proxy import __version__
from proxy.backends.registry import BACKENDS
from proxy.engines.prober import TROUBLE, Prober
from proxy.exchange.documents import ReadPdf
from proxy.exchange.exchange import Exchange
from proxy.gateway.routing import Route
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.model_list import json_answer, list_models
from proxy.gateway.server.services import Services
from proxy.gateway.upstream.client import explain
from proxy.protocols import errors
from proxy.protocols.apis import MESSAGES, OLLAMA_CHAT, RESPONSES
from proxy.protocols.ollama import catalog
from proxy.repairs.names import Repair
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object

_COUNTS = {"/v1/messages/count_tokens": MESSAGES, "/v1/responses/input_tokens": RESPONSES}
_OLLAMA = ("/api/version", "/api/tags", "/api/ps", "/api/show", "/api/embed", "/api/embeddings")
_EMBEDDING_TIMEOUT = 600


def has_stand_in(path: str) -> bool:
    return path in _COUNTS or path in _OLLAMA


async def answer(
    context: RequestContext, services: Services, route: Route, request: JsonObject, status: int
) -> web.Response | None:
    """`status` is that of the engine's refusal. None means that the refusal stands."""
    path, rule = context.path, route.rule
    is_wanted = (
        status in (400, 404, 405, 500, 501) if path in _COUNTS else path in _OLLAMA and status in (404, 405, 501)
    )
    if not is_wanted or rule.protocol == "native" or not rule.repairs.get(Repair.TRANSLATION, True):
        return None
    base = await route.target.base_url()
    found = await services.discover(context, route, base)
    running = route.target.engine and route.target.engine.running
    profile = context.routing.profile(route, (None, found.model, running.model if running else None))
    prober = services.prober(context, route.target, base)
    try:
        if path in _COUNTS:
            exchange = Exchange(_COUNTS[path], request, codec.dumps(request))
            exchange.start(profile, found.engine)
            value = await _count(exchange, prober.at(found.identity), context, services)
        elif BACKENDS[found.engine.kind].wire_api is OLLAMA_CHAT:
            return None
        elif path == "/api/show":
            sees = bool(found.identity and as_object(found.identity.facts.get("modalities")).get("vision"))
            size = found.engine.context_size or (running.context_size if running else None)
            value = catalog.show(profile.family or "", size, thinks=profile.dialect.thinking is not None, sees=sees)
        elif path.startswith("/api/embed"):
            value = await _embed(request, prober)
        else:
            value = await _catalog(context, services)
    except TROUBLE as error:
        raise explain(error, base, context.request) from None
    return None if value is None else json_answer(context, services, value)


async def _count(exchange: Exchange, prober: Prober, context: RequestContext, services: Services) -> JsonObject | None:
    while isinstance(step := exchange.step, ReadPdf):
        text = await services.pdfs.text_of(step.data_url, context.routing.settings.timeouts.document)
        exchange.answer_question({"text": text})
    tokens = await prober.run(exchange.count_prompt())
    if tokens is None:
        return None
    return {"input_tokens": tokens} | ({"object": "response.input_tokens"} if exchange.api is RESPONSES else {})


async def _embed(request: JsonObject, prober: Prober) -> JsonObject:
    sent = catalog.embeddings_request(request)
    status, answer = (
        await replace(prober, timeout=_EMBEDDING_TIMEOUT).send("/v1/embeddings", sent) if sent["input"] else (200, {})
    )
    if status != 200:
        raise errors.read_error(answer or f"The engine answered /v1/embeddings with status {status}.", max(status, 400))
    return catalog.embeddings(request, answer)


async def _catalog(context: RequestContext, services: Services) -> JsonObject:
    if context.path == "/api/version":
        return catalog.version(__version__)
    names = [entry["id"] for entry in await list_models(context, services)]
    if context.path == "/api/tags":
        return catalog.tags(names)
    return catalog.running([name for name in names if context.routing.route(name).target.present_url])
