"""Runs one engine, and sees to it that nothing it started outlives the proxy.

    python -m proxy.engines.keeper SECONDS COMMAND...

The proxy holds our standard input open. When that ends, for whatever reason, or the engine exits, all our
descendants get SIGTERM and, after SECONDS, SIGKILL.
"""

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import sys
import time

import psutil

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_COMMAND_NOT_FOUND = 127


def main() -> int:
    grace, argv = float(sys.argv[1]), sys.argv[2:]
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans, such as Ollama's runner, become ours to stop
    wakeups, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    try:
        engine = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", flush=True)
        return _COMMAND_NOT_FOUND
    while engine.poll() is None:
        readable, _, _ = select.select([sys.stdin, wakeups], [], [])
        if sys.stdin in readable or set(os.read(wakeups, 64)) != {signal.SIGCHLD}:
            break
    _stop_descendants(engine, grace)
    status = engine.wait()
    return 128 - status if status < 0 else status


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _stop_descendants(engine: "subprocess.Popen[bytes]", grace: float) -> None:
    deadline = time.monotonic() + grace
    warned: set[int] = set()
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error, ChildProcessError):
                if time.monotonic() > deadline:
                    process.kill()
                elif process.pid not in warned:
                    warned.add(process.pid)
                    process.terminate()
                if process.pid != engine.pid:
                    os.waitpid(process.pid, os.WNOHANG)
        engine.poll()
        time.sleep(0.02)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(engine.pid, signal.SIGKILL)  # where there is no subreaper, orphans are still in the group


if __name__ == "__main__":
    sys.exit(main())
