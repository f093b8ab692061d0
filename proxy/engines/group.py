"""Decides which engine of a group may run. No method awaits, so no two decisions can interleave."""

import asyncio
from collections import deque

from proxy.engines.managed import ManagedEngine


class Group:
    """Engines that take turns, first come first served. It alone hands out leases and stops engines."""

    def __init__(self) -> None:
        self._active: ManagedEngine | None = None
        self._queue: deque[tuple[ManagedEngine, asyncio.Future[None]]] = deque()

    def uses(self, engine: ManagedEngine) -> bool:
        return engine is self._active or any(engine is wanted for wanted, _ in self._queue)

    def request(self, engine: ManagedEngine) -> "asyncio.Future[None]":
        """Queue for a lease, which `advance` grants by setting the future."""
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._queue.append((engine, granted))
        return granted

    def release(self, engine: ManagedEngine) -> None:
        engine.leases -= 1

    def advance(self) -> bool:
        """Do what the present state allows, and tell whether anything has changed."""
        queue = self._queue
        before = (self._active, len(self._queue))
        while queue and queue[0][1].cancelled():
            queue.popleft()
        wanted = queue[0][0] if queue else None
        active = self._active
        if active and not active.leases:
            is_unneeded = wanted or active.is_retired or active.is_idle
            if active is not wanted and is_unneeded:
                active.stop()
            if not active.has_process:
                active = self._active = None
        has_room = active in (None, wanted)
        if wanted and has_room and _can_start(wanted):
            self._admit(wanted)
        return before != (self._active, len(self._queue))

    def _admit(self, engine: ManagedEngine) -> None:
        """A switch costs a model load, so it serves all who wait for that engine."""
        self._active = engine
        waiting = self._queue
        self._queue = deque()
        for wanted, granted in waiting:
            if wanted is not engine:
                self._queue.append((wanted, granted))
            elif not granted.cancelled():
                engine.leases += 1
                granted.set_result(None)


def _can_start(engine: ManagedEngine) -> bool:
    return not (engine.is_stopping or engine.predecessors)
