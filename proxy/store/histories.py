"""Lists of items, kept so that those which begin alike share their beginning.

A history is a chain of chunks, each holding the items that one write added. A chunk's key is a hash over its owner and
all items up to its end, so a client that sends its whole history on every turn adds only what is new.
"""

import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import takewhile
from typing import NamedTuple

from cachetools import LRUCache

from proxy.store.shelf import Shelf
from proxy.wire import codec
from proxy.wire.codec import JsonObject

KEY_SIZE = 16

_HEADER = struct.Struct("<dB")
_MOST_ANCESTORS = 64  # that a chunk names, so that a long chain is read in few round trips
_REFRESH_AFTER = 3600.0
_LIKELY_NEW = 16  # items at the end of a history

# The items of the histories last read, so that a turn reads only the chunks that are new.
# An entry can't go stale or reach another owner, since its key is a hash over both.
_recently_read: LRUCache[bytes, bytes] = LRUCache(maxsize=32 << 20, getsizeof=len)


class Gone(Exception):
    """A part of a history has expired."""


class _Chunk(NamedTuple):
    oldest_write: float  # of any chunk in its chain
    ancestors: tuple[bytes, ...]  # the nearest first
    items: bytes  # JSON values with commas between

    @classmethod
    def of(cls, record: bytes) -> "_Chunk":
        oldest_write, count = _HEADER.unpack_from(record)
        end = _HEADER.size + count * KEY_SIZE
        ancestors = tuple(record[at : at + KEY_SIZE] for at in range(_HEADER.size, end, KEY_SIZE))
        return cls(oldest_write, ancestors, record[end:])

    def record(self) -> bytes:
        return _HEADER.pack(self.oldest_write, len(self.ancestors)) + b"".join(self.ancestors) + self.items


@dataclass
class Writes:
    """What is to be put on the shelf together."""

    records: dict[bytes, bytes] = field(default_factory=dict)
    refreshed: list[bytes] = field(default_factory=list)


class Histories:
    """Those of one owner. A history is named by its last chunk's key, and the empty one by `root`."""

    def __init__(self, shelf: Shelf, root: bytes) -> None:
        self.root = root
        self._shelf = shelf

    async def read(self, head: bytes) -> list[JsonObject]:
        """Raises Gone."""
        if head == self.root:
            return []
        items = b",".join(reversed(await self._runs_of_items(head)))
        if len(items) <= _recently_read.maxsize:
            _recently_read[head] = items
        return _parsed(items)

    async def last_added(self, heads: Sequence[bytes]) -> list[list[JsonObject]]:
        """Return the items of each history's last chunk. Raises Gone."""
        return [_parsed(_items_in(record)) for record in await self._all(heads)]

    async def extend(self, head: bytes, items: Sequence[JsonObject], writes: Writes) -> bytes:
        """Return the longer history, which exists once `writes` are made. Raises Gone."""
        spelled = list(map(codec.dumps, items))
        keys = [head]
        for item in spelled:
            keys.append(blake2b(keys[-1] + item, digest_size=KEY_SIZE).digest())
        stored, parent = await self._longest_stored(keys, writes)
        if stored == len(items):
            return keys[-1]
        ancestors = (keys[stored], *parent.ancestors[: _MOST_ANCESTORS - 1]) if parent else ()
        oldest_write = parent.oldest_write if parent else time.time()
        writes.records[keys[-1]] = _Chunk(oldest_write, ancestors, b",".join(spelled[stored:])).record()
        return keys[-1]

    async def _longest_stored(self, keys: list[bytes], writes: Writes) -> tuple[int, _Chunk | None]:
        """Return how many of the new items are stored already, and the chunk that they end in."""
        if pending := writes.records.get(keys[0]):
            return 0, _Chunk.of(pending)
        places = list(reversed(range(len(keys))))
        for some in (places[:_LIKELY_NEW], places[_LIKELY_NEW:]):
            records = await self._shelf.get([keys[place] for place in some]) if some else []
            for place, record in zip(some, records, strict=True):
                if record and (chunk := await self._kept_fresh(keys[place], _Chunk.of(record), writes)):
                    return place, chunk
        if keys[0] != self.root:
            raise Gone
        return 0, None

    async def _kept_fresh(self, key: bytes, chunk: _Chunk, writes: Writes) -> _Chunk | None:
        """A history that is in use must not lose its beginning to old age. Return None if it has."""
        if time.time() - chunk.oldest_write < _REFRESH_AFTER:
            return chunk
        try:
            writes.refreshed += await self._chain(key)
        except Gone:
            return None
        return chunk._replace(oldest_write=time.time())

    async def _runs_of_items(self, head: bytes) -> list[bytes]:
        """Return them with the last first."""
        runs: list[bytes] = []
        keys: Sequence[bytes] = [head]
        while keys:
            unread = list(takewhile(lambda key: key not in _recently_read, keys))
            if not unread:
                return [*runs, _recently_read.pop(keys[0])]  # the longer history takes its place
            records = await self._all(unread)
            runs += map(_items_in, records)
            keys = _Chunk.of(records[-1]).ancestors
        return runs

    async def _chain(self, head: bytes) -> list[bytes]:
        """Return the keys of its chunks, which must all be on the shelf."""
        chain: list[bytes] = []
        keys: Sequence[bytes] = [head]
        while keys:
            chain += keys
            keys = _Chunk.of((await self._all(keys))[-1]).ancestors
        return chain

    async def _all(self, keys: Sequence[bytes]) -> list[bytes]:
        records = [record for record in await self._shelf.get(keys) if record]
        if len(records) < len(keys):
            raise Gone
        return records


def _items_in(record: bytes) -> bytes:
    return record[_HEADER.size + record[_HEADER.size - 1] * KEY_SIZE :]


def _parsed(run: bytes) -> list[JsonObject]:
    items: list[JsonObject] = codec.loads_request(b"[%b]" % run)
    return items
