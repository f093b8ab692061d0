"""Gemini's list of models."""

from aiohttp import web

from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.model_list import json_answer, list_models
from proxy.gateway.server.services import Services
from proxy.protocols.gemini import catalog, urls


async def answer_listing(context: RequestContext, services: Services) -> web.Response | None:
    """`/v1/models` is also OpenAI's path, and there only the form of the key tells who asks."""
    request = context.request
    name = urls.listed_model(request.path) if request.method == "GET" else None
    if name is None or not (urls.is_own_path(context.path) or urls.KEY_HEADER in request.headers):
        return None
    names = [entry["id"] for entry in await list_models(context, services)]
    if not names or (name and name not in names):
        return None  # the engine may have a list of its own, and else it says what is wrong
    return json_answer(context, services, catalog.entry(name) if name else catalog.listing(names))
