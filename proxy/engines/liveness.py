"""Tells a hung engine from a busy one, by progress.

A health path proves little either way: an engine that serves one request at a time can't answer it while it works,
and vLLM answers it with its core frozen. A long prefill sends nothing, but it takes CPU time or logs its progress.
"""

import contextlib
import time

import psutil

_BUSY = 0.03  # of one core; answering health checks takes less


class Liveness:
    """Tells an engine that is slow from one that hangs."""

    def __init__(self, pid: int, port: int, timeout: float) -> None:
        self.waiting = 0  # requests that wait for the engine's next byte
        self._pid = pid
        self._port = port
        self._timeout = timeout
        self._alive_at = self._sampled_at = time.monotonic()
        self._cpu_seconds = self._used_cpu()

    def note_progress(self) -> None:
        self._alive_at = time.monotonic()

    def judge(self, *, is_healthy: bool) -> str | None:
        """Return what shows that the engine hangs, if anything does."""
        now = time.monotonic()
        cpu_seconds = self._used_cpu()
        is_busy = cpu_seconds - self._cpu_seconds > max(_BUSY * (now - self._sampled_at), 0.025)
        self._sampled_at = now
        self._cpu_seconds = cpu_seconds
        shows_life = is_busy if self.waiting else is_healthy
        if shows_life:
            self._alive_at = now
        if now - self._alive_at <= self._timeout:
            return None
        if not is_healthy:
            return f"has not answered for {self._timeout:g} s"
        if self._owns_port():
            return f"has made no progress for {self._timeout:g} s"
        self._alive_at = now  # it runs out of our sight, as in a container, so its CPU time says nothing
        return None

    def _processes(self) -> list[psutil.Process]:
        try:
            return psutil.Process(self._pid).children(recursive=True)
        except psutil.Error:
            return []

    def _used_cpu(self) -> float:
        total = 0.0
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])
        return total

    def _owns_port(self) -> bool:
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                if any(socket.laddr and socket.laddr.port == self._port for socket in process.net_connections("tcp")):
                    return True
        return False
