"""An agent's system text and tools, saved so that the engine can read them while the agent next starts."""

import asyncio
import contextlib
from hashlib import blake2b

from proxy.backends.rendering import prompt_fields
from proxy.repairs.request.roles import leading_system
from proxy.store.histories import KEY_SIZE
from proxy.store.shelf import Shelf, StoreError
from proxy.tasks import spawn
from proxy.wire import codec
from proxy.wire.codec import JsonObject


class Opening:
    """That of one agent in one folder, on one engine and model."""

    def __init__(self, shelf: Shelf, *names: object) -> None:
        self._shelf = shelf
        self._key = blake2b(ascii(names).encode(), digest_size=KEY_SIZE, person=b"opening").digest()
        self._saving: asyncio.Task[None] | None = None

    async def load(self) -> JsonObject | None:
        with contextlib.suppress(StoreError):
            (record,) = await self._shelf.get([self._key])
            return codec.loads_request(record) if record else None
        return None

    def note(self, chat: JsonObject) -> None:
        """The first conversation with tools is the agent's main one. What the person has typed is not saved."""
        if self._saving or not chat.get("tools"):
            return
        system = leading_system(chat["messages"])
        self._saving = spawn(self._save(prompt_fields(chat) | {"messages": system}), "the saving of an opening")

    async def _save(self, opening: JsonObject) -> None:
        with contextlib.suppress(StoreError):
            await self._shelf.put({self._key: codec.dumps(opening)})
