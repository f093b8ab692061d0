import asyncio
import json
import os
import re
import shutil
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml

from bench.write_schema import ROOT
from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.running_proxy import free_port, need_program, run_command, until


async def listens(port):
    try:
        (await asyncio.open_connection("127.0.0.1", port))[1].close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize(("files", "image"), [([], "server"), (["-f", "conf/compose.gpu.yml"], "server-cuda")])
async def test_compose_publishes_only_the_proxy_and_only_on_loopback(files, image):
    status, out, errors = await run_command(
        need_program("docker-compose"), "-f", "docker-compose.yml", *files, "config", "--format", "json", cwd=ROOT
    )
    assert status == 0, errors
    services = json.loads(out)["services"]
    assert [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])] == [
        ("wiremend", "127.0.0.1")
    ]
    assert services["engine"]["image"].endswith(f":{image}")


def test_the_kubernetes_example_fits_the_schema():
    documents = list(yaml.safe_load_all((ROOT / "conf" / "kubernetes.yaml").read_text()))
    assert [kubernetes_validate.validate(document, "1.31", strict=True) for document in documents] == ["1.31"] * 5


async def test_behind_nginx_a_stream_is_mended_and_not_gathered(proxy, engine, tmp_path):
    port = free_port()
    seen = asyncio.Event()
    site = (
        (ROOT / "conf" / "nginx.conf").read_text().replace("127.0.0.1:8400", proxy.url[7:]).replace(":8000", f":{port}")
    )
    folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {folders}\n{site} }}"
    )
    opening, first, *rest = speech.events("chat", ["First", "<|im_end|>"])

    async def wait_for_client(request, _):
        response = await stream(request, opening, first)
        await seen.wait()
        await response.write(b"".join(rest))
        return response

    engine.generate = wait_for_client
    proxy.url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([need_program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as nginx:
        try:
            await until(lambda: listens(port))
            async with asyncio.timeout(10), proxy.post() as response:
                await response.content.readuntil(b"First")
                seen.set()
                assert b"im_end" not in await response.content.read()
        finally:
            nginx.kill()


async def test_the_images_install_start_and_health_commands_work_in_a_clean_venv(engine, tmp_path):
    dockerfile = (ROOT / "Dockerfile").read_text()
    source = tmp_path / "source"
    port = free_port()
    source.mkdir()
    for name in " ".join(re.findall(r"(?m)^COPY (.*) \S+$", dockerfile)).split():
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    await run_command(sys.executable, "-m", "venv", tmp_path / "venv")
    path = f"{tmp_path}/venv/bin:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "WIREMEND_LISTEN": f"127.0.0.1:{port}", "WIREMEND_UPSTREAM": engine.url}
    install = re.search(r"RUN (pip .*)", dockerfile)[1].replace("/source", str(source)).split()
    status, _, errors = await run_command(*install, env=env)
    assert status == 0, errors
    health, entrypoint, command = (
        json.loads(found) for found in re.findall(r"(?:CMD|ENTRYPOINT) (\[.*)", dockerfile.replace("8400", str(port)))
    )
    with subprocess.Popen([*entrypoint, *command], env=env, cwd=tmp_path) as server:
        try:
            await until(lambda: listens(port))
            assert (await run_command(*health, env=env))[0] == 0
        finally:
            server.terminate()
