"""Background tasks that cannot die unseen."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

log = logging.getLogger("wiremend")

_running: set["asyncio.Task[Any]"] = set()  # the loop itself keeps only weak references


def spawn(work: Coroutine[Any, Any, T], job: str) -> "asyncio.Task[T]":
    """Run `work` in the background, and log it if it fails. `job` completes "A bug in wiremend ended ..."."""
    task = asyncio.create_task(work, name=job)
    _running.add(task)
    task.add_done_callback(_report)
    return task


async def repeat(step: Callable[[], Coroutine[Any, Any, object]], pause: Callable[[], float], job: str) -> NoReturn:
    """Run `step` after each pause. One that fails is logged, and the next runs all the same."""
    while True:
        await asyncio.sleep(pause())
        try:
            await step()
        except Exception:
            log.exception("A bug in wiremend ended one round of %s.", job)


def _report(task: "asyncio.Task[Any]") -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        log.error("A bug in wiremend ended %s.", task.get_name(), exc_info=error)
