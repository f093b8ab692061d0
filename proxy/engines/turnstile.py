"""Lets the requests of one engine in at a time, first come first served, so that engines can share a GPU."""

import asyncio
from collections import deque
from collections.abc import Hashable


class Turnstile:
    def __init__(self) -> None:
        self._owner: Hashable = None
        self._inside = 0
        self._queue: deque[tuple[Hashable, asyncio.Future[None]]] = deque()

    async def enter(self, owner: Hashable) -> None:
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._queue.append((owner, admitted))
        self._admit()
        try:
            await admitted
        except asyncio.CancelledError:
            self.leave() if not admitted.cancelled() else self._admit()
            raise

    def leave(self) -> None:
        self._inside -= 1
        self._admit()

    def _admit(self) -> None:
        queue = self._queue
        while queue and (queue[0][1].done() or not self._inside or queue[0][0] == self._owner):
            if queue[0][1].done():
                queue.popleft()
                continue
            # A switch costs a model load, so it serves all who wait for that engine.
            self._owner = queue[0][0]
            waiting = list(queue)
            queue.clear()
            for owner, admitted in waiting:
                if owner != self._owner:
                    queue.append((owner, admitted))
                elif not admitted.done():
                    self._inside += 1
                    admitted.set_result(None)
