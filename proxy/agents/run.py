"""Runs the proxy for as long as one agent does."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from proxy.agents.openings import Opening
from proxy.agents.setups import SETUPS, Endpoint, Invocation
from proxy.backends.registry import BACKENDS
from proxy.config.loader import ConfigError
from proxy.config.settings import Settings
from proxy.diagnosis.agents import AGENTS, Agent
from proxy.diagnosis.terminal import printable
from proxy.engines.identify import Description, describe, identify
from proxy.engines.prober import TROUBLE, Prober
from proxy.gateway.log import Log
from proxy.gateway.main import Listening, listening
from proxy.gateway.routing import Route
from proxy.protocols.errors import read_error
from proxy.wire.codec import as_objects, as_text
from proxy.wire.failure import Failure

_NOT_FOUND = 127  # as a shell has it


async def run_agent(
    name: str, arguments: list[str], model: str | None, path: Path | None, load: Callable[[], Settings]
) -> int:
    """Return the agent's exit status. Raises ConfigError."""
    agent = AGENTS[name]
    if (program := shutil.which(name)) is None:
        _say(f"{agent.title} is not on the PATH. Install it with: npm install -g {agent.package}")
        return _NOT_FOUND
    settings, (descriptor, log_path) = load(), tempfile.mkstemp(prefix="wiremend-", suffix=".log")
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, task.cancel)
    async with listening(settings, path, load, Log(descriptor)) as server:
        _say(f"wiremend is at {server.url} (inspector: /_wiremend/ui). Its log is {log_path}.")
        endpoint = await _find_endpoint(server, agent, model, next(iter(settings.client_keys), "unused"))
        with tempfile.TemporaryDirectory(prefix="wiremend-") as scratch:
            given = Invocation(arguments, _inherited_environment(settings))
            return await _run(program, SETUPS[name](endpoint, given, Path(scratch)))


def _inherited_environment(settings: Settings) -> dict[str, str]:
    """Our keys are left out, since the model runs commands."""
    hidden = {*settings.key_variables, "WIREMEND_UPSTREAM_KEY", "WIREMEND_API_KEYS"}
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    unproxied = environment.get("NO_PROXY") or environment.get("no_proxy")
    environment["NO_PROXY"] = environment["no_proxy"] = f"{unproxied},127.0.0.1" if unproxied else "127.0.0.1"
    return environment


async def _run(program: str, invocation: Invocation) -> int:
    loop = asyncio.get_running_loop()
    process = await asyncio.create_subprocess_exec(program, *invocation.arguments, env=dict(invocation.environment))
    loop.add_signal_handler(signal.SIGINT, lambda: None)  # Ctrl-C is the agent's, which gets it from the terminal
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, _pass_on, process, number)
    status = await process.wait()
    return status if status >= 0 else 128 - status


async def _find_endpoint(server: Listening, agent: Agent, model: str | None, key: str) -> Endpoint:
    routing, session = server.gateway.routing, server.gateway.services.upstream.unpooled
    try:
        if routing.default and routing.default.engine and not model:
            _say(f"Starting the engine for {routing.default.engine.name}.")
        model = model or await _first_model(
            Prober(session, server.url, {"Authorization": f"Bearer {key}"}, {}, timeout=24 * 3600)
        )
        route = routing.route(model)
        async with routing.lease(route.target):
            target, served = route.target, route.rename or model
            headers = {"Authorization": f"Bearer {target.key}"} if target.key else {}
            prober = Prober(session, await target.base_url(), headers, target.options)
            described = await describe(prober, await identify(prober, served), served, is_local=True)
            running = target.engine and target.engine.running
            size = described.usable_context(route.rule.max_context) or (running.context_size if running else None)
            await _read_opening_ahead(server, agent, route, prober, described)
    except Failure as failure:
        raise ConfigError(failure.message) from None
    except TROUBLE as error:
        raise ConfigError(
            f"The engine could not be asked about its model: {error}. A key goes in WIREMEND_UPSTREAM_KEY."
        ) from None
    _say(
        f"{agent.title} will use {model}, "
        + (f"with a context of {size} tokens." if size else "whose context size is unknown.")
    )
    for warning in (described.identity.warning, agent.too_small(size, can_grow=described.engine.growth is not None)):
        if warning:
            _say(warning)
    return Endpoint(server.url, key, model, size)


async def _read_opening_ahead(
    server: Listening, agent: Agent, route: Route, prober: Prober, described: Description
) -> None:
    services = server.gateway.services
    fingerprint = described.identity.fingerprint
    may_ask = route.rule.read_ahead and BACKENDS[described.engine.kind].can_read_ahead
    if not (may_ask and fingerprint and services.store.shelf):
        return
    model = (route.model, fingerprint.traits, sorted(fingerprint.names))
    opening = Opening(services.store.shelf, agent.title, Path.cwd(), route.target.url, model)
    services.caches.on_first_request = opening.note
    if chat := await opening.load():
        cache = services.caches.of(route.target.identity)
        cache.read_ahead("opening", chat, prober.at(described.identity), described.engine)


async def _first_model(proxy: Prober) -> str:
    status, answer = await proxy.send("/v1/models")
    names = [as_text(entry.get("id")) for entry in as_objects(answer.get("data"))]
    if status not in (200, 404):
        raise ConfigError(read_error(answer, status).message)
    if not names:
        raise ConfigError("The engine lists no model. Name one with --model-name.")
    return next((name for name in names if "embed" not in name.lower()), names[0])


def _pass_on(process: asyncio.subprocess.Process, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.send_signal(number)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
