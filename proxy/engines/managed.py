"""One launched engine. A single task owns its process: it starts it, watches it and starts it again."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

from proxy.engines.launcher import Running
from proxy.engines.presets import LaunchError, Order
from proxy.tasks import spawn
from proxy.wire.failure import Failure, engine_failure

State = Literal["stopped", "starting", "ready", "failed"]
Launcher = Callable[[Order], Awaitable[Running]]

_FIRST_BACK_OFF = 0.25
_LONGEST_BACK_OFF = 30.0
_STABLE_AFTER = 10.0  # an engine that was ready for this long is in no crash loop

log = logging.getLogger("wiremend")


class ManagedEngine:
    """One engine that we launch, over all its starts."""

    def __init__(
        self, order: Order, launch: Launcher, on_change: Callable[[], None], on_restart: Callable[[str], None]
    ) -> None:
        spec = self.spec = order.spec
        self.name = Path(spec.model or spec.preset or spec.command[0]).name
        self.key = order.key
        self.state: State = "stopped"
        self.state_since = time.time()
        self.running: Running | None = None
        self.restarts = 0
        self.leases = 0  # written by its group
        self.is_retired = False  # written by the supervisor, as are the engines that must be gone before it starts
        self.predecessors: set[ManagedEngine] = set()
        self._order = order
        self._launch = launch
        self._on_change = on_change
        self._on_restart = on_restart
        self._life: asyncio.Task[None] | None = None
        self._outcome: asyncio.Future[Running | Failure] | None = None
        self._last_used = 0.0
        self._back_off = 0.0
        self._is_closed = False

    @property
    def starts_at_once(self) -> bool:
        return self.spec.start == "at_once" and not self.spec.group

    @property
    def has_process(self) -> bool:
        return self._life is not None

    @property
    def is_stopping(self) -> bool:
        return self._life is not None and self.state == "stopped"

    @property
    def is_idle(self) -> bool:
        limit = self.spec.idle_stop
        return self.state == "ready" and limit is not None and time.monotonic() - self._last_used > limit

    def note_use(self) -> None:
        self._last_used = time.monotonic()

    async def ready(self) -> Running:
        """Start it if need be, and wait until it answers. The caller holds a lease. Raises a Failure."""
        if self.running:
            return self.running
        if self._is_closed:
            raise Failure(503, "shutting_down", "wiremend is shutting down.", culprit="wiremend")
        self._outcome = self._outcome or asyncio.get_running_loop().create_future()
        if self._life is None:
            self._enter("starting")
            self._life = spawn(self._live(), f"the supervision of {self.name}")
            self._life.add_done_callback(self._ended)
        outcome = await asyncio.shield(self._outcome)
        if isinstance(outcome, Failure):
            raise engine_failure(outcome.code, outcome.message, outcome.status)
        return outcome

    def stop(self) -> None:
        if self._life and not self.is_stopping:
            log.info("Stopping the engine for %s.", self.name)
            self._enter("stopped")
            self._back_off = 0
            self._life.cancel()

    async def close(self) -> None:
        self._is_closed = True
        self.stop()
        if self._life:
            await asyncio.wait([self._life])

    def _enter(self, state: State, running: Running | None = None) -> None:
        self.state = state
        self.state_since = time.time()
        self.running = running

    def _ended(self, _: object) -> None:
        self._life = None
        if self.state != "stopped":
            self._enter("failed")
        self._announce(engine_failure("engine_start_failed", f"The engine for {self.name} has stopped.", 503))
        self._on_change()

    async def _live(self) -> None:
        while True:
            await asyncio.sleep(self._back_off)
            self._back_off = min(_LONGEST_BACK_OFF, self._back_off * 2 or _FIRST_BACK_OFF)
            if running := await self._start():
                await self._run(running)
            elif not self.starts_at_once:
                return  # the next request tries again
            self.restarts += 1
            self._on_restart(self.name)

    async def _start(self) -> Running | None:
        log.info("Starting the engine for %s.", self.name)
        try:
            return await self._launch(self._order)
        except Exception as error:  # noqa: BLE001 (whatever it was, those who wait must hear of it)
            cause = error if isinstance(error, LaunchError | OSError) else f"{type(error).__name__}: {error}"
            message = f"The engine for {self.name} failed to start. {cause}"
        log.error("%s", message)
        self._enter("failed")
        self._announce(engine_failure("engine_start_failed", message, 503))
        return None

    async def _run(self, running: Running) -> None:
        try:
            self._enter("ready", running)
            self.note_use()
            log.info("The engine for %s is ready.", self.name)
            self._announce(running)
            pause = min(5.0, self.spec.hang_timeout / 4, (self.spec.idle_stop or 20) / 4)
            while not (trouble := await running.watch(pause)):
                self._on_change()  # it may have become idle
            if time.time() - self.state_since > _STABLE_AFTER:
                self._back_off = _FIRST_BACK_OFF
            if not self.is_stopping:
                self._enter("starting")
            log.error("The engine for %s %s", self.name, trouble)
        finally:
            await running.stop()

    def _announce(self, outcome: Running | Failure) -> None:
        if self._outcome:
            self._outcome.set_result(outcome)
            self._outcome = None
