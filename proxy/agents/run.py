"""Runs the proxy for as long as one agent does."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from proxy import system
from proxy.agents.catalog import AGENT_ROWS
from proxy.agents.openings import Opening
from proxy.agents.setups import Endpoint, Invocation, set_up
from proxy.backends.identity import listed_names
from proxy.config.loader import ConfigError
from proxy.config.settings import Settings
from proxy.diagnosis.agents import AGENTS
from proxy.diagnosis.choosing import choose_model
from proxy.diagnosis.terminal import printable
from proxy.engines.identify import Description, describe, identify
from proxy.engines.prober import TROUBLE, Prober
from proxy.gateway.log import Log
from proxy.gateway.main import Listening, listening
from proxy.gateway.routing import Route
from proxy.protocols.errors import read_error
from proxy.wire.failure import Failure

_ENDINGS = (*system.ENDING_SIGNALS, *system.HANG_UP_SIGNALS)
_NOT_FOUND = 127  # as a shell has it


async def run_agent(
    name: str, arguments: list[str], model: str | None, path: Path | None, load: Callable[[], Settings]
) -> int:
    """Return the agent's exit status. Raises ConfigError."""
    row = AGENT_ROWS[name]
    if (program := shutil.which(name)) is None:
        _say(f"{row.title} is not on the PATH. Install it with: {row.install}")
        return _NOT_FOUND
    settings = load()
    descriptor, log_path = tempfile.mkstemp(prefix="wiremend-", suffix=".log")
    task = asyncio.current_task()
    assert task
    for number in _ENDINGS:
        system.on_signal(number, task.cancel)
    async with listening(settings, path, load, Log(descriptor)) as server:
        _say(f"wiremend is at {server.url} (inspector: /_wiremend/ui). Its log is {log_path}.")
        endpoint = await _find_endpoint(server, name, model, next(iter(settings.client_keys), "unused"))
        if not system.is_safe_argument(program, endpoint.model):
            raise ConfigError(f"The model's name can't be passed to {row.title}. Give it another with a rename rule.")
        server.gateway.dispatcher.agents_model = endpoint.model
        with tempfile.TemporaryDirectory(prefix="wiremend-") as scratch:
            given = Invocation(arguments, _inherited_environment(settings))
            return await _run(program, set_up(name, endpoint, given, Path(scratch)))


def _inherited_environment(settings: Settings) -> dict[str, str]:
    """Our keys are left out, since the model runs commands."""
    hidden = {*settings.key_variables, "WIREMEND_UPSTREAM_KEY", "WIREMEND_API_KEYS"}
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    unproxied = environment.get("NO_PROXY") or environment.get("no_proxy")
    environment["NO_PROXY"] = environment["no_proxy"] = f"{unproxied},127.0.0.1" if unproxied else "127.0.0.1"
    return environment


async def _run(program: str, invocation: Invocation) -> int:
    process = await asyncio.create_subprocess_exec(program, *invocation.arguments, env=dict(invocation.environment))
    system.on_signal(signal.SIGINT, lambda: None)  # Ctrl-C is the agent's, which gets it from the terminal
    for number in _ENDINGS:
        system.on_signal(number, partial(_pass_on, process, number))
    status = await process.wait()
    return status if status >= 0 else 128 - status


async def _find_endpoint(server: Listening, name: str, model: str | None, key: str) -> Endpoint:
    routing = server.gateway.routing
    services = server.gateway.services
    session = services.upstream.unpooled
    try:
        if routing.default and routing.default.engine and not model:
            _say(f"Starting the engine for {routing.default.engine.name}.")
        if not model:
            listed = await _models(
                Prober(session, server.url, {"Authorization": f"Bearer {key}"}, {}, timeout=24 * 3600)
            )
            model = choose_model(listed, "--model-name", may_take_first=not routing.settings.is_found)
        route = routing.route(model)
        async with routing.lease(route.target):
            target = route.target
            served = route.rename or model
            headers = {"Authorization": f"Bearer {target.key}"} if target.key else {}
            prober = Prober(session, await target.base_url(), headers, target.options)
            described = await describe(prober, await identify(prober, served), served, is_local=True)
            running = target.engine and target.engine.running
            size = described.usable_context(route.rule.max_context) or (running.context_size if running else None)
            await _read_opening_ahead(server, name, route, prober, described)
    except Failure as failure:
        raise ConfigError(failure.message) from None
    except TROUBLE as error:
        raise ConfigError(
            f"The engine could not be asked about its model: {error}. A key goes in WIREMEND_UPSTREAM_KEY."
        ) from None
    about_context = f"with a context of {size} tokens" if size else "whose context size is unknown"
    _say(f"{AGENT_ROWS[name].title} will use {model}, {about_context}.")
    if described.identity.warning:
        _say(described.identity.warning)
    if name in AGENTS and (warning := AGENTS[name].too_small(size, can_grow=described.engine.growth is not None)):
        _say(warning)
    return Endpoint(server.url, key, model, size)


async def _read_opening_ahead(
    server: Listening, name: str, route: Route, prober: Prober, described: Description
) -> None:
    services = server.gateway.services
    fingerprint = described.identity.fingerprint
    may_ask = route.may_read_ahead(described.engine)
    if not (may_ask and fingerprint and services.store.shelf):
        return
    model = (route.model, fingerprint.traits, sorted(fingerprint.names))
    opening = Opening(services.store.shelf, name, Path.cwd(), route.target.url, model)
    services.caches.on_first_request = opening.note
    if chat := await opening.load():
        cache = services.caches.of(route.target.identity)
        cache.read_ahead("opening", chat, prober.at(described.identity), described.engine)


async def _models(proxy: Prober) -> list[str]:
    status, answer = await proxy.send("/v1/models")
    if status not in (200, 404):
        raise ConfigError(read_error(answer, status).message)
    return listed_names(answer)


def _pass_on(process: asyncio.subprocess.Process, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, ValueError):
        process.send_signal(number)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
