"""The paths on which clients read, change and delete what we have stored."""

import re
import secrets
import time

from aiohttp import web

from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.gate import admit, read_body
from proxy.gateway.server.model_list import json_answer
from proxy.gateway.server.services import Services
from proxy.gateway.server.store_link import as_unavailable, store_for, with_ids
from proxy.protocols.responses import state
from proxy.protocols.translation import objects_at
from proxy.store.responses import ResponseStore
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.failure import Failure, client_failure

CONVERSATIONS = "/v1/conversations"

_OF_OURS = re.compile(rf"/(responses|conversations)/([a-z]+_{state.OWN_MARK}\w+)(/.*)?\Z")


async def answer(context: RequestContext, services: Services) -> web.Response | None:
    """None means that the path holds no id of ours."""
    found = _OF_OURS.search(context.request.path)
    if found is None:
        return None
    rest = [step for step in (found[3] or "").split("/") if step]
    store = store_for(context, services.store.shelf)
    with as_unavailable():
        if found[1] == "responses":
            value = await _on_response(context.request, store, found[2], rest)
        else:
            value = await _on_conversation(context.request, store, found[2], rest, await _body(context, services))
    return json_answer(context, services, value)


async def new_conversation(context: RequestContext, services: Services, request: JsonObject) -> JsonObject:
    conversation = {
        "id": f"conv_{state.OWN_MARK}{secrets.token_hex(20)}",
        "object": "conversation",
        "created_at": int(time.time()),
        "metadata": as_object(request.get("metadata")),
    }
    with as_unavailable():
        store = store_for(context, services.store.shelf)
        await store.create_conversation(conversation, await _items_in(request, store))
    return conversation


async def _on_response(request: web.BaseRequest, store: ResponseStore, name: str, rest: list[str]) -> JsonObject:
    match request.method, rest:
        case "GET", [] if request.query.get("stream") == "true":
            raise client_failure("invalid_request", "A stored response can't be streamed again.", place="stream")
        case "GET", []:
            return await store.response(name)
        case "DELETE", []:
            await store.delete_response(name)
            return {"id": name, "object": "response", "deleted": True}
        case "GET", ["input_items"]:
            items = (await store.history(name, up_to="input")).items
            listed = [state.as_listed(item, f"{name}:{place}") for place, item in enumerate(items)]
            return state.page(listed, request.query)
        case "POST", ["cancel"]:
            await store.response(name)
            raise client_failure("invalid_request", "This response has finished, so it can't be cancelled.")
    raise _no_such_path()


async def _on_conversation(
    request: web.BaseRequest, store: ResponseStore, name: str, rest: list[str], body: JsonObject
) -> JsonObject:
    match request.method, rest:
        case "GET", []:
            return await store.conversation(name)
        case "POST", []:
            return await store.change_conversation(name, fields={"metadata": as_object(body.get("metadata"))})
        case "DELETE", []:
            await store.delete_conversation(name)
            return {"id": name, "object": "conversation.deleted", "deleted": True}
        case "GET", ["items"]:
            return state.page((await store.conversation_history(name)).items, request.query)
        case "POST", ["items"]:
            added = await _items_in(body, store)
            await store.change_conversation(name, added=added)
            return state.listing(added)
        case "GET", ["items", item_id]:
            return await _item(store, name, item_id)
        case "DELETE", ["items", item_id]:
            await _item(store, name, item_id)
            return await store.change_conversation(name, is_removed=lambda item: item["id"] == item_id)
    raise _no_such_path()


async def _body(context: RequestContext, services: Services) -> JsonObject:
    if context.request.method != "POST":
        return {}
    sent = await read_body(context, services.budget)
    return (await admit(context, sent or b"{}", services.budget, None)).value


async def _items_in(body: JsonObject, store: ResponseStore) -> list[JsonObject]:
    items = objects_at(body.get("items") or [], "items")
    references = list(filter(None, map(state.reference_in, items)))
    stored = await store.items(references)
    return with_ids([stored.get(state.reference_in(item), item) for item in items])


async def _item(store: ResponseStore, conversation: str, item_id: str) -> JsonObject:
    for item in (await store.conversation_history(conversation)).items:
        if item["id"] == item_id:
            return item
    raise state.not_found("item", item_id)


def _no_such_path() -> Failure:
    return client_failure("not_found", "There is no such method and path for what wiremend has stored.", 404)
