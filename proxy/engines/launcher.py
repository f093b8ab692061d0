"""Takes an engine from its specification to a process that answers."""

import asyncio
import logging
import socket
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from proxy.config.profiles import WELL_KNOWN_ENDS
from proxy.config.settings import EngineSpec
from proxy.engines.gguf_metadata import read_metadata
from proxy.engines.model_files import facts_from_gguf
from proxy.engines.presets import Launch, LaunchError, build_launch, check_installed, needs_gguf, preset_of
from proxy.engines.process import Child
from proxy.models.facts import Facts

_PROBE_TIMEOUT = aiohttp.ClientTimeout(total=5)

log = logging.getLogger("wiremend")


@dataclass(frozen=True)
class Running:
    child: Child
    url: str
    health: str
    facts: Facts | None

    async def status(self, session: aiohttp.ClientSession) -> int | None:
        try:
            async with session.get(self.url + self.health, timeout=_PROBE_TIMEOUT, allow_redirects=False) as response:
                return response.status
        except (aiohttp.ClientError, TimeoutError):
            return None


async def launch(spec: EngineSpec, session: aiohttp.ClientSession) -> Running:
    """Raises LaunchError, and then leaves no process behind."""
    check_installed(spec)
    model, facts, end_token_id = spec.model or "", None, None
    if needs_gguf(spec):
        model = await _gguf_file(model)
        facts, end_token_id = await asyncio.to_thread(_inspect, Path(model))
    with tempfile.TemporaryDirectory(prefix="wiremend-") as scratch:
        port = _free_port()
        plan = build_launch(spec, port, model, Path(scratch), end_token_id)
        child = await Child.start(plan.argv, plan.env, spec.stop_timeout)
        running = Running(child, f"http://127.0.0.1:{port}", plan.health, facts)
        try:
            await _until_ready(running, spec, session)
            await _set_up(plan, spec)
        except BaseException:
            await child.stop()
            raise
    if preset_of(spec) == "llama-cpp-python" and spec.gpu != "none" and has_nvidia_gpu() and not child.gpu_layers:
        log.warning(
            "This machine has a GPU, but llama-cpp-python runs on the CPU. If the `gpu` setting is right, rebuild it: "
            "CMAKE_ARGS=-DGGML_CUDA=on pip install --force-reinstall --no-cache-dir llama-cpp-python"
        )
    return running


def has_nvidia_gpu() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


async def _until_ready(running: Running, spec: EngineSpec, session: aiohttp.ClientSession) -> None:
    child, deadline = running.child, asyncio.get_running_loop().time() + spec.start_timeout
    ready = range(200, 300 if spec.health else 500)  # some engines have no /health, and listen only once loaded
    while await running.status(session) not in ready:
        if child.exited.done():
            raise LaunchError(f"It exited with status {child.exited.result()}. Its last lines:\n{child.last_lines()}")
        if asyncio.get_running_loop().time() > deadline:
            raise LaunchError(f"It was not ready after {spec.start_timeout:g} s. Its last lines:\n{child.last_lines()}")
        await asyncio.wait([child.exited], timeout=0.1)


async def _set_up(plan: Launch, spec: EngineSpec) -> None:
    for argv in plan.setup:
        child = await Child.start(argv, plan.env, spec.stop_timeout)
        try:
            if await asyncio.shield(child.exited) == 0:
                return
        finally:
            await child.stop()
        if argv is plan.setup[-1]:
            raise LaunchError(f"`{' '.join(argv[:3])}` failed. Its last lines:\n{child.last_lines()}")


async def _gguf_file(name: str) -> str:
    path = Path(name).expanduser()
    if path.is_file():
        return str(path)
    is_on_hub = name.count("/") >= (2 if name.endswith(".gguf") else 1) and not name.startswith(("/", ".", "~"))
    if not is_on_hub or Path(path.parts[0]).is_dir():
        raise LaunchError(f"{name} is neither a GGUF file nor a Hugging Face repo (owner/repo).")
    command = (sys.executable, "-P", "-m", "proxy.engines.fetch", name)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)  # its progress bar is ours
    try:
        said = (await process.communicate())[0].decode(errors="replace").strip()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise LaunchError(f"{name} could not be fetched: {said}")
    return said


def _inspect(path: Path) -> tuple[Facts, int | None]:
    try:
        metadata = read_metadata(path)
    except (OSError, ValueError) as error:
        raise LaunchError(str(error)) from None
    facts = facts_from_gguf(metadata, [path.name])
    end = facts.turn_end()
    # llama.cpp prints no control token, so a turn end that it does not know would pass unseen by us too.
    is_undeclared = (
        end and end not in (*facts.declared_ends, *WELL_KNOWN_ENDS) and "tokenizer.ggml.eot_token_id" not in metadata
    )
    return facts, metadata["tokenizer.ggml.tokens"].index(end) if is_undeclared else None


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port
