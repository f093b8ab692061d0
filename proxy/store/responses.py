"""One client key's stored responses, items and conversations. Nothing is found under another key."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

from proxy.protocols.responses.state import not_found
from proxy.store.histories import KEY_SIZE, Gone, Histories, Writes
from proxy.store.shelf import Shelf, StoreError
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_objects

_SHARED_FIELDS = ("instructions", "tools")  # the same on every turn, and long
_MOST_SWAPS = 50


class History(NamedTuple):
    head: bytes
    items: list[JsonObject]


class ResponseStore:
    """Its methods raise a Failure for an id that is not there, and a StoreError if the shelf fails."""

    def __init__(self, shelf: Shelf, client_key: str) -> None:
        self._shelf = shelf
        self._owner = blake2b(client_key.encode(errors="surrogateescape"), digest_size=KEY_SIZE).digest()
        self._histories = Histories(shelf, self._owner)

    async def save(self, response: JsonObject, earlier: bytes | None, new_input: Sequence[JsonObject]) -> None:
        writes = Writes()
        output = as_objects(response.get("output"))
        try:
            before = await self._histories.extend(earlier or self._owner, new_input, writes)
            after = await self._histories.extend(before, output, writes)
        except Gone:
            raise StoreError("the earlier turns have just expired") from None
        shared = codec.dumps({name: response.get(name) for name in _SHARED_FIELDS})
        shared_key = self._key("shared", shared)
        if (await self._shelf.get([shared_key])) == [None]:
            writes.records[shared_key] = shared
        else:
            writes.refreshed.append(shared_key)
        own = {name: value for name, value in response.items() if name not in (*_SHARED_FIELDS, "output")}
        places = {"input": before.hex(), "output": after.hex(), "shared": shared_key.hex()}
        writes.records[self._key("response", response["id"])] = codec.dumps({"object": own, **places})
        self._note_items(output, after, writes)
        await self._shelf.put(writes.records, writes.refreshed)

    async def response(self, response_id: str) -> JsonObject:
        record = await self._record("response", response_id)
        (shared,) = await self._shelf.get([bytes.fromhex(record["shared"])])
        if shared is None:
            raise not_found("response", response_id)
        output = await self._output(response_id, record)
        whole: JsonObject = record["object"] | codec.loads_request(shared) | {"output": output}
        return whole

    async def history(self, response_id: str, *, up_to: str) -> History:
        """`up_to` is "input" or "output"."""
        record = await self._record("response", response_id)
        return await self._read("response", response_id, record[up_to])

    async def delete_response(self, response_id: str) -> None:
        """Its items stay in the histories that go on from it, until those expire."""
        record = await self._record("response", response_id)
        item_keys = [self._key("item", item["id"]) for item in await self._output(response_id, record)]
        await self._shelf.delete([self._key("response", response_id), *item_keys])

    async def items(self, ids: Sequence[str]) -> dict[str, JsonObject]:
        if not ids:
            return {}
        heads = []
        for item_id, head in zip(ids, await self._shelf.get([self._key("item", it) for it in ids]), strict=True):
            if head is None:
                raise not_found("item", item_id)
            heads.append(head)
        with _as_not_found("item", ids[0]):
            chunks = await self._histories.last_added(heads)
        by_id = {item.get("id"): item for chunk in chunks for item in chunk}
        if missing := [item_id for item_id in ids if item_id not in by_id]:
            raise not_found("item", missing[0])
        return {item_id: by_id[item_id] for item_id in ids}

    async def create_conversation(self, conversation: JsonObject, items: Sequence[JsonObject]) -> None:
        writes = Writes()
        head = await self._histories.extend(self._owner, items, writes)
        self._note_items(items, head, writes)
        record = {"object": conversation, "items": head.hex()}
        writes.records[self._key("conversation", conversation["id"])] = codec.dumps(record)
        await self._shelf.put(writes.records, writes.refreshed)

    async def conversation(self, conversation_id: str) -> JsonObject:
        found: JsonObject = (await self._record("conversation", conversation_id))["object"]
        return found

    async def conversation_history(self, conversation_id: str) -> History:
        record = await self._record("conversation", conversation_id)
        return await self._read("conversation", conversation_id, record["items"])

    async def change_conversation(
        self,
        conversation_id: str,
        *,
        added: Sequence[JsonObject] = (),
        is_removed: Callable[[JsonObject], bool] | None = None,
        fields: JsonObject | None = None,
    ) -> JsonObject:
        """Another request or replica may change it meanwhile, and then this change is made again."""
        key = self._key("conversation", conversation_id)
        for _ in range(_MOST_SWAPS):
            (old,) = await self._shelf.get([key])
            if old is None:
                raise not_found("conversation", conversation_id)
            record = codec.loads_request(old)
            with _as_not_found("conversation", conversation_id):
                head = await self._changed(bytes.fromhex(record["items"]), added, is_removed)
            conversation: JsonObject = record["object"] | (fields or {})
            if await self._shelf.swap(key, old, codec.dumps({"object": conversation, "items": head.hex()})):
                return conversation
        raise StoreError("too many requests change this conversation at once")

    async def delete_conversation(self, conversation_id: str) -> None:
        await self._record("conversation", conversation_id)
        await self._shelf.delete([self._key("conversation", conversation_id)])

    async def _changed(
        self, head: bytes, added: Sequence[JsonObject], is_removed: Callable[[JsonObject], bool] | None
    ) -> bytes:
        writes = Writes()
        if is_removed:
            kept = [item for item in await self._histories.read(head) if not is_removed(item)]
            head = await self._histories.extend(self._owner, kept, writes)
        head = await self._histories.extend(head, added, writes)
        self._note_items(added, head, writes)
        await self._shelf.put(writes.records, writes.refreshed)
        return head

    def _note_items(self, items: Sequence[JsonObject], head: bytes, writes: Writes) -> None:
        for item in items:
            if isinstance(item.get("id"), str):
                writes.records[self._key("item", item["id"])] = head

    async def _output(self, response_id: str, record: JsonObject) -> list[JsonObject]:
        if record["output"] == record["input"]:
            return []
        with _as_not_found("response", response_id):
            return (await self._histories.last_added([bytes.fromhex(record["output"])]))[0]

    async def _read(self, kind: str, name: str, head: str) -> History:
        with _as_not_found(kind, name):
            return History(bytes.fromhex(head), await self._histories.read(bytes.fromhex(head)))

    async def _record(self, kind: str, name: str) -> JsonObject:
        (record,) = await self._shelf.get([self._key(kind, name)])
        if record is None:
            raise not_found(kind, name)
        found: JsonObject = codec.loads_request(record)
        return found

    def _key(self, kind: str, name: str | bytes) -> bytes:
        data = name.encode(errors="replace") if isinstance(name, str) else name
        return blake2b(data, digest_size=KEY_SIZE, key=self._owner, person=kind.encode()).digest()


@contextlib.contextmanager
def _as_not_found(kind: str, name: str) -> Iterator[None]:
    """What is left of a history is never passed off as all of it."""
    try:
        yield
    except Gone:
        raise not_found(kind, name) from None
