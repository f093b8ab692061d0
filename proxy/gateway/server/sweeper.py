"""One clock for all requests: keep-alives toward silent clients, and an end to silent engines."""

import contextlib
import gc
import time
from collections import Counter

from proxy import system
from proxy.exchange.attempt import Attempt
from proxy.gateway.server.app import Gateway
from proxy.gateway.server.context import RequestContext
from proxy.wire.failure import engine_failure

_CROWD = 64  # requests in flight, after which memory is worth giving back
_WAIT_FOR_TERMINATOR = 5.0  # a held finish reason must not wait long on an engine that never ends its stream


class Sweeper:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._peak = 0

    def pause(self) -> float:
        timeouts = self._gateway.routing.settings.timeouts
        hang_timeouts = (engine.spec.hang_timeout for engine in self._gateway.supervisor.engines.values())
        return min(4.0, timeouts.keep_alive, timeouts.idle, *hang_timeouts) / 4

    async def sweep(self) -> None:
        gateway = self._gateway
        now = time.monotonic()
        gateway.services.upstream.close_idle()
        self._note_progress()
        self._peak = max(self._peak, len(gateway.in_flight))
        if self._peak >= _CROWD and not gateway.in_flight:
            self._peak = 0
            give_memory_back()
        for context, generation in list(gateway.in_flight.items()):
            _watch_engine(context, now)
            if generation and context in gateway.in_flight:
                with contextlib.suppress(ConnectionError):
                    await generation.keep_alive(now)

    def _note_progress(self) -> None:
        """Tell each launched engine's watch what its requests have seen. A slow client holds an engine up, too."""
        waits = [context.wait for context in self._gateway.in_flight if context.wait.engine]
        waiting = Counter(wait.engine for wait in waits if wait.is_waiting)
        moving = {wait.engine for wait in waits if wait.heard or (wait.heard_at and not wait.is_waiting)}
        for engine in {*self._gateway.supervisor.engines.values(), *waiting}:
            if engine and engine.running:
                engine.running.liveness.waiting = waiting[engine]
                if engine in moving:
                    engine.running.liveness.note_progress()


def give_memory_back() -> None:
    gc.collect()
    system.trim_memory()


def _watch_engine(context: RequestContext, now: float) -> None:
    wait = context.wait
    exchange = context.record.exchange
    if wait.heard:
        wait.heard = False
        wait.heard_at = now
    elif wait.is_waiting and wait.timeout is not None:
        step = exchange and exchange.step
        has_finished = isinstance(step, Attempt) and step.answer.awaits_terminator
        timeout = min(wait.timeout, _WAIT_FOR_TERMINATOR) if has_finished else wait.timeout
        if now - wait.heard_at > timeout:
            context.interrupt(engine_failure("engine_timeout", f"The engine sent nothing for {wait.timeout:g} s.", 504))
