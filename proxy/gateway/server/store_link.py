"""One request's way to the store: it fills in what the request refers to, and saves the response."""

import contextlib
import logging
import secrets
from collections.abc import Iterator, Sequence

from proxy.gateway.server.context import RequestContext
from proxy.protocols.responses import state
from proxy.protocols.responses.translation import RESOLVED, input_items
from proxy.protocols.translation import malformed
from proxy.store.responses import History, ResponseStore
from proxy.store.shelf import Shelf, StoreError
from proxy.wire.codec import JsonObject, as_objects, as_text
from proxy.wire.failure import Failure, client_failure

log = logging.getLogger("wiremend")


class StoreLink:
    """Remembers the history that a request went on from, so that only what is new is saved."""

    def __init__(self, context: RequestContext, shelf: Shelf | None) -> None:
        self._context = context
        self._shelf = shelf
        self._earlier: History | None = None
        self._new_input: list[JsonObject] | None = None
        self._conversation = ""

    async def filled_in(self, request: JsonObject) -> JsonObject:
        """Return the very same object if it refers to nothing of ours. Raises a Failure."""
        previous = "" if request.get(RESOLVED) else as_text(request.get("previous_response_id"))
        conversation = state.conversation_in(request)
        references = list(filter(state.is_ours, state.references_in(request)))
        if not (references or state.is_ours(previous) or state.is_ours(conversation)):
            return request
        if previous and conversation:
            raise malformed("conversation", "left out where `previous_response_id` is given")
        with as_unavailable():
            store = store_for(self._context, self._shelf)
            stored = await store.items(references)
            if conversation:
                self._earlier = await store.conversation_history(conversation)
            elif previous:
                self._earlier = await _history_of(store, previous)
        given = [stored.get(state.reference_in(item), item) for item in input_items(request)]
        earlier = self._earlier.items if self._earlier else []
        if previous:
            state.check_results(earlier, given)
        self._conversation = conversation
        self._new_input = state.without_repeats(earlier, given)
        return request | {"input": [*earlier, *self._new_input], RESOLVED: True}

    async def save(self, request: JsonObject, response: JsonObject) -> bool:
        """Tell whether it was stored. A store that fails costs no answer."""
        if self._shelf is None:
            return False
        store = store_for(self._context, self._shelf)
        new_input = input_items(request) if self._new_input is None else self._new_input
        try:
            await store.save(response, self._earlier.head if self._earlier else None, new_input)
            if self._conversation:
                added = [*with_ids(new_input), *as_objects(response.get("output"))]
                await store.change_conversation(self._conversation, added=added)
        except (StoreError, Failure) as error:
            log.warning("A response was not stored: %s", error)
            return False
        return True


def store_for(context: RequestContext, shelf: Shelf | None) -> ResponseStore:
    """Raises a Failure."""
    if shelf is None:
        raise client_failure("store_off", "wiremend stores nothing, since its `store` is off. Send the whole history.")
    return ResponseStore(shelf, context.client_key)


def with_ids(items: Sequence[JsonObject]) -> list[JsonObject]:
    return [state.as_listed(item, secrets.token_hex(16)) for item in items]


@contextlib.contextmanager
def as_unavailable() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Failure(503, "store_unavailable", f"wiremend's store failed: {error}.", culprit="wiremend") from None


async def _history_of(store: ResponseStore, response_id: str) -> History:
    try:
        return await store.history(response_id, up_to="output")
    except Failure:
        raise state.previous_not_found(response_id) from None
