"""Remembers what each engine said about each model, and asks again when that may have changed.

A request waits for discovery at most `PATIENCE`, and no fault in it fails a request.
"""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, replace
from typing import Any

import aiohttp

from proxy.engines.model_files import read_facts
from proxy.engines.probes import Identity, Kind, Prober, Refused, identify, learn
from proxy.models.facts import Facts

PATIENCE = 1.0
MAX_ENTRIES = 256
MAX_RUNNING = 8

_RECHECK_KNOWN = 2.0  # one cheap GET tells whether the model is still the same
_RECHECK_UNKNOWN = 60.0

log = logging.getLogger("wiremend")


@dataclass(slots=True)
class Knowledge:
    identity: Identity | None = None
    facts: Facts | None = None
    fresh_until: float = 0
    task: asyncio.Task[None] | None = None
    wait_until: float = 0
    was_slow: bool = False
    refused: int | None = None  # the hash of credentials that the engine did not take

    @property
    def kind(self) -> Kind:
        return self.identity.kind if self.identity else "unknown"


class Discovery:
    def __init__(self) -> None:
        self._entries: OrderedDict[tuple[str, str], Knowledge] = OrderedDict()
        self._tasks: set[asyncio.Task[None]] = set()

    async def about_engine(self, url: str, model: str, prober: Callable[[], Prober]) -> Knowledge:
        entry = self._entries.get((url, model))
        if entry and entry.refused is not None and entry.refused != _credentials(prober()):
            entry.fresh_until = 0
        elif entry and time.monotonic() < entry.fresh_until:
            return entry
        return await _briefly_awaited(self._entry((url, model), lambda entry: self._ask_engine(entry, prober(), model)))

    async def about_files(self, source: str) -> Facts | None:
        return (await _briefly_awaited(self._files_entry(source))).facts

    def read_files(self, sources: Iterable[str]) -> None:
        """Begin to read them afresh, since a download would outlast the first request's patience."""
        self.doubt("")
        for source in sources:
            self._files_entry(source)

    def doubt(self, url: str) -> None:
        """The engine went away, and may come back with another model."""
        for (entry_url, _), entry in self._entries.items():
            if entry_url == url:
                entry.fresh_until = 0

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _files_entry(self, source: str) -> Knowledge:
        return self._entry(("", source), lambda entry: self._read_files(entry, source))

    def _entry(self, key: tuple[str, str], refresh: Callable[[Knowledge], Coroutine[Any, Any, None]]) -> Knowledge:
        """Return the entry, and begin to refresh it if it is stale."""
        entry, now = self._entries.get(key), time.monotonic()
        if entry is None:
            entry = self._entries[key] = Knowledge()
            if len(self._entries) > MAX_ENTRIES:
                self._entries.popitem(last=False)
        if now < entry.fresh_until:
            return entry
        self._entries.move_to_end(key)
        if entry.task is None and len(self._tasks) < MAX_RUNNING:
            # An engine that was too slow to answer before gets no more of anyone's time.
            entry.task, entry.wait_until = asyncio.create_task(refresh(entry)), 0 if entry.was_slow else now + PATIENCE
            self._tasks.add(entry.task)
            entry.task.add_done_callback(lambda task: self._finished(entry, task, now))
        return entry

    def _finished(self, entry: Knowledge, task: asyncio.Task[None], began: float) -> None:
        self._tasks.discard(task)
        entry.task, entry.was_slow = None, time.monotonic() - began > PATIENCE and entry.facts is None
        if not task.cancelled() and (error := task.exception()):
            entry.fresh_until = time.monotonic() + _RECHECK_UNKNOWN
            log.warning("Discovery failed, so the model is judged by its name: %s: %s", type(error).__name__, error)

    def _facts_of_same_model(self, identity: Identity) -> Facts | None:
        """llama-server answers to any model name, and one scan of its vocabulary serves them all."""
        for other in self._entries.values():
            if other.identity and other.identity.fingerprint and other.identity.fingerprint == identity.fingerprint:
                return other.facts if other.identity.prober.url == identity.prober.url else None
        return None

    async def _ask_engine(self, entry: Knowledge, prober: Prober, model: str) -> None:
        try:
            before, entry.refused = entry.identity, None
            identity = await identify(prober, model, before.kind if before else None)
            is_same = before and before.kind == identity.kind and identity.fingerprint in (None, before.fingerprint)
            if not is_same:
                kept = identity._replace(prober=replace(identity.prober, headers={}))
                entry.identity, entry.facts = kept._replace(fingerprint=None), None  # the kind is of use at once
                entry.facts = self._facts_of_same_model(identity) or await learn(identity, model)
                entry.identity = kept
        except Refused as refusal:
            entry.refused = _credentials(prober)
            entry.fresh_until = time.monotonic() + (_RECHECK_KNOWN if refusal.status == 503 else _RECHECK_UNKNOWN)
        except aiohttp.ClientConnectorError:
            entry.fresh_until = 0
        except (aiohttp.ClientError, TimeoutError):
            entry.fresh_until = time.monotonic() + _RECHECK_UNKNOWN
        else:
            entry.fresh_until = time.monotonic() + (_RECHECK_UNKNOWN if identity.kind == "unknown" else _RECHECK_KNOWN)

    @staticmethod
    async def _read_files(entry: Knowledge, source: str) -> None:
        entry.facts = await asyncio.to_thread(read_facts, source)
        entry.fresh_until = float("inf")


async def _briefly_awaited(entry: Knowledge) -> Knowledge:
    if entry.task and (patience := entry.wait_until - time.monotonic()) > 0:
        await asyncio.wait([entry.task], timeout=patience)
    return entry


def _credentials(prober: Prober) -> int:
    return hash(tuple(prober.headers.values()))
