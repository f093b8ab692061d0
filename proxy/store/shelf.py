"""Where the store keeps its records: a map from keys to bytes, which forgets the oldest."""

import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Mapping, Sequence

FORMAT_VERSION = 1
LIFETIME = 30 * 24 * 3600


class StoreError(Exception):
    """Its message names the cause, and holds no address or password."""


class Shelf(ABC):
    """Each method raises a StoreError if the shelf fails."""

    @abstractmethod
    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    @abstractmethod
    async def put(self, records: Mapping[bytes, bytes], refreshed: Sequence[bytes] = ()) -> None:
        """Write all or none. The `refreshed` ones count as new again."""

    @abstractmethod
    async def swap(self, key: bytes, old: bytes, new: bytes) -> bool:
        """Write `new` only if the record is still `old`, and tell whether it was."""

    @abstractmethod
    async def delete(self, keys: Sequence[bytes]) -> None: ...

    async def close(self) -> None:  # noqa: B027 (optional)
        pass


class MemoryShelf(Shelf):
    def __init__(self, largest: int) -> None:
        self._records: OrderedDict[bytes, tuple[bytes, float]] = OrderedDict()  # the oldest first
        self._size = 0
        self._largest = largest

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        self._forget_old()
        return [self._records[key][0] if key in self._records else None for key in keys]

    async def put(self, records: Mapping[bytes, bytes], refreshed: Sequence[bytes] = ()) -> None:
        kept = {key: self._records[key][0] for key in refreshed if key in self._records}
        for key, value in {**kept, **records}.items():
            self._remove(key)
            self._records[key] = value, time.time()
            self._size += len(key) + len(value)
        self._forget_old()
        if not all(key in self._records for key in records):
            raise StoreError("the response is larger than limits.store_bytes")

    async def swap(self, key: bytes, old: bytes, new: bytes) -> bool:
        if await self.get([key]) != [old]:
            return False
        await self.put({key: new})
        return True

    async def delete(self, keys: Sequence[bytes]) -> None:
        for key in keys:
            self._remove(key)

    def _remove(self, key: bytes) -> None:
        if record := self._records.pop(key, None):
            self._size -= len(key) + len(record[0])

    def _forget_old(self) -> None:
        while self._records:
            key, (_, written_at) = next(iter(self._records.items()))
            if self._size <= self._largest and time.time() - written_at < LIFETIME:
                return
            self._remove(key)
