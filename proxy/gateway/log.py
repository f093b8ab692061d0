"""Log lines on standard error, as text or JSON. Values are escaped, so no request can forge a line."""

import asyncio
import contextlib
import logging
import re
import sys
import time
import traceback
from functools import lru_cache
from typing import Any

from proxy.wire import codec

_IS_PLAIN = re.compile(r"[A-Za-z0-9_./:,@+\-]+").fullmatch
_FLUSH_DELAY = 0.05


class Log(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.as_json = False
        self._lines: list[str] = []

    def request(self, fields: dict[str, Any]) -> None:
        """Lines are written in batches, since a write costs more than the rest of a short request's logging."""
        if not self._lines:
            asyncio.get_running_loop().call_later(_FLUSH_DELAY, self.flush)
        stamp = _stamp(int(time.time()))
        if self.as_json:
            self._lines.append(codec.dumps_text({"time": stamp, "level": "info", "event": "request", **fields}))
        else:
            self._lines.append(" ".join([stamp, *[f"{key}={_spell(value)}" for key, value in fields.items()]]))

    def emit(self, record: logging.LogRecord) -> None:
        stamp, level, message = _stamp(int(record.created)), record.levelname.lower(), record.getMessage()
        if record.exc_info and record.exc_info[1]:
            # The exception's own words may quote a prompt or a header, so only its kind and its place are logged.
            message += f"\n{''.join(traceback.format_tb(record.exc_info[2]))}{type(record.exc_info[1]).__name__}"
        if self.as_json:
            self._lines.append(codec.dumps_text({"time": stamp, "level": level, "message": message}))
        else:
            shown = "".join(c if c.isprintable() or c == "\n" else "?" for c in message)
            self._lines.append(f"{stamp} {level}: {shown}".replace("\n", "\n    "))
        self.flush()

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        with contextlib.suppress(OSError, ValueError):  # a closed log must not stop the proxy
            sys.stderr.write("".join(f"{line}\n" for line in lines))
            sys.stderr.flush()


@lru_cache(maxsize=2)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


def _spell(value: Any) -> Any:
    if isinstance(value, list):
        return ",".join(value) or "-"
    return value if not isinstance(value, str) or _IS_PLAIN(value) else ascii(value)
