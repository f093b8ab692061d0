"""Our answers on paths that an engine lacks: catalogs, embeddings, token counts and new conversations."""

from dataclasses import replace
from typing import NamedTuple

from aiohttp import web

from proxy import __version__
from proxy.backends.registry import BACKENDS
from proxy.engines.discovery import Discovered
from proxy.engines.prober import TROUBLE, Prober
from proxy.exchange.documents import ReadPdf
from proxy.exchange.exchange import Exchange
from proxy.exchange.usage import estimate
from proxy.gateway.routing import Route
from proxy.gateway.server import stored_paths
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.model_list import json_answer, list_models
from proxy.gateway.server.services import Services
from proxy.gateway.server.store_link import StoreLink
from proxy.gateway.upstream.client import explain
from proxy.protocols import errors
from proxy.protocols.apis import GEMINI, MESSAGES, OLLAMA_CHAT, RESPONSES, Api
from proxy.protocols.gemini import catalog as gemini_catalog
from proxy.protocols.gemini import urls as gemini_urls
from proxy.protocols.ollama import catalog
from proxy.repairs.names import Repair
from proxy.repairs.profile import Profile
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object

_COUNTS = {"/v1/messages/count_tokens": MESSAGES, "/v1/responses/input_tokens": RESPONSES}
_OLLAMA = ("/api/version", "/api/tags", "/api/ps", "/api/show", "/api/embed", "/api/embeddings")
_MISSING = (404, 405, 501)
_EMBEDDING_TIMEOUT = 600


class _Asked(NamedTuple):
    """A request that we answer in the engine's place, and what is known of that engine."""

    context: RequestContext
    services: Services
    request: JsonObject
    route: Route
    found: Discovered
    profile: Profile
    prober: Prober


def has_stand_in(path: str) -> bool:
    return path in (*_COUNTS, *_OLLAMA, stored_paths.CONVERSATIONS) or bool(gemini_urls.method_at(path))


async def answer(
    context: RequestContext, services: Services, route: Route, request: JsonObject, status: int
) -> web.Response | None:
    """`status` is that of the engine's refusal. None means that the refusal stands."""
    rule = route.rule
    if not _is_wanted(context, status) or rule.protocol == "native" or not rule.repairs.get(Repair.TRANSLATION, True):
        return None
    if context.path == stored_paths.CONVERSATIONS:
        return json_answer(context, services, await stored_paths.new_conversation(context, services, request))
    base = await route.target.base_url()
    found = await services.discover(context, route, base)
    running = route.target.engine and route.target.engine.running
    profile = context.routing.profile(route, (None, found.model, running.model if running else None))
    prober = services.prober(context, route.target, base)
    asked = _Asked(context, services, request, route, found, profile, prober)
    try:
        if context.path in _COUNTS:
            value = await _input_tokens(asked)
        elif context.path in _OLLAMA:
            value = await _as_ollama(asked)
        else:
            value = await _as_gemini(asked)
    except TROUBLE as error:
        raise explain(error, base, context.request) from None
    return None if value is None else json_answer(context, services, value)


def _is_wanted(context: RequestContext, status: int) -> bool:
    path = context.path
    if path in _COUNTS:
        return status in (*_MISSING, 400, 500)
    if path == stored_paths.CONVERSATIONS:
        return status in _MISSING and context.request.method == "POST"
    if gemini_urls.method_at(path):
        return status in (*_MISSING, 401)  # the engine didn't find the key where this protocol has it
    return path in _OLLAMA and status in _MISSING


async def _input_tokens(asked: _Asked) -> JsonObject | None:
    api = _COUNTS[asked.context.path]
    request = asked.request
    if api.has_state:
        request = await StoreLink(asked.context, asked.services.store.shelf).filled_in(request)
    tokens = await _count(asked, api, request)
    if tokens is None:
        return None
    return {"input_tokens": tokens} | ({"object": "response.input_tokens"} if api is RESPONSES else {})


async def _as_ollama(asked: _Asked) -> JsonObject | None:
    found = asked.found
    if BACKENDS[found.engine.kind].wire_api is OLLAMA_CHAT:
        return None
    if asked.context.path == "/api/show":
        engine = asked.route.target.engine
        running = engine.running if engine else None
        sees = bool(found.identity and as_object(found.identity.facts.get("modalities")).get("vision"))
        size = found.engine.context_size or (running.context_size if running else None)
        thinks = asked.profile.dialect.thinking is not None
        return catalog.show(asked.profile.family or "", size, thinks=thinks, sees=sees)
    if asked.context.path.startswith("/api/embed"):
        return catalog.embeddings(asked.request, await _embed(catalog.embeddings_request(asked.request), asked.prober))
    return await _catalog(asked.context, asked.services)


async def _as_gemini(asked: _Asked) -> JsonObject:
    model = asked.route.rename or asked.route.model
    if not asked.context.path.endswith(":counttokens"):
        vectors = await _embed(gemini_catalog.embeddings_request(asked.request, model), asked.prober)
        return gemini_catalog.embeddings(asked.request, vectors)
    request = gemini_catalog.counted_request(asked.request, model)
    chat = GEMINI.form.to_chat(request).finished()
    return {"totalTokens": await _count(asked, GEMINI, request) or estimate(codec.dumps(chat))}


async def _count(asked: _Asked, api: Api, request: JsonObject) -> int | None:
    exchange = Exchange(api, request, codec.dumps(request))
    exchange.start(asked.profile, asked.found.engine)
    while isinstance(step := exchange.step, ReadPdf):
        text = await asked.services.pdfs.text_of(step.data_url, asked.context.settings.timeouts.document)
        exchange.answer_question({"text": text})
    return await asked.prober.at(asked.found.identity).run(exchange.count_prompt())


async def _embed(sent: JsonObject, prober: Prober) -> JsonObject:
    if not sent["input"]:
        return {}
    status, answer = await replace(prober, timeout=_EMBEDDING_TIMEOUT).send("/v1/embeddings", sent)
    if status != 200:
        raise errors.read_error(answer or f"The engine answered /v1/embeddings with status {status}.", max(status, 400))
    return answer


async def _catalog(context: RequestContext, services: Services) -> JsonObject:
    if context.path == "/api/version":
        return catalog.version(__version__)
    names = [entry["id"] for entry in await list_models(context, services)]
    if context.path == "/api/tags":
        return catalog.tags(names)
    return catalog.running([name for name in names if context.routing.route(name).target.present_url])
