"""The shelf in Redis, for replicas. Its size is bounded by Redis's own `maxmemory`."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import redis.asyncio as redis

from proxy.store.shelf import FORMAT_VERSION, LIFETIME, Shelf, StoreError

_PREFIX = b"wiremend:%d:" % FORMAT_VERSION
_TIMEOUT = 2.0
_SWAP = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3])
return 1
"""


class RedisShelf(Shelf):
    def __init__(self, url: str) -> None:
        pool = redis.BlockingConnectionPool.from_url(
            url, timeout=_TIMEOUT, socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT
        )
        self._redis: Any = redis.Redis.from_pool(pool)

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        with _as_store_error():
            return list(await self._redis.mget([_PREFIX + key for key in keys])) if keys else []

    async def put(self, records: Mapping[bytes, bytes], refreshed: Sequence[bytes] = ()) -> None:
        with _as_store_error():
            async with self._redis.pipeline(transaction=True) as commands:
                for key, value in records.items():
                    commands.set(_PREFIX + key, value, ex=LIFETIME)
                for key in refreshed:
                    commands.expire(_PREFIX + key, LIFETIME)
                await commands.execute()

    async def swap(self, key: bytes, old: bytes, new: bytes) -> bool:
        with _as_store_error():
            return bool(await self._redis.eval(_SWAP, 1, _PREFIX + key, old, new, LIFETIME))

    async def delete(self, keys: Sequence[bytes]) -> None:
        with _as_store_error():
            await self._redis.delete(*(_PREFIX + key for key in keys))

    async def close(self) -> None:
        await self._redis.aclose()


@contextlib.contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, OSError) as error:
        raise StoreError(f"Redis: {type(error).__name__}") from None
