"""Whether an engine answers, and the queue of requests that wait for it to come back."""

import asyncio
import time
from collections import deque

import aiohttp

from proxy.gateway.routing import Target
from proxy.tasks import spawn

_POLL = 0.2
_WAVE = 0.1  # seconds between the waves in which the queue is let go, each twice the size of the last
_SILENT = "does not answer"
# Seconds for which a failing health path counts, while the engine lists its models. A dead one may do so for 5.
_DOUBT = 7.0
_HEALTH_TIMEOUT = aiohttp.ClientTimeout(total=3)


class Availability:
    """Whether one engine is there, and the requests that wait for it to come back."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.trouble: str | None = None  # as last seen
        self.checked_at = 0.0
        self.changed_at = time.time()
        self.has_answered = False
        self._queue: deque[asyncio.Future[bool]] = deque()
        self._session = session
        self._watcher: asyncio.Task[None] | None = None

    @property
    def is_awaited(self) -> bool:
        return bool(self._queue)

    def note_silence(self) -> None:
        self.note(_SILENT)

    def note(self, trouble: str | None) -> None:
        self.checked_at = time.time()
        if (trouble is None) != (self.trouble is None):
            self.changed_at = self.checked_at
        self.trouble = trouble
        self.has_answered |= trouble is None

    async def check(self, target: Target) -> str | None:
        """Ask the engine now, and return its trouble. Any answer but a server error shows life."""
        status = await self._status_of(target, "/health")
        if status is None:
            self.note_silence()
        else:
            self.note(f"answers {status}" if status >= 500 else None)
        return self.trouble

    def _is_away_longer_than(self, seconds: float) -> bool:
        return bool(self.trouble) and time.time() - self.changed_at > seconds

    async def wait(self, target: Target, longest: float) -> bool:
        """Wait until the engine is back, and tell whether it is. `longest` counts from when it went away."""
        if target.engine:
            longest += target.engine.spec.start_timeout
        elif not (self.has_answered and longest) or self._is_away_longer_than(longest):
            return False
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        self._watcher = self._watcher or spawn(self._watch(target, longest), "the wait for an engine")
        return await turn  # type: ignore[no-any-return]

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    async def _watch(self, target: Target, longest: float) -> None:
        """One task asks for all who wait, and lets them go gently, so that a crowd can't bring it down again."""
        wave = 1
        try:
            while any(not turn.done() for turn in self._queue):
                if wave == 1 or self.trouble:
                    await asyncio.sleep(_POLL)  # an engine that is dying may still answer
                    wave = 1
                    if not await self._is_back(target):
                        has_failed = target.engine is not None and target.engine.state == "failed"
                        if has_failed or time.time() - self.changed_at > longest:
                            return
                        continue
                self._let_go(wave, is_back=True)
                wave *= 2
                await asyncio.sleep(_WAVE)
        finally:
            self._watcher = None
            self._let_go(len(self._queue), is_back=False)

    async def _is_back(self, target: Target) -> bool:
        """A router's health path may fail for as long as any one replica does, while it serves all the same."""
        trouble = await self.check(target)
        if trouble in (None, _SILENT) or target.engine or time.time() - self.changed_at < _DOUBT:
            return trouble is None
        # Asked only now, since on some engines that have no health path it cuts a running answer.
        status = await self._status_of(target, "/v1/models")
        if status is None or status >= 500:
            return False
        self.note(None)
        return True

    async def _status_of(self, target: Target, path: str) -> int | None:
        if not (url := target.present_url):
            return None
        options = {"timeout": _HEALTH_TIMEOUT, "allow_redirects": False, **target.options}
        try:
            async with self._session.get(url + path, **options) as answer:
                return answer.status
        except (aiohttp.ClientError, TimeoutError):
            return None

    def _let_go(self, count: int, *, is_back: bool) -> None:
        while count and self._queue:
            if not (turn := self._queue.popleft()).done():
                turn.set_result(is_back)
                count -= 1
