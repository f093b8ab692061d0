"""Remembers what each engine said about each model, and asks again when that may have changed.

A request waits for discovery only briefly, and no fault in it fails a request.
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

from proxy.engines.identify import Identity, identify
from proxy.engines.model_files import read_model_info
from proxy.engines.prober import Prober, Refused
from proxy.engines.probes import engine_info, probe_engine, probe_model
from proxy.exchange.engine_info import EngineInfo
from proxy.models.info import ModelInfo

WAIT_FOR_IDENTITY = 1.0
WAIT_FOR_PROBES = 10.0  # of an engine that has said what it is; without them, its template may drop text
MAX_ENTRIES = 256
MAX_RUNNING = 8

_RECHECK_KNOWN = 2.0  # one cheap GET tells whether the model is still the same
_RECHECK_UNKNOWN = 60.0
_LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".svc", ".home.arpa")

log = logging.getLogger("wiremend")


@dataclass(slots=True)
class Discovered:
    """About one model on one engine, or about one model's files."""

    engine: EngineInfo = field(default_factory=EngineInfo)
    model: ModelInfo | None = None
    identity: Identity | None = None
    fresh_until: float = 0
    task: asyncio.Task[None] | None = None
    wait_until: float = 0
    was_slow: bool = False
    has_warned: bool = False
    refused: int | None = None  # the hash of credentials that the engine did not take


Refresh = Callable[[Discovered], Coroutine[Any, Any, None]]


class Discovery:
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
        self.invalidate("")
        for source in sources:
            self._files_entry(source)

    def invalidate(self, url: str) -> None:
        """The engine went away, and may come back with another model."""
        for (entry_url, _), entry in self._entries.items():
            if entry_url == url:
                entry.fresh_until = 0

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _files_entry(self, source: str) -> Discovered:
        entry = self.known("", source)
        if time.monotonic() >= entry.fresh_until:
            self._refresh(entry, lambda entry: self._read_files(entry, source))
        return entry

    def _refresh(self, entry: Discovered, refresh: Refresh) -> None:
        if entry.task is None and len(self._tasks) < MAX_RUNNING:
            now = time.monotonic()
            # An engine that was too slow to answer before gets no more of anyone's time.
            entry.task, entry.wait_until = (
                asyncio.create_task(refresh(entry)),
                0 if entry.was_slow else now + WAIT_FOR_IDENTITY,
            )
            self._tasks.add(entry.task)
            entry.task.add_done_callback(lambda task: self._finished(entry, task, now))

    def _finished(self, entry: Discovered, task: asyncio.Task[None], began: float) -> None:
        self._tasks.discard(task)
        entry.task, entry.was_slow = None, time.monotonic() - began > WAIT_FOR_IDENTITY and entry.model is None
        if not task.cancelled() and (error := task.exception()):
            entry.fresh_until = time.monotonic() + _RECHECK_UNKNOWN
            _warn(entry, f"{type(error).__name__}: {error}")

    async def _ask_engine(self, entry: Discovered, prober: Prober, model: str) -> None:
        entry.refused, pause = None, _RECHECK_UNKNOWN
        try:
            before = entry.identity
            identity = await identify(prober, model, before.kind if before else None)
            if before and before.kind == identity.kind and identity.fingerprint in (None, before.fingerprint):
                entry.engine.context_size = identity.context_size or entry.engine.context_size
            else:
                await self._learn(entry, identity, model)
            pause = _RECHECK_UNKNOWN if identity.kind in ("unknown", "llama-cpp-python") else _RECHECK_KNOWN
        except Refused as refusal:
            entry.refused = _credentials(prober)
            pause = 0 if refusal.status == 503 else _RECHECK_UNKNOWN
            if pause:
                _warn(entry, str(refusal))
        except aiohttp.ClientConnectorError:
            pause = 0
        except (aiohttp.ClientError, TimeoutError) as error:
            pause = _RECHECK_KNOWN if entry.model else _RECHECK_UNKNOWN
            _warn(entry, type(error).__name__)
        entry.fresh_until = time.monotonic() + pause

    async def _learn(self, entry: Discovered, identity: Identity, model: str) -> None:
        kept = identity._replace(prober=replace(identity.prober, headers={}))
        if twin := self._same_model(identity):
            entry.engine, entry.model = twin.engine, twin.model
        else:
            if entry.identity or identity.kind != "unknown":
                entry.engine, entry.model = engine_info(identity, is_local=entry.engine.is_local), None
            entry.identity = kept._replace(fingerprint=None)  # the kind is of use at once
            entry.wait_until += WAIT_FOR_PROBES if entry.wait_until else 0
            await probe_engine(identity, model, entry.engine)
            entry.model = await probe_model(identity, model)
            if entry.engine.can_count and entry.model and not entry.model.sample:
                _warn(entry, "the engine rendered no prompt")
        entry.identity = kept

    def _same_model(self, identity: Identity) -> Discovered | None:
        """llama-server answers to any model name, and one scan of its vocabulary serves them all."""
        for other in self._entries.values() if identity.fingerprint and identity.kind == "llama-server" else ():
            if other.identity and (other.identity.fingerprint, other.identity.prober.url) == (
                identity.fingerprint,
                identity.prober.url,
            ):
                return other
        return None

    @staticmethod
    async def _read_files(entry: Discovered, source: str) -> None:
        entry.model = await asyncio.to_thread(read_model_info, source)
        entry.fresh_until = float("inf")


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
