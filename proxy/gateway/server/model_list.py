"""The list of models, where rules route to several engines. Listing starts no engine."""

import asyncio
import contextlib
from dataclasses import replace

from aiohttp import web

from proxy.engines.prober import TROUBLE
from proxy.gateway.routing import Routing, Target
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.named_model import model_in_url
from proxy.gateway.server.services import Services
from proxy.protocols.ollama import catalog
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_objects, as_text
from proxy.wire.failure import Failure

_TIMEOUT = 3.0


async def answer(context: RequestContext, services: Services) -> web.Response | None:
    """Answer a request for a list or an entry that no one engine could give."""
    routing = context.routing
    path = context.path
    has_own_names = routing.own_targets or any(rule.rename for rule in routing.settings.models)
    if context.request.method != "GET" or not has_own_names:
        return None
    if path in ("/v1/models", "/models"):
        return json_answer(context, services, {"object": "list", "data": await list_models(context, services)})
    if path == "/api/tags" and routing.own_targets:
        return json_answer(context, services, catalog.tags([it["id"] for it in await list_models(context, services)]))
    if path.startswith("/v1/models/") and (name := model_in_url(context.request, path)):
        route = routing.route(name)
        if route.rename or (route.target.engine and not route.target.engine.running):
            return json_answer(context, services, _entry(name))
    return None


def json_answer(context: RequestContext, services: Services, value: JsonObject) -> web.Response:
    return web.Response(
        body=codec.dumps(value), content_type="application/json", headers=services.cors.headers_for(context.request)
    )


async def list_models(context: RequestContext, services: Services) -> list[JsonObject]:
    routing = context.routing
    routed = [rule for rule in routing.settings.models if rule.names_engine or rule.rename]
    names = [glob for rule in routed for glob in rule.match if not set(glob) & set("*?[")]
    with_globs = [target for rule, target in routing.own_targets if not set(rule.match) <= set(names)]
    listings = await asyncio.gather(
        *(_listed(context, it, services) for it in filter(None, (routing.default, *with_globs)))
    )
    return list(
        ({name: _entry(name) for name in names} | {it["id"]: it for listing in listings for it in listing}).values()
    )


async def _listed(context: RequestContext, target: Target, services: Services) -> list[JsonObject]:
    """Return the engine's own models, as far as their names route back to it."""
    engine = target.engine
    routing = context.routing
    entries = [_entry(engine.spec.model)] if engine and engine.spec.model else []
    if base := target.present_url:
        # The client named no model, so its key can be meant only for the main engine.
        passes_key = context.passes_key and routing.main_targets == [target]
        prober = replace(
            services.upstream.prober(context.request, target, base, passes_key=passes_key), timeout=_TIMEOUT
        )
        with contextlib.suppress(*TROUBLE):
            entries = as_objects((await prober.ask("/v1/models")).get("data"))
    return [entry for entry in entries if _routes_to(routing, as_text(entry.get("id")), target)]


def _routes_to(routing: Routing, name: str, target: Target) -> bool:
    try:
        found = routing.route(name).target
    except Failure:
        return False
    return bool(name) and (found.url, found.engine) == (target.url, target.engine)


def _entry(name: str) -> JsonObject:
    return {"id": name, "object": "model", "created": 0, "owned_by": "wiremend"}
