"""All that differs between Windows and the other systems."""

import asyncio
import contextlib
import ctypes
import os
import select
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36

if sys.platform == "win32":
    _EXTENDED_LIMITS = 9
    _KILL_ON_JOB_CLOSE = 0x2000

    ENDING_SIGNALS = (signal.SIGTERM, signal.SIGBREAK)
    HANG_UP_SIGNALS: tuple[signal.Signals, ...] = ()
    APART_FROM_TERMINAL: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}

    class _JobLimits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are set."""

        _fields_ = (("times", ctypes.c_int64 * 2), ("flags", ctypes.c_uint32), ("rest", ctypes.c_byte * 124))

    def run(main: Coroutine[Any, Any, T]) -> T:
        return asyncio.run(main)

    def on_signal(number: int, handler: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(handler))

    def split_words(command: str) -> list[str]:
        """A backslash is part of a path."""
        return shlex.split(command.replace("\\", "\\\\"))

    def is_safe_argument(program: str, word: str) -> bool:
        """npm installs a program as a batch file, whose arguments cmd.exe reads as commands."""
        return not program.lower().endswith((".cmd", ".bat")) or not set(word) & set('&|<>^%"\r\n')

    def write_all(descriptor: int, data: bytes) -> None:
        while data:
            data = data[os.write(descriptor, data) :]

    def raise_file_limit() -> None:
        pass

    def limit_memory(most: int) -> None:
        pass

    def trim_memory() -> None:
        pass

    def own_all_descendants() -> None:
        """They join our Job Object, and die when its only handle closes with us."""
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
        is_limited = kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
        if not (is_limited and kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))):  # -1 is this process
            raise ctypes.WinError(ctypes.get_last_error())

    def start_dependent(argv: list[str]) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(argv, stdin=subprocess.DEVNULL)

    def reap(pid: int) -> None:
        pass

    def kill_group(leader: int) -> None:
        pass

else:
    import resource

    ENDING_SIGNALS = (signal.SIGTERM,)
    HANG_UP_SIGNALS = (signal.SIGHUP,)
    APART_FROM_TERMINAL: dict[str, Any] = {"start_new_session": True}

    def run(main: Coroutine[Any, Any, T]) -> T:
        import uvloop

        return uvloop.run(main)

    def on_signal(number: int, handler: Callable[[], object]) -> None:
        asyncio.get_running_loop().add_signal_handler(number, handler)

    def split_words(command: str) -> list[str]:
        return shlex.split(command)

    def is_safe_argument(program: str, word: str) -> bool:
        return True

    def write_all(descriptor: int, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            select.select([], [descriptor], [])  # its owner may have made it non-blocking
            rest = rest[os.write(descriptor, rest) :]

    def raise_file_limit() -> None:
        """Each stream takes two sockets, and the usual soft limit is 1,024, or 256 on macOS."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (min(hard, 1 << 20), 1 << 16, 10240):  # macOS refuses a limit that it calls unlimited
            with contextlib.suppress(ValueError, OSError):
                if wanted > soft:
                    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                    return

    def limit_memory(most: int) -> None:
        """Only Linux enforces it."""
        inherited, hard = resource.getrlimit(resource.RLIMIT_AS)
        if sys.platform == "linux" and (inherited == resource.RLIM_INFINITY or inherited > most):
            resource.setrlimit(resource.RLIMIT_AS, (most, hard))

    def trim_memory() -> None:
        """glibc keeps freed pages until it is asked."""
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)

    def own_all_descendants() -> None:
        """On Linux, orphans become our children."""
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)

    def start_dependent(argv: list[str]) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )

    def reap(pid: int) -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)

    def kill_group(leader: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)

    def _prctl(option: int, value: int) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
