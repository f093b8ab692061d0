"""Remembers what each engine said about each model, and asks again when that may have changed.

A request waits briefly for an engine to say what it is, and then for as long as its probes take, since without them the
template may drop text. No fault in discovery fails a request.
"""

import asyncio
import ipaddress
import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from proxy.backends.engine_info import EngineInfo
from proxy.backends.identity import Identity
from proxy.backends.registry import BACKENDS, UNKNOWN
from proxy.engines.identify import Description, describe, first_impression, identify
from proxy.engines.model_files import read_model_info
from proxy.engines.prober import LONGEST_LOAD, Prober, Refused
from proxy.engines.refusal_memory import RefusalMemory
from proxy.models.info import ModelInfo

WAIT_FOR_IDENTITY = 5.0
WAIT_FOR_RECHECK = 1.0
MAX_ENTRIES = 256
MAX_RUNNING = 8

_RETRY_SOON = 2.0
_RETRY_LATER = 60.0
_LOADING_POLL = 0.2
_LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".svc", ".home.arpa")

log = logging.getLogger("wiremend")


@dataclass(slots=True)
class Discovered:
    """About one model on one engine, or about one model's files."""

    engine: EngineInfo = field(default_factory=EngineInfo)
    model: ModelInfo | None = None
    identity: Identity | None = None
    memory: RefusalMemory = field(default_factory=RefusalMemory)
    is_described: bool = False  # since the engine last went away
    fresh_until: float = 0
    task: asyncio.Task[None] | None = None
    wait_until: float = 0
    was_slow: bool = False
    has_warned: bool = False
    refused: int | None = None  # the hash of credentials that the engine did not take


Refresh = Callable[[Discovered], Coroutine[Any, Any, None]]


class Discovery:
    """Keeps what is known of each engine and model, and asks again when that is stale."""

    def __init__(self) -> None:
        self._entries: OrderedDict[tuple[str, str], Discovered] = OrderedDict()
        self._tasks: set[asyncio.Task[None]] = set()

    def known(self, url: str, model: str) -> Discovered:
        """Return what is known without asking."""
        if (entry := self._entries.get((url, model))) is None:
            entry = self._entries[url, model] = Discovered(EngineInfo(is_local=is_local(url)))
            if len(self._entries) > MAX_ENTRIES:
                self._entries.popitem(last=False)
        return entry

    async def about_engine(self, url: str, model: str, prober: Callable[[], Prober]) -> Discovered:
        entry = self.known(url, model)
        if entry.refused is not None and entry.refused != _credentials(prober()):
            entry.fresh_until = 0
        if time.monotonic() >= entry.fresh_until:
            self._entries.move_to_end((url, model))
            self._refresh(entry, lambda entry: self._ask_engine(entry, prober(), model))
            await _wait_briefly(entry)
        return entry

    async def about_files(self, source: str) -> ModelInfo | None:
        entry = self._files_entry(source)
        await _wait_briefly(entry)
        return entry.model

    def read_files(self, sources: Iterable[str]) -> None:
        """Begin to read them afresh, since a download would outlast the first request's wait."""
        self.doubt("")
        for source in sources:
            self._files_entry(source)

    def doubt(self, url: str) -> None:
        """The engine may have another model now."""
        for entry in self._entries_at(url):
            entry.fresh_until = 0

    def note_gone(self, url: str) -> None:
        """The engine may come back with other settings, under which it takes what it refused."""
        for entry in self._entries_at(url):
            entry.fresh_until = 0
            entry.is_described = False
            entry.memory = RefusalMemory()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _entries_at(self, url: str) -> list[Discovered]:
        return [entry for (entry_url, _), entry in self._entries.items() if entry_url == url]

    def _files_entry(self, source: str) -> Discovered:
        entry = self.known("", source)
        if time.monotonic() >= entry.fresh_until:
            self._refresh(entry, lambda entry: self._read_files(entry, source))
        return entry

    def _refresh(self, entry: Discovered, refresh: Refresh) -> None:
        if entry.task is None and len(self._tasks) < MAX_RUNNING:
            now = time.monotonic()
            entry.task = asyncio.create_task(refresh(entry))
            patience = WAIT_FOR_RECHECK if entry.identity else WAIT_FOR_IDENTITY
            # An engine that was too slow to answer before gets no more of anyone's time.
            entry.wait_until = 0 if entry.was_slow else now + patience
            self._tasks.add(entry.task)
            entry.task.add_done_callback(lambda task: self._finished(entry, task, now))

    def _finished(self, entry: Discovered, task: asyncio.Task[None], began: float) -> None:
        self._tasks.discard(task)
        entry.task = None
        is_known = entry.model is not None or entry.engine.kind != UNKNOWN.name
        entry.was_slow = not is_known and time.monotonic() - began > WAIT_FOR_RECHECK
        if not task.cancelled() and (error := task.exception()):
            entry.fresh_until = time.monotonic() + _RETRY_LATER
            _warn(entry, f"{type(error).__name__}: {error}")

    async def _ask_engine(self, entry: Discovered, prober: Prober, model: str) -> None:
        entry.refused = None
        try:
            identity = await _identify_once_loaded(entry, prober, model)
            if _is_as_before(entry, identity):
                if identity.context_size and identity.context_size != entry.engine.context_size:
                    entry.engine = replace(entry.engine, context_size=identity.context_size)
            else:
                await self._learn(entry, prober, identity, model)
            pause = BACKENDS[identity.kind].recheck_after
        except Refused as refusal:
            entry.refused = _credentials(prober)
            pause = 0 if refusal.status == 503 else _RETRY_LATER
            if pause:
                _warn(entry, str(refusal))
        except aiohttp.ClientConnectorError:
            pause = 0
        except (aiohttp.ClientError, TimeoutError) as error:
            pause = _RETRY_LATER if entry.engine.kind == UNKNOWN.name else _RETRY_SOON
            _warn(entry, type(error).__name__)
        entry.fresh_until = time.monotonic() + pause

    async def _learn(self, entry: Discovered, prober: Prober, identity: Identity, model: str) -> None:
        is_local = entry.engine.is_local
        if entry.identity:
            entry.memory = RefusalMemory()
        if identity.warning:
            log.warning("%s", identity.warning)
        found = self._same_model(prober.url, identity)
        entry.is_described = False
        if found is None:
            # Should the probes fail, the kind is still of use.
            entry.identity = identity
            entry.engine = first_impression(identity, is_local=is_local)
            entry.model = None
            entry.wait_until = time.monotonic() + LONGEST_LOAD
            found = await describe(prober, identity, model, is_local=is_local)
        entry.identity, entry.engine, entry.model = found
        entry.is_described = found.identity.fingerprint is not None or found.identity.kind == UNKNOWN.name
        if BACKENDS[entry.engine.kind].can_count and entry.model and not entry.model.sample:
            _warn(entry, "the engine rendered no prompt")

    def _same_model(self, url: str, identity: Identity) -> Description | None:
        """Where any name leads to the same model, one scan of its vocabulary serves them all."""
        if not (identity.fingerprint and BACKENDS[identity.kind].answers_to_any_name):
            return None
        for other in self._entries_at(url):
            if other.is_described and other.identity and identity.fingerprint.is_same(other.identity.fingerprint):
                return Description(identity, replace(other.engine, context_size=identity.context_size), other.model)
        return None

    @staticmethod
    async def _read_files(entry: Discovered, source: str) -> None:
        entry.model = await asyncio.to_thread(read_model_info, source)
        entry.fresh_until = float("inf")


async def _identify_once_loaded(entry: Discovered, prober: Prober, model: str) -> Identity:
    deadline = time.monotonic() + LONGEST_LOAD
    while True:
        try:
            return await identify(prober, model, entry.identity)
        except Refused as refusal:
            if not refusal.is_loading or time.monotonic() > deadline:
                raise
        entry.wait_until = deadline
        await asyncio.sleep(_LOADING_POLL)


def _is_as_before(entry: Discovered, identity: Identity) -> bool:
    """A model that is asleep or not loaded tells nothing, and is taken to be the same."""
    before = entry.identity
    if before is None or not entry.is_described:
        return False
    if identity.fingerprint is None:
        return before.kind == identity.kind or (bool(before.prefix) and identity.kind != UNKNOWN.name)
    return before.kind == identity.kind and identity.fingerprint.is_same(before.fingerprint)


def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_LOCAL_SUFFIXES)


async def _wait_briefly(entry: Discovered) -> None:
    while entry.task and (seconds := entry.wait_until - time.monotonic()) > 0:
        if (await asyncio.wait([entry.task], timeout=seconds))[0]:
            return


def _warn(entry: Discovered, cause: str) -> None:
    if not entry.has_warned:
        entry.has_warned = True
        log.warning("Discovery failed, so the model is judged by its name: %s.", cause)


def _credentials(prober: Prober) -> int:
    return hash(tuple(prober.headers.values()))
