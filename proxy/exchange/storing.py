"""The step that stores a finished response, before the client learns that it is finished."""

from collections.abc import Generator
from typing import NamedTuple

from proxy.exchange.reply import Reply
from proxy.wire.codec import JsonObject


class StoreResponse(NamedTuple):
    """Its answer is `{"stored": true}`, or `{}` if the driver stores none."""

    response: JsonObject


def store_response(reply: Reply) -> Generator[StoreResponse, JsonObject, None]:
    """The client's next request may come the moment that it has the last event, and to another replica."""
    response = reply.encoder.to_store()
    if response is None:
        return
    reply.is_paused = True
    try:
        answer = yield StoreResponse(response)
    finally:
        reply.is_paused = False
    if not answer.get("stored"):
        response["store"] = False
