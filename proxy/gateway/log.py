"""Log lines, as text or JSON. Values are escaped, so no request can forge a line.

A thread does the writing, so a pipe that nobody reads costs lines, which are counted, and stops nothing else.
"""

import asyncio
import contextlib
import logging
import queue
import re
import threading
import time
import traceback
from functools import lru_cache
from itertools import islice
from typing import Any

from proxy import system
from proxy.wire import codec

_IS_PLAIN = re.compile(r"[A-Za-z0-9_./:,@+\-]+").fullmatch
_FIELDS_OF_EVERY_LINE = 6
_FLUSH_DELAY = 0.05
_MOST_UNWRITTEN = 1 << 20  # bytes
_LAST_WRITES = 1.0


class Log(logging.Handler):
    """Writes the lines of the log without blocking the event loop."""

    def __init__(self, descriptor: int = 2) -> None:
        super().__init__()
        self.as_json = False
        self.dropped = 0
        self._descriptor = descriptor
        self._lines: list[str] = []
        self._batches: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = 0
        self._written = 0  # by the thread alone
        self._reported = 0  # of the dropped lines
        self._writer = threading.Thread(target=self._write_batches, name="log", daemon=True)
        self._writer.start()

    def request(self, fields: dict[str, Any]) -> None:
        """Lines are written in batches, since a write costs more than the rest of a short request's logging."""
        if not self._lines:
            asyncio.get_running_loop().call_later(_FLUSH_DELAY, self.flush)
        stamp = _stamp(int(time.time()))
        if self.as_json:
            self._lines.append(codec.dumps_text({"time": stamp, "level": "info", "event": "request", **fields}))
            return
        method, path, model, status, ms, repairs, *_ = fields.values()
        line = f"{stamp} method={method} path={_spell(path)} model={_spell(model)} status={status} ms={ms}"
        line += f" repairs={','.join(repairs) or '-'}"
        for name, value in islice(fields.items(), _FIELDS_OF_EVERY_LINE, None):
            line += f" {name}={_spell(str(value))}"
        self._lines.append(line)

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            # The exception's own words may quote a prompt or a header, so only its kind and its place are logged.
            message += f"\n{''.join(traceback.format_tb(record.exc_info[2]))}{type(record.exc_info[1]).__name__}"
        self._lines.append(self._line(record.levelname.lower(), message))
        self.flush()

    def flush(self) -> None:
        lines = self._lines
        self._lines = []
        if self._queued - self._written > _MOST_UNWRITTEN:
            self.dropped += len(lines)
        elif lines:
            if self.dropped > self._reported:
                lines.insert(
                    0,
                    self._line(
                        "warning", f"{self.dropped - self._reported} log lines were dropped, since nobody read them."
                    ),
                )
                self._reported = self.dropped
            batch = "\n".join([*lines, ""]).encode(errors="replace")
            self._queued += len(batch)
            self._batches.put(batch)

    def close(self) -> None:
        if not self._closed:  # type: ignore[attr-defined]
            self.flush()
            self._batches.put(None)
            self._writer.join(_LAST_WRITES)
        super().close()

    def _line(self, level: str, message: str) -> str:
        stamp = _stamp(int(time.time()))
        if self.as_json:
            return codec.dumps_text({"time": stamp, "level": level, "message": message})
        shown = "".join(c if c.isprintable() or c == "\n" else "?" for c in message)
        return f"{stamp} {level}: {shown}".replace("\n", "\n    ")

    def _write_batches(self) -> None:
        while (batch := self._batches.get()) is not None:
            with contextlib.suppress(OSError):  # a closed log must not stop the proxy
                system.write_all(self._descriptor, batch)
            self._written += len(batch)


@lru_cache(maxsize=2)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


@lru_cache(maxsize=256)
def _spell(value: str) -> str:
    return value if _IS_PLAIN(value) else ascii(value)
