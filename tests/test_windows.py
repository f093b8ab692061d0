"""The Windows build, under wine."""

import asyncio
import json
from pathlib import Path

import aiohttp
import psutil
import pytest

from tests.support import speech
from tests.support.running_proxy import free_port, is_gone, run_command, until

pytestmark = pytest.mark.windows

WINDOWS = Path(__file__).parents[1] / ".ci" / "windows"
PYTHON = WINDOWS.parents[1] / ".engines" / "windows" / "python" / "python.exe"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


async def test_serve_logs_and_its_engine_dies_with_it(tmp_path):
    port = free_port()
    command = f"{windows_path(PYTHON)} -m http.server ${{PORT}} --bind 127.0.0.1 --directory {tmp_path.name}"
    settings = {"listen": f"127.0.0.1:{port}", "engine": {"command": command, "health": "/"}}
    (tmp_path / tmp_path.name).mkdir()
    (tmp_path / "settings.yaml").write_text(json.dumps(settings))
    proxy = await asyncio.create_subprocess_exec(
        WINDOWS, "serve", "--config", "settings.yaml", cwd=tmp_path, stdout=-1, stderr=-1
    )
    while b"Listening" not in (line := await proxy.stderr.readline()):
        assert line
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/") as answer:
        assert answer.status == 200
    launched = [
        it for it in psutil.process_iter(["cmdline"]) if {"http.server", tmp_path.name} <= set(it.info["cmdline"] or ())
    ]
    assert launched
    proxy.kill()
    await until(lambda: all(map(is_gone, launched)))
    await proxy.communicate()


async def test_doctor(engine):
    _, out, errors = await run_command(WINDOWS, "doctor", engine.url, "--model", speech.QWEN, "--json")
    assert "/v1/chat/completions" in json.loads(out)["endpoints"], errors


async def test_run_starts_a_batch_file_and_ends_with_its_status(chat_engine, tmp_path):
    (tmp_path / "copilot.cmd").write_text("@echo %COPILOT_MODEL%\r\n@exit /b 7\r\n")
    status, out, errors = await run_command(WINDOWS, "run", "copilot", "--upstream", chat_engine.url, cwd=tmp_path)
    assert status == 7, errors
    assert out.strip() == "qwen3"
