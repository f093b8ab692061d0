"""One clock for all requests: keep-alives toward silent clients, and an end to silent engines."""

import asyncio
import contextlib
import ctypes
import gc
import time

from proxy.gateway.app import Gateway
from proxy.gateway.visit import Visit
from proxy.wire.failure import engine_failure

_CROWD = 256  # requests in flight, after which memory is worth giving back
_WAIT_FOR_TERMINATOR = 5.0  # a held finish reason must not wait long on an engine that never ends its stream


async def sweep_forever(gateway: Gateway) -> None:
    peak = 0
    while True:
        timeouts = gateway.routing.settings.timeouts
        await asyncio.sleep(min(1.0, timeouts.keep_alive / 4, timeouts.idle / 4))
        now = time.monotonic()
        peak = max(peak, len(gateway.visits))
        if peak >= _CROWD and not gateway.visits:
            peak = 0
            _give_memory_back()
        for visit in list(gateway.visits):
            _watch_engine(visit, now)
            with contextlib.suppress(ConnectionError):
                await _keep_alive(visit, now)


def _give_memory_back() -> None:
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps freed pages until it is asked
        trim(0)


def _watch_engine(visit: Visit, now: float) -> None:
    if visit.heard:
        visit.heard, visit.heard_at = False, now
    elif visit.patience is not None:
        silence = now - visit.heard_at
        has_finished = visit.mender is not None and visit.mender.protocol.awaits_terminator
        if silence > visit.patience or (has_finished and silence > _WAIT_FOR_TERMINATOR):
            visit.interrupt(engine_failure("engine_timeout", f"The engine sent nothing for {visit.patience:g} s.", 504))


async def _keep_alive(visit: Visit, now: float) -> None:
    downstream, mender = visit.downstream, visit.mender
    if downstream is None or mender is None or mender.done or visit.task.done() or visit.status:
        return
    if not downstream.wrote and now - downstream.wrote_at >= visit.routing.settings.timeouts.keep_alive:
        await downstream.start()
        downstream.write(mender.keep_alive())
    if downstream.wrote:
        downstream.wrote, downstream.wrote_at = False, now
