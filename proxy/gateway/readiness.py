"""Whether a request would be served now."""

import asyncio

import aiohttp

from proxy.gateway.routing import Routing, Target

_TIMEOUT = aiohttp.ClientTimeout(total=2)


async def why_not_ready(routing: Routing, session: aiohttp.ClientSession) -> str | None:
    """With several engines, one that can serve is enough: the others' faults must not take it out of service."""
    reasons = await asyncio.gather(*(_trouble(target, session) for target in routing.main_targets))
    return " ".join(filter(None, reasons)) if all(reasons) else None


async def _trouble(target: Target, session: aiohttp.ClientSession) -> str | None:
    if engine := target.engine:
        can_serve = engine.state in ("ready", "stopped") or (engine.state == "starting" and not engine.starts_at_once)
        return None if can_serve else f"The engine for {engine.name} is {engine.state}."
    try:
        # Not `/v1/models`, which cuts llama-cpp-python's running answer. A 404 shows life as well.
        async with session.get(
            f"{target.url}/health", timeout=_TIMEOUT, allow_redirects=False, **target.options
        ) as answer:
            return f"{target.url} answers {answer.status}." if answer.status >= 500 else None
    except (aiohttp.ClientError, TimeoutError):
        return f"{target.url} does not answer."
