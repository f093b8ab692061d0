"""Whether an engine answers, and the queue of requests that wait for it to come back."""

import asyncio
import time
from collections import deque

import aiohttp

from proxy.gateway.routing import Target
from proxy.tasks import spawn

_POLL = 0.2
_WAVE = 0.1  # seconds between the waves in which the queue is let go, each twice the size of the last
_HEALTH_TIMEOUT = aiohttp.ClientTimeout(total=3)


class Availability:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.trouble: str | None = None  # as last seen
        self.checked_at = 0.0
        self.changed_at = time.time()
        self.has_answered = False
        self.queue: deque[asyncio.Future[bool]] = deque()
        self._session = session
        self._watcher: asyncio.Task[None] | None = None

    def note(self, trouble: str | None) -> None:
        self.checked_at = time.time()
        if (trouble is None) != (self.trouble is None):
            self.changed_at = self.checked_at
        self.trouble = trouble
        self.has_answered |= trouble is None

    async def check(self, target: Target) -> str | None:
        """Ask the engine now, and return its trouble. Any answer but a server error shows life."""
        url, trouble = target.present_url, "does not answer"
        if url:
            try:  # not `/v1/models`, which cuts llama-cpp-python's running answer
                options = {"timeout": _HEALTH_TIMEOUT, "allow_redirects": False, **target.options}
                async with self._session.get(f"{url}/health", **options) as answer:
                    self.note(f"answers {answer.status}" if answer.status >= 500 else None)
                    return self.trouble
            except (aiohttp.ClientError, TimeoutError):
                pass
        self.note(trouble)
        return trouble

    async def wait(self, target: Target, longest: float) -> bool:
        """Wait until the engine is back, and tell whether it is. `longest` counts from when it went away."""
        if target.engine:
            longest += target.engine.spec.start_timeout
        elif not (self.has_answered and longest) or (self.trouble and time.time() - self.changed_at > longest):
            return False
        turn = asyncio.get_running_loop().create_future()
        self.queue.append(turn)
        self._watcher = self._watcher or spawn(self._watch(target, longest), "the wait for an engine")
        return await turn  # type: ignore[no-any-return]

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    async def _watch(self, target: Target, longest: float) -> None:
        """One task asks for all who wait, and lets them go gently, so that a crowd can't bring it down again."""
        wave = 1
        try:
            while any(not turn.done() for turn in self.queue):
                if wave == 1 or self.trouble:
                    await asyncio.sleep(_POLL)  # an engine that is dying may still answer
                    wave = 1
                    if await self.check(target):
                        if time.time() - self.changed_at > longest or (
                            target.engine and target.engine.state == "failed"
                        ):
                            return
                        continue
                self._let_go(wave, is_back=True)
                wave *= 2
                await asyncio.sleep(_WAVE)
        finally:
            self._watcher = None
            self._let_go(len(self.queue), is_back=False)

    def _let_go(self, count: int, *, is_back: bool) -> None:
        while count and self.queue:
            if not (turn := self.queue.popleft()).done():
                turn.set_result(is_back)
                count -= 1
