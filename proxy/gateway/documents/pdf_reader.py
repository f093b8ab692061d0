"""Reads each PDF once, since an agent sends it again on every turn."""

import asyncio
import contextlib
import sys
from collections import OrderedDict
from hashlib import sha256
from pathlib import Path

from proxy.gateway.server.offload import offload
from proxy.repairs.request.media import payload_of
from proxy.tasks import spawn

_PROGRAM = Path(__file__).with_name("extract.py")
_MOST_AT_ONCE = 2
_MOST_KEPT = 32 << 20  # characters
_ENTRY_WEIGHT = 1024


class PdfReader:
    def __init__(self) -> None:
        self._texts: OrderedDict[bytes, str] = OrderedDict()
        self._kept = 0
        self._reading: dict[bytes, asyncio.Task[str]] = {}
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)

    async def text_of(self, data_url: str, timeout: float) -> str:
        """What can't be read becomes a note that says why."""
        encoded, digest = await offload(lambda: _with_digest(data_url))
        if digest in self._texts:
            self._texts.move_to_end(digest)
            return self._texts[digest]
        if digest not in self._reading:
            self._reading[digest] = spawn(self._read(encoded, digest, timeout), "the reading of a PDF")
        return await asyncio.shield(self._reading[digest])

    async def close(self) -> None:
        for task in self._reading.values():
            task.cancel()
        await asyncio.gather(*self._reading.values(), return_exceptions=True)

    async def _read(self, encoded: bytes, digest: bytes, timeout: float) -> str:
        try:
            async with self._turns:
                text = await _extract(encoded, timeout)
        finally:
            del self._reading[digest]
        self._texts[digest] = text
        self._kept += len(text) + _ENTRY_WEIGHT
        while self._kept > _MOST_KEPT:
            self._kept -= len(self._texts.popitem(last=False)[1]) + _ENTRY_WEIGHT
        return text


def _with_digest(data_url: str) -> tuple[bytes, bytes]:
    encoded = payload_of(data_url).encode(errors="replace")
    return encoded, sha256(encoded).digest()


async def _extract(encoded: bytes, timeout: float) -> str:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", _PROGRAM, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL
    )
    try:
        async with asyncio.timeout(timeout):
            text, _ = await process.communicate(encoded)
    except TimeoutError:
        return f"[The document could not be read: that took more than {timeout:g} seconds.]"
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        return "[The document could not be read: it is too large or too complex.]"
    return text.decode(errors="replace")
