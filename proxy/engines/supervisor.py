"""All launched engines: which exist after each reload, and the leases that requests take on them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterable

from proxy.engines.group import Group
from proxy.engines.managed import Launcher, ManagedEngine
from proxy.engines.presets import Order
from proxy.tasks import spawn
from proxy.wire.failure import Failure


class Supervisor:
    """Owns the engines that we launch."""

    def __init__(self, launch: Launcher, on_restart: Callable[[str], None]) -> None:
        self.engines: dict[str, ManagedEngine] = {}  # those of the present configuration
        self._launch = launch
        self._on_restart = on_restart
        self._groups: dict[ManagedEngine, Group] = {}  # with retired engines, until they are gone
        self._first_starts: dict[ManagedEngine, asyncio.Task[bool]] = {}

    def configure(self, orders: Iterable[Order]) -> None:
        """Keep the engines whose order is unchanged. The others stop when their requests have ended.

        A new engine waits until those are gone, since it probably needs their GPU.
        """
        before = self.engines
        wanted = {order.identity: order for order in orders}
        for key in before.keys() - wanted.keys():
            before[key].is_retired = True
            if first_start := self._first_starts.get(before[key]):
                first_start.cancel()
        self.engines = {key: before.get(key) or self._add(order) for key, order in wanted.items()}
        self._advance()

    @contextlib.asynccontextmanager
    async def lease(self, engine: ManagedEngine) -> AsyncIterator[None]:
        """Wait for the engine's turn. It is not stopped until the block ends."""
        group = self._groups.get(engine)
        if group is None or engine.is_retired:
            raise Failure(503, "engine_replaced", "A reload has just replaced the engine.", culprit="wiremend")
        granted = group.request(engine)
        try:
            self._advance()
            await granted
            yield
        finally:
            if not granted.cancel() and not granted.cancelled():
                group.release(engine)
                engine.note_use()
            self._advance()

    async def has_started(self, engine: ManagedEngine) -> bool:
        """Wait for an engine that starts at once. False means that it failed."""
        if first_start := self._first_starts.get(engine):
            await asyncio.wait([first_start])
            return first_start.cancelled() or first_start.result()
        return True

    async def close(self) -> None:
        for first_start in self._first_starts.values():
            first_start.cancel()
        await asyncio.gather(*(engine.close() for engine in list(self._groups)))

    def _add(self, order: Order) -> ManagedEngine:
        engine = ManagedEngine(order, self._launch, self._advance, self._on_restart)
        name = order.spec.group
        engine.predecessors = {other for other in self._groups if other.is_retired}
        shared = (group for other, group in self._groups.items() if name and other.spec.group == name)
        self._groups[engine] = next(shared, None) or Group()
        if engine.starts_at_once:
            self._first_starts[engine] = spawn(self._start(engine), f"the start of {engine.name}")
        return engine

    async def _start(self, engine: ManagedEngine) -> bool:
        try:
            async with self.lease(engine):
                await engine.ready()
        except Failure:
            return False
        return True

    def _advance(self) -> None:
        """Called after every change. One group's step may free another's engine, so it runs until all is still."""
        has_moved = True
        while has_moved:
            has_moved = any([group.advance() for group in set(self._groups.values())])  # noqa: C419 (all must run)
            for gone in [it for it, group in self._groups.items() if it.is_retired and not group.uses(it)]:
                has_moved = True
                del self._groups[gone]
                self._first_starts.pop(gone, None)
                for engine in self._groups:
                    engine.predecessors.discard(gone)
