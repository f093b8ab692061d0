"""Takes an engine from its specification to a process that answers."""

import asyncio
import logging
import os
import re
import socket
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import aiohttp

from proxy.config.profiles import WELL_KNOWN_ENDS
from proxy.engines.gguf_metadata import read_metadata
from proxy.engines.presets import (
    Launch,
    LaunchError,
    Order,
    Weights,
    build_launch,
    check_installed,
    needs_gguf,
    preset_of,
)
from proxy.engines.process import Child
from proxy.models.info import ModelInfo
from proxy.models.metadata import info_from_gguf

if TYPE_CHECKING:
    from proxy.engines.liveness import Liveness

_PROBE_SECONDS = 5.0

log = logging.getLogger("wiremend")


@dataclass(frozen=True)
class Running:
    child: Child
    url: str
    model: ModelInfo | None
    context_size: int | None  # for the one engine that does not tell
    liveness: "Liveness"
    _health_url: str
    _session: aiohttp.ClientSession

    async def status(self, timeout: float) -> int | None:
        try:
            async with asyncio.timeout(timeout), self._session.get(self._health_url, allow_redirects=False) as response:
                return response.status
        except (aiohttp.ClientError, TimeoutError):
            return None

    async def watch(self, seconds: float) -> str | None:
        """Watch for about that long, and return the trouble that calls for a restart."""
        child = self.child
        if not (await asyncio.wait([child.exited], timeout=seconds))[0]:
            is_healthy = await self.status(seconds) is not None
            if child.has_logged_progress():
                self.liveness.note_progress()
            trouble = self.liveness.judge(is_healthy=is_healthy)
        if child.exited.done():
            trouble = f"exited with status {child.exited.result()}"
        return trouble and f"{trouble}. Its last lines:\n{child.last_lines()}"

    async def stop(self) -> None:
        await self.child.stop()


async def launch(order: Order, session: aiohttp.ClientSession) -> Running:
    """Raises LaunchError, and then leaves no process behind."""
    from proxy.engines.liveness import Liveness  # psutil takes memory, which a proxy that launches nothing can save

    spec = order.spec
    check_installed(spec)
    weights = Weights(spec.model or "")
    model = None
    if needs_gguf(spec):
        weights, model = await asyncio.to_thread(_inspect, *await _gguf_files(weights.model, order))
    with tempfile.TemporaryDirectory(prefix="wiremend-") as scratch:
        port = _free_port()
        plan = build_launch(order, port, weights, Path(scratch))
        url = f"http://127.0.0.1:{port}"
        child = await Child.start(plan.argv, plan.env, spec.stop_timeout)
        sizes = [int(size) for size in re.findall(r"--n_ctx[ =](\d+)", " ".join(plan.argv))]
        running = Running(
            child=child,
            url=url,
            model=model,
            context_size=sizes[-1] if sizes else None,
            liveness=Liveness(child.pid, port, spec.hang_timeout),
            _health_url=url + plan.health,
            _session=session,
        )
        try:
            await _until_ready(running, order)
            await _set_up(plan, order)
        except BaseException:
            await child.stop()
            raise
    running.liveness.note_progress()
    should_offload = preset_of(spec) == "llama-cpp-python" and spec.gpu != "none"
    if should_offload and has_nvidia_gpu() and not child.gpu_layers:
        log.warning(
            "This machine has a GPU, but llama-cpp-python runs on the CPU. If the `gpu` setting is right, rebuild it: "
            "CMAKE_ARGS=-DGGML_CUDA=on pip install --force-reinstall --no-cache-dir llama-cpp-python"
        )
    return running


def has_nvidia_gpu() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


async def _until_ready(running: Running, order: Order) -> None:
    child = running.child
    spec = order.spec
    deadline = asyncio.get_running_loop().time() + spec.start_timeout
    ready = range(200, 300 if spec.health else 500)  # some engines have no /health, and listen only once loaded
    while await running.status(_PROBE_SECONDS) not in ready:
        if child.exited.done():
            raise LaunchError(f"It exited with status {child.exited.result()}. Its last lines:\n{child.last_lines()}")
        if asyncio.get_running_loop().time() > deadline:
            raise LaunchError(f"It was not ready after {spec.start_timeout:g} s. Its last lines:\n{child.last_lines()}")
        await asyncio.wait([child.exited], timeout=0.1)


async def _set_up(plan: Launch, order: Order) -> None:
    for argv in plan.setup:
        child = await Child.start(argv, plan.env, order.spec.stop_timeout)
        try:
            if await asyncio.shield(child.exited) == 0:
                return
        finally:
            await child.stop()
        if argv is plan.setup[-1]:
            raise LaunchError(f"`{' '.join(argv[:3])}` failed. Its last lines:\n{child.last_lines()}")


async def _gguf_files(name: str, order: Order) -> list[str]:
    """Return the model's file, and then its multimodal projector if a repo has one."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises for a user who does not exist)
    if path.is_file():
        return [str(path)]
    is_on_hub = name.count("/") >= (2 if name.endswith(".gguf") else 1) and not name.startswith(("/", ".", "~"))
    if not is_on_hub or Path(path.parts[0]).is_dir():
        raise LaunchError(f"{name} is neither a GGUF file nor a Hugging Face repo (owner/repo).")
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "proxy.engines.fetch", name),
        env=order.inherited_environment(),
        stdin=asyncio.subprocess.PIPE,  # it ends when this does, so it can't outlive us
        stdout=asyncio.subprocess.PIPE,
        stderr=None if os.isatty(2) else asyncio.subprocess.DEVNULL,  # a progress bar must not wait on a full pipe
    )
    assert process.stdout
    try:
        output = (await process.stdout.read()).decode(errors="replace").strip()
        status = await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
    if status:
        raise LaunchError(f"{name} could not be fetched: {output}")
    return output.splitlines()


def _inspect(file: str, projector: str | None = None) -> tuple[Weights, ModelInfo]:
    try:
        metadata = read_metadata(Path(file))
    except (OSError, ValueError) as error:
        raise LaunchError(str(error)) from None
    model = info_from_gguf(metadata, [Path(file).name])
    end = model.turn_end()
    # llama.cpp prints no control token, so a turn end that it does not know would pass unseen by us too.
    is_undeclared = (
        end and end not in (*model.declared_ends, *WELL_KNOWN_ENDS) and "tokenizer.ggml.eot_token_id" not in metadata
    )
    return Weights(file, projector, metadata["tokenizer.ggml.tokens"].index(end) if is_undeclared else None), model


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port
