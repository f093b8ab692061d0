"""Finds the engines that run on this machine's usual ports. It sends them no key."""

import asyncio
import contextlib
import os
from typing import NamedTuple

import aiohttp

from proxy.backends.registry import BACKENDS, IDENTIFIABLE
from proxy.config.loader import ConfigError
from proxy.config.settings import is_port
from proxy.engines.identify import identify
from proxy.engines.prober import TROUBLE, Prober

_EASY_ENGINES = " or ".join(backend.how_to_start for backend in IDENTIFIABLE if backend.how_to_start)
HOW_TO_GET_ONE = f"Start one, such as {_EASY_ENGINES}. Or name one with --upstream, or launch one with --model."

_TIMEOUT = 2.0


class Found(NamedTuple):
    kind: str
    url: str

    def __str__(self) -> str:
        return f"{self.kind} at {self.url}"


def ports() -> list[int]:
    given = os.environ.get("WIREMEND_FIND_PORTS")
    if given is None:
        return sorted({backend.usual_port for backend in IDENTIFIABLE if backend.usual_port})
    words = given.replace(",", " ").split()
    if not all(map(is_port, words)):
        raise ConfigError("WIREMEND_FIND_PORTS must list port numbers, such as 8080,11434.")
    return list(map(int, words))


async def find_engines() -> list[Found]:
    async with aiohttp.ClientSession() as session:
        probers = [Prober(session, f"http://127.0.0.1:{port}", {}, {}, timeout=_TIMEOUT) for port in ports()]
        return list(filter(None, await asyncio.gather(*map(_engine_at, probers))))


async def _engine_at(prober: Prober) -> Found | None:
    """A server that we can't identify may be anything, and gets no prompts."""
    with contextlib.suppress(*TROUBLE):
        identity = await identify(prober, "")
        if BACKENDS[identity.kind].is_known:
            return Found(identity.kind, prober.url)
    return None
