"""Runs the gateway: listens, starts the background tasks, and drains on a signal."""

import asyncio
import contextlib
import gc
import logging
import resource
import signal
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

from proxy.config.loader import ConfigError
from proxy.config.settings import Settings, split_address
from proxy.engines.supervisor import ManagedEngine
from proxy.gateway.app import Gateway, shutting_down
from proxy.gateway.engine_call import LARGEST_HEADER, MOST_HEADERS
from proxy.gateway.log import Log
from proxy.gateway.reloader import Reloader
from proxy.gateway.sweeper import sweep_forever
from proxy.wire.failure import Failure

_BACKLOG = 4096
_LAST_WRITES = 1.0
_ALLOCATIONS_PER_COLLECTION = 5000  # at the usual 700, each request in flight is scanned many times

log = logging.getLogger("wiremend")


async def serve(settings: Settings, path: Path | None, load: Callable[[], Settings]) -> int:
    """Return the exit status. Raises ConfigError."""
    lines = Log()
    logging.basicConfig(handlers=[lines], level=logging.WARNING, force=True)
    log.setLevel(logging.INFO)
    _raise_file_limit()
    gateway, signalled = Gateway(lines), asyncio.Event()
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(lines.flush)
        stack.push_async_callback(gateway.close)
        gateway.configure(settings)
        reloader = Reloader(gateway, path, load)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.reload)
        default = gateway.routing.default
        first_start = asyncio.create_task(_first_start(default.engine if default else None, signalled))
        for task in (first_start, *map(asyncio.create_task, (sweep_forever(gateway), reloader.watch_forever()))):
            stack.callback(task.cancel)
        runner = await listen(gateway)
        stack.push_async_callback(runner.cleanup)
        gc.freeze()  # what exists now lives for good, so collections need not look at it
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        gc.enable()
        await signalled.wait()
        signalled.clear()
        for site in runner.sites:
            await site.stop()
        await drain(gateway, signalled)
        return int(first_start.done() and not first_start.result())


async def listen(gateway: Gateway) -> web.BaseRunner:
    server = web.Server(
        gateway.handle,
        handler_cancellation=True,
        access_log=None,
        auto_decompress=False,
        max_line_size=LARGEST_HEADER,
        max_field_size=LARGEST_HEADER,
        max_headers=MOST_HEADERS,
    )
    runner, address = web.ServerRunner(server, shutdown_timeout=_LAST_WRITES), gateway.routing.settings.listen
    await runner.setup()
    try:
        await web.TCPSite(runner, *split_address(address), backlog=_BACKLOG).start()
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {address}: {error.strerror}. Choose another address with --listen."
        ) from None
    host, port = runner.addresses[0][:2]
    log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    return runner


async def drain(gateway: Gateway, signalled_again: asyncio.Event) -> None:
    gateway.draining = True
    if gateway.visits:
        patience = gateway.routing.settings.timeouts.drain
        log.info("Waiting up to %g s for %d requests. Signal again to end them now.", patience, len(gateway.visits))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while gateway.visits and not signalled_again.is_set():
                    await asyncio.sleep(0.05)
    tasks = [visit.task for visit in gateway.visits]
    for visit in gateway.visits:
        visit.interrupt(shutting_down())
    if tasks:
        await asyncio.wait(tasks, timeout=_LAST_WRITES)


async def _first_start(engine: ManagedEngine | None, stop: asyncio.Event) -> bool:
    """A main engine that can't start even once is a mistake in the command, not a fault to ride out."""
    if engine and engine.starts_at_once:
        try:
            await engine.ready()
        except Failure:
            stop.set()
            return False
    return True


def _raise_file_limit() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, 1 << 16 if hard == resource.RLIM_INFINITY else min(hard, 1 << 20)), hard)
        )
