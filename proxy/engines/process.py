"""One child process, under its keeper, with its output always drained."""

import asyncio
import re
import sys
from collections import deque
from typing import Self

from proxy import system
from proxy.tasks import spawn

_KEPT_LINES = 20
_LONGEST_LINE = 500
_SECRET_NAME = re.compile(r"key|token|secret|password", re.I)
_PROGRESS = b"prompt processing"  # llama-server's words; on some GPUs it takes almost no CPU meanwhile
_OFFLOADED = re.compile(rb"offloaded (\d+)/\d+ layers to GPU")


class Child:
    """One engine process and its output."""

    def __init__(self, process: asyncio.subprocess.Process, secrets: list[str]) -> None:
        self.pid = process.pid
        self.gpu_layers = 0
        self._has_logged_progress = False
        self._process = process
        self._secrets = secrets
        self._lines: deque[bytes] = deque(maxlen=_KEPT_LINES)
        self.exited = spawn(self._drain(), "the reading of an engine's output")

    @classmethod
    async def start(cls, argv: list[str], env: dict[str, str], stop_timeout: float) -> Self:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "proxy.engines.keeper", str(stop_timeout), *argv),
            env=env,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            **system.APART_FROM_TERMINAL,  # Ctrl-C is for the proxy, which drains before it stops the engine
        )
        options = [part for word in argv for part in word.split("=", 1)]
        named = [*env.items(), *zip(options, options[1:], strict=False)]  # noqa: RUF007
        return cls(process, [value for name, value in named if _SECRET_NAME.search(name) and len(value) > 5])

    def last_lines(self) -> str:
        text = b"\n".join(self._lines).decode(errors="replace")
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text or "(no output)"

    def has_logged_progress(self) -> bool:
        """Tell whether it has since the last call."""
        has_logged = self._has_logged_progress
        self._has_logged_progress = False
        return has_logged

    async def stop(self) -> None:
        """Return only when it is gone, even if cancelled: the next engine needs its memory."""
        assert self._process.stdin
        self._process.stdin.close()
        try:
            await asyncio.shield(self.exited)
        except asyncio.CancelledError:
            await asyncio.wait([self.exited])
            raise

    async def _drain(self) -> int:
        assert self._process.stdout
        unended = b""
        while data := await self._process.stdout.read(1 << 16):
            *lines, unended = (unended + data).replace(b"\r", b"\n").split(b"\n")
            unended = unended[:_LONGEST_LINE]
            self._has_logged_progress |= _PROGRESS in data
            self._lines.extend(line[:_LONGEST_LINE] for line in lines[-2 * _KEPT_LINES :] if line.strip())
            if offloaded := _OFFLOADED.search(b"".join(lines)):
                self.gpu_layers = int(offloaded[1])
        self._lines.extend(filter(None, [unended]))
        return await self._process.wait()
