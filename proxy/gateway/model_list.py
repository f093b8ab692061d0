"""`/v1/models` when rules route to several engines. Listing starts no engine."""

import asyncio
import contextlib

import aiohttp
from aiohttp import web

from proxy.engines.probes import Refused
from proxy.gateway.routing import Routing, Target
from proxy.gateway.services import Services
from proxy.gateway.visit import Visit
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_objects, as_text
from proxy.wire.failure import Failure

_PATIENCE = 3.0


def lists_several(routing: Routing) -> bool:
    return bool(routing.own_targets) or any(rule.rename for rule in routing.settings.models)


async def list_models(visit: Visit, services: Services) -> web.Response:
    routing = visit.routing
    routed = [rule for rule in routing.settings.models if rule.names_engine or rule.rename]
    names = [glob for rule in routed for glob in rule.match if not set(glob) & set("*?[")]
    with_globs = [target for rule, target in routing.own_targets if not set(rule.match) <= set(names)]
    listings = await asyncio.gather(
        *(_listed(visit, t, services) for t in filter(None, (routing.default, *with_globs)))
    )
    models = {name: _entry(name) for name in names} | {entry["id"]: entry for listing in listings for entry in listing}
    body = codec.dumps({"object": "list", "data": list(models.values())})
    return web.Response(body=body, content_type="application/json", headers=services.cors.headers_for(visit.request))


async def _listed(visit: Visit, target: Target, services: Services) -> list[JsonObject]:
    """Return the engine's own models, as far as their names route back to it."""
    engine = target.engine
    entries = [_entry(engine.spec.model)] if engine and engine.spec.model else []
    if base := target.url or (engine and engine.running and engine.running.url):
        with contextlib.suppress(aiohttp.ClientError, TimeoutError, Refused):
            listing = await asyncio.wait_for(services.upstream.prober(visit, target, base).ask("/v1/models"), _PATIENCE)
            entries = as_objects(listing.get("data"))
    return [entry for entry in entries if _routes_to(visit.routing, as_text(entry.get("id")), target)]


def _routes_to(routing: Routing, name: str, target: Target) -> bool:
    try:
        found = routing.route(name).target
    except Failure:
        return False
    return bool(name) and (found.url, found.engine) == (target.url, target.engine)


def _entry(name: str) -> JsonObject:
    return {"id": name, "object": "model", "created": 0, "owned_by": "wiremend"}
