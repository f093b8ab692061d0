"""Runs one engine, and sees to it that nothing it started outlives the proxy.

    python -m proxy.engines.keeper SECONDS COMMAND...

The proxy holds our standard input open. When that ends, for whatever reason, or the engine exits, all our
descendants get SIGTERM and, after SECONDS, SIGKILL.
"""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable

import psutil

from proxy import system

_COMMAND_NOT_FOUND = 127


def main() -> int:
    grace = float(sys.argv[1])
    argv = sys.argv[2:]
    system.own_all_descendants()
    endings: queue.SimpleQueue[object] = queue.SimpleQueue()  # a signal's handler may put into this kind
    for number in (signal.SIGINT, *system.ENDING_SIGNALS, *system.HANG_UP_SIGNALS):
        signal.signal(number, lambda number, _: endings.put(number))
    try:
        engine = system.start_dependent(argv)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", flush=True)
        return _COMMAND_NOT_FOUND
    _watch(engine.wait, endings)
    _watch(lambda: os.read(sys.stdin.fileno(), 1), endings)
    endings.get()
    _stop_descendants(engine, grace)
    status = engine.wait()
    return 128 - status if status < 0 else status


def _watch(wait: Callable[[], object], endings: "queue.SimpleQueue[object]") -> None:
    threading.Thread(target=lambda: endings.put(wait()), daemon=True).start()


def _stop_descendants(engine: "subprocess.Popen[bytes]", grace: float) -> None:
    deadline = time.monotonic() + grace
    warned: set[int] = set()
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                if time.monotonic() > deadline:
                    process.kill()
                elif process.pid not in warned:
                    warned.add(process.pid)
                    process.terminate()
                if process.pid != engine.pid:
                    system.reap(process.pid)
        engine.poll()
        time.sleep(0.02)
    system.kill_group(engine.pid)  # where there is no subreaper, orphans are still in the group


if __name__ == "__main__":
    sys.exit(main())
