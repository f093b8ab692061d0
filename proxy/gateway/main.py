"""Runs the gateway: listens, starts the background tasks, and drains on a signal."""

import asyncio
import contextlib
import gc
import logging
import signal
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from proxy import system
from proxy.config.loader import ConfigError
from proxy.config.settings import Settings, split_address
from proxy.gateway.log import Log
from proxy.gateway.server import reloader
from proxy.gateway.server.app import Gateway, shutting_down
from proxy.gateway.server.sweeper import Sweeper, give_memory_back
from proxy.gateway.upstream.client import LARGEST_HEADER, MOST_HEADERS
from proxy.tasks import repeat, spawn

_BACKLOG = 4096
_READ_BUFFER = 1 << 20  # so that an agent's history comes in without pausing the socket
_LAST_WRITES = 1.0
_ALLOCATIONS_PER_COLLECTION = 5000  # at the usual 700, each request in flight is scanned many times

log = logging.getLogger("wiremend")


@dataclass(frozen=True)
class Listening:
    gateway: Gateway
    runner: web.BaseRunner
    url: str
    reload: Callable[[], None]

    async def has_started(self) -> bool:
        """A main engine that can't start even once is a mistake in the command, not a fault to ride out."""
        default = self.gateway.routing.default
        return await self.gateway.supervisor.has_started(default.engine) if default and default.engine else True


async def serve(settings: Settings, path: Path | None, load: Callable[[], Settings]) -> int:
    """Return the exit status. Raises ConfigError."""
    signalled = asyncio.Event()
    for number in (signal.SIGINT, *system.ENDING_SIGNALS):
        system.on_signal(number, signalled.set)
    async with listening(settings, path, load, Log()) as server:
        for number in system.HANG_UP_SIGNALS:
            system.on_signal(number, server.reload)
        log.info("Listening on %s", server.url)
        first_start = spawn(server.has_started(), "the first start")
        first_start.add_done_callback(lambda task: None if task.cancelled() or task.result() else signalled.set())
        await signalled.wait()
        signalled.clear()
        for site in server.runner.sites:
            await site.stop()
        await _drain(server.gateway, signalled)
        return int(not (first_start.cancel() or first_start.result()))


@contextlib.asynccontextmanager
async def listening(
    settings: Settings, path: Path | None, load: Callable[[], Settings], lines: Log
) -> AsyncIterator[Listening]:
    """Raises ConfigError."""
    logging.basicConfig(handlers=[lines], level=logging.WARNING, force=True)
    log.setLevel(logging.INFO)
    system.raise_file_limit()
    gateway = Gateway(lines)
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(lines.close)
        stack.push_async_callback(gateway.close)
        gateway.configure(settings)
        files = reloader.Reloader(gateway, path, load)
        sweeper = Sweeper(gateway)
        sweeping = spawn(repeat(sweeper.sweep, sweeper.pause, "the sweep"), "the sweep")
        stack.callback(sweeping.cancel)
        watching = spawn(repeat(files.check_file, lambda: reloader.POLL, "the file watch"), "the file watch")
        stack.callback(watching.cancel)
        runner = await _listen(gateway)
        stack.push_async_callback(runner.cleanup)
        give_memory_back()
        gc.freeze()  # what exists now lives for good, so collections need not look at it
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        gc.enable()
        host, port = runner.addresses[0][:2]
        yield Listening(
            gateway, runner, f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", files.reload
        )


async def _listen(gateway: Gateway) -> web.BaseRunner:
    settings = gateway.routing.settings
    server = web.Server(
        gateway.handle,
        handler_cancellation=True,
        access_log=None,
        auto_decompress=False,
        keepalive_timeout=settings.timeouts.client_read * 1.25,  # also ends a request whose head never does
        read_bufsize=_READ_BUFFER,
        max_line_size=LARGEST_HEADER,
        max_field_size=LARGEST_HEADER,
        max_headers=MOST_HEADERS,
    )
    runner = web.ServerRunner(server, shutdown_timeout=_LAST_WRITES)
    await runner.setup()
    try:
        await web.TCPSite(runner, *split_address(settings.listen), backlog=_BACKLOG).start()
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {settings.listen}: {error.strerror}. Choose another address with --listen."
        ) from None
    return runner


async def _drain(gateway: Gateway, signalled_again: asyncio.Event) -> None:
    gateway.draining = True
    settings = gateway.routing.settings
    if gateway.in_flight:
        timeout = settings.timeouts.drain
        log.info("Waiting up to %g s for %d requests. Signal again to end them now.", timeout, len(gateway.in_flight))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while gateway.in_flight and not signalled_again.is_set():
                    await asyncio.sleep(0.05)
    tasks = [context.task for context in gateway.in_flight]
    for context in gateway.in_flight:
        context.interrupt(shutting_down())
    if tasks:
        await asyncio.wait(tasks, timeout=_LAST_WRITES)
