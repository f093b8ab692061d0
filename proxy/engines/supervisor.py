"""Keeps launched engines alive. One task owns each engine's process; requests only take and return leases."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

import aiohttp

from proxy.config.settings import EngineSpec
from proxy.engines.launcher import Running, launch
from proxy.engines.presets import LaunchError
from proxy.engines.turnstile import Turnstile
from proxy.wire.failure import Failure, engine_failure

State = Literal["stopped", "starting", "ready", "failed"]

_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 0.25, 30.0
_STABLE_AFTER = 10.0  # an engine that was ready for this long is in no crash loop

log = logging.getLogger("wiremend")


class ManagedEngine:
    def __init__(self, spec: EngineSpec, supervisor: "Supervisor") -> None:
        self.spec = spec
        self.name = Path(spec.model or spec.preset or spec.command[0]).name
        self.state: State = "stopped"
        self.running: Running | None = None
        self.restarts = 0
        self.leases = 0
        self._supervisor = supervisor
        self._turnstile = supervisor.turnstiles[spec.group] if spec.group else None
        self._life: asyncio.Task[None] | None = None
        self._dying: set[asyncio.Task[None]] = set()
        self._outcome: asyncio.Future[Running | Failure] | None = None
        self._last_used = 0.0
        self._back_off = 0.0

    @property
    def starts_at_once(self) -> bool:
        return self.spec.start == "at_once" and not self.spec.group

    @property
    def has_process(self) -> bool:
        return bool(self._life or self._dying)

    async def __aenter__(self) -> None:
        """Wait for this engine's turn. It is not stopped until the block ends."""
        self.leases += 1
        try:
            if self._turnstile:
                await self._turnstile.enter(self)
        except asyncio.CancelledError:
            self.leases -= 1
            raise

    async def __aexit__(self, *_: object) -> None:
        self.leases -= 1
        self._last_used = time.monotonic()
        if self._turnstile:
            self._turnstile.leave()
        self._supervisor.retire_unused()

    async def ready(self) -> Running:
        """Start it if need be, and wait until it answers. Raises a Failure if it fails to start."""
        if self.running:
            return self.running
        self.start()
        self._outcome = self._outcome or asyncio.get_running_loop().create_future()
        outcome = await asyncio.shield(self._outcome)
        if isinstance(outcome, Failure):
            raise engine_failure(outcome.code, outcome.message, outcome.status)
        return outcome

    def start(self) -> None:
        if self._life is None:
            self._life, self.state = asyncio.create_task(self._live()), "starting"

    def begin_stop(self) -> None:
        if life := self._life:
            self._life, self.running, self.state = None, None, "stopped"
            self._dying.add(life)
            life.add_done_callback(self._dying.discard)
            life.cancel()

    async def stop(self) -> None:
        self.begin_stop()
        await self._gone()

    async def _gone(self) -> None:
        if self._dying:
            await asyncio.wait(self._dying)

    async def _live(self) -> None:
        await self._gone()
        for rival in self._supervisor.rivals_of(self):
            await rival.stop()
        while True:
            await asyncio.sleep(self._back_off)
            self._back_off = min(_LONGEST_BACK_OFF, self._back_off * 2 or _FIRST_BACK_OFF)
            await self._run_once()
            if self.state == "failed" and not (self.starts_at_once or self._outcome):
                self._life = None  # the next request tries again
                return
            self.restarts += 1
            self._supervisor.on_restart(self.name)

    async def _run_once(self) -> None:
        self.state = "starting" if self.state != "failed" else self.state
        log.info("Starting the engine for %s.", self.name)
        try:
            running = await launch(self.spec, self._supervisor.session)
        except (LaunchError, OSError) as error:
            message = f"The engine for {self.name} failed to start. {error}"
            log.error("%s", message)
            self.state = "failed"
            self._announce(engine_failure("engine_start_failed", message, 503))
            return
        self.running, self.state, self._last_used = running, "ready", time.monotonic()
        log.info("The engine for %s is ready.", self.name)
        self._announce(running)
        try:
            ready_at, trouble = time.monotonic(), await self._watch(running)
            if time.monotonic() - ready_at > _STABLE_AFTER:
                self._back_off = _FIRST_BACK_OFF
            self.running, self.state = None, "starting"
            log.error("The engine for %s %s. Its last lines:\n%s", self.name, trouble, running.child.last_lines())
        except asyncio.CancelledError:
            self._back_off = 0
            raise
        finally:
            await running.child.stop()

    async def _watch(self, running: Running) -> str:
        spec, answered = self.spec, time.monotonic()
        pause = min(5.0, spec.hang_timeout / 3, (spec.idle_stop or 20) / 4)
        while not (await asyncio.wait([running.child.exited], timeout=pause))[0]:
            if spec.idle_stop and not self.leases and time.monotonic() - self._last_used > spec.idle_stop:
                log.info("Stopping the engine for %s, which is idle.", self.name)
                self.begin_stop()
            with contextlib.suppress(TimeoutError):
                if await asyncio.wait_for(running.status(self._supervisor.session), spec.hang_timeout):
                    answered = time.monotonic()
            if time.monotonic() - answered > spec.hang_timeout:
                return f"has not answered for {spec.hang_timeout:g} s"
        return f"exited with status {running.child.exited.result()}"

    def _announce(self, outcome: Running | Failure) -> None:
        if self._outcome:
            self._outcome.set_result(outcome)
            self._outcome = None


class Supervisor:
    def __init__(self, session: aiohttp.ClientSession, on_restart: Callable[[str], None]) -> None:
        self.session = session
        self.on_restart = on_restart
        self.turnstiles: dict[str, Turnstile] = defaultdict(Turnstile)
        self.engines: dict[str, ManagedEngine] = {}
        self._retired: set[ManagedEngine] = set()

    def engine(self, spec: EngineSpec) -> ManagedEngine:
        return self.engines[spec.model_dump_json()]

    def configure(self, specs: Iterable[EngineSpec]) -> None:
        """Keep the engines whose specification is unchanged. The others stop when their requests have ended."""
        before = self.engines
        self._retired = {engine for engine in self._retired if engine.leases or engine.has_process}
        wanted = {spec.model_dump_json(): spec for spec in specs}
        self.engines = {key: before.get(key) or ManagedEngine(spec, self) for key, spec in wanted.items()}
        self._retired |= {engine for key, engine in before.items() if key not in wanted}
        self.retire_unused()
        for key, engine in self.engines.items():
            if engine.starts_at_once and key not in before:
                engine.start()

    def retire_unused(self) -> None:
        for engine in self._retired:
            if not engine.leases:
                engine.begin_stop()

    def rivals_of(self, engine: ManagedEngine) -> list[ManagedEngine]:
        """Return the engines that must be gone before this one starts."""
        others = [other for other in (*self.engines.values(), *self._retired) if other is not engine]
        in_group = [other for other in others if engine.spec.group and other.spec.group == engine.spec.group]
        return in_group + [other for other in self._retired if other is not engine and not other.leases]

    async def close(self) -> None:
        await asyncio.gather(*(engine.stop() for engine in (*self.engines.values(), *self._retired)))
