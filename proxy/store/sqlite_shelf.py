"""The shelf as a SQLite file, which several processes of one machine may share."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from proxy.store.shelf import FORMAT_VERSION, LIFETIME, Shelf, StoreError

T = TypeVar("T")

_APPLICATION_ID = int.from_bytes(b"wmnd")
_LOCK_WAIT = 2.0  # seconds, for another process's write
_MOST_PARAMETERS = 500
_EVICTED_AT_ONCE = 16
_TABLES = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS records (key BLOB PRIMARY KEY, written_at REAL NOT NULL, value BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS records_by_age ON records (written_at);
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""


class SqliteShelf(Shelf):
    """One thread owns the connection. The file is opened at its first use, so a fault in it stops no start."""

    def __init__(self, path: Path, largest: int) -> None:
        self._path = path
        self._largest = largest
        self._thread = ThreadPoolExecutor(1, "store")
        self._connection: sqlite3.Connection | None = None

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        def read(database: sqlite3.Connection) -> list[bytes | None]:
            found: dict[bytes, bytes] = {}
            for first in range(0, len(keys), _MOST_PARAMETERS):
                some = keys[first : first + _MOST_PARAMETERS]
                query = f"SELECT key, value FROM records WHERE key IN ({','.join('?' * len(some))}) AND +written_at > ?"
                found.update(database.execute(query, (*some, time.time() - LIFETIME)))
            return [found.get(key) for key in keys]

        return await self._run(read)

    async def put(self, records: Mapping[bytes, bytes], refreshed: Sequence[bytes] = ()) -> None:
        def write(database: sqlite3.Connection) -> None:
            now = time.time()
            rows = [(key, now, value) for key, value in records.items()]
            database.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", rows)
            database.executemany("UPDATE records SET written_at = ? WHERE key = ?", [(now, key) for key in refreshed])
            self._forget_old(database, now)

        await self._run(write)

    async def swap(self, key: bytes, old: bytes, new: bytes) -> bool:
        query = "UPDATE records SET value = ?, written_at = ? WHERE key = ? AND value = ?"
        return await self._run(lambda database: database.execute(query, (new, time.time(), key, old)).rowcount == 1)

    async def delete(self, keys: Sequence[bytes]) -> None:
        rows = [(key,) for key in keys]
        await self._run(lambda database: database.executemany("DELETE FROM records WHERE key = ?", rows).rowcount)

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._close))
        self._thread.shutdown()

    async def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def in_a_transaction() -> T:
            try:
                self._connection = self._connection or self._open()
                with self._connection:
                    return work(self._connection)
            except (sqlite3.Error, OSError) as error:
                self._close()
                raise StoreError(f"{self._path}: {getattr(error, 'strerror', None) or error}") from None

        return await asyncio.wrap_future(self._thread.submit(in_a_transaction))

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.touch(mode=0o600)  # SQLite gives its other files the same permissions
        database = sqlite3.connect(self._path, timeout=_LOCK_WAIT)
        try:
            self._check_format(database)
            # A commit then survives the death of the process, and costs no wait for the disk.
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;")
            database.executescript(_TABLES)
        except BaseException:
            database.close()
            raise
        self._path.chmod(0o600)
        return database

    def _check_format(self, database: sqlite3.Connection) -> None:
        is_empty = _number(database, "SELECT count(*) FROM sqlite_master") == 0
        if not is_empty and _number(database, "PRAGMA application_id") != _APPLICATION_ID:
            raise StoreError(f"{self._path} is another program's database")
        if (version := _number(database, "PRAGMA user_version")) > FORMAT_VERSION:
            raise StoreError(
                f"{self._path} has format version {version}, and this wiremend reads up to {FORMAT_VERSION}"
            )

    def _forget_old(self, database: sqlite3.Connection, now: float) -> None:
        database.execute("DELETE FROM records WHERE written_at <= ?", (now - LIFETIME,))
        oldest = "SELECT rowid FROM records WHERE written_at < ? ORDER BY written_at LIMIT ?"
        while _bytes_in_use(database) > self._largest:
            if not database.execute(f"DELETE FROM records WHERE rowid IN ({oldest})", (now, _EVICTED_AT_ONCE)).rowcount:
                raise StoreError("the response is larger than limits.store_bytes")

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _bytes_in_use(database: sqlite3.Connection) -> int:
    pages = _number(database, "PRAGMA page_count") - _number(database, "PRAGMA freelist_count")
    return pages * _number(database, "PRAGMA page_size")


def _number(database: sqlite3.Connection, query: str) -> int:
    return int(database.execute(query).fetchone()[0])
