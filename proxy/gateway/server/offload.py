"""Runs work on a large input in a thread, so that the event loop gets its turns meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_workers = ThreadPoolExecutor(4, "offload")  # few, since each takes as large a share of the interpreter as the loop


async def offload(work: Callable[[], T]) -> T:
    """If the caller is cancelled, this still waits for work that has begun, whose objects the caller goes on to use."""
    job = _workers.submit(work)
    result = asyncio.wrap_future(job)
    try:
        return await asyncio.shield(result)
    except asyncio.CancelledError:
        if not job.cancel():
            await asyncio.wait([result])
            result.exception()
        raise
