"""Starts each proxy on its own core."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil

from bench import raw_http
from bench.speed.workloads import TRANSLATED
from tests.support import speech
from tests.support.running_proxy import WIREMEND, free_port

_NGINX = """daemon off; master_process off; pid {folder}/pid; error_log {folder}/error.log;
events {{ worker_connections 8192; }}
http {{
  access_log off; keepalive_requests 1000000; client_max_body_size 0; client_body_buffer_size 2m;
  client_body_temp_path {folder}/body; proxy_temp_path {folder}/proxy;
  upstream engine {{ server 127.0.0.1:{engine}; keepalive 256; }}
  server {{
    listen 127.0.0.1:{port} backlog=4096;
    location / {{ proxy_pass http://engine; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }}
  }}
}}"""
_TENSORZERO = """[gateway]
observability.enabled = false
disable_pseudonymous_usage_analytics = true
[models.m]
routing = ["engine"]
[models.m.providers.engine]
type = "openai"
api_base = "http://127.0.0.1:{engine}/v1"
api_key_location = "none"
model_name = "{model}"
"""
_LITELLM = """model_list:
  - model_name: "*"
    litellm_params: {{model: hosted_vllm/m, api_base: "http://127.0.0.1:{engine}/v1", api_key: none, use_chat_completions_api: true}}
"""
_START_TENSORZERO = """import sys, time
from tensorzero.tensorzero import _start_http_gateway
gateway = _start_http_gateway(config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False)
print("port", gateway.base_url.split(":")[2].split("/")[0], flush=True)
time.sleep(36000)"""


@dataclass
class Contender:
    name: str
    process: psutil.Process
    port: int
    start_seconds: float
    prefix: str = ""
    model: str | None = None

    def cpu_seconds(self):
        return time.clock_gettime((~self.process.pid << 3) | 2)  # Linux's id for that process's CPU clock


def _nginx(folder, engine_port, port):
    config = folder / "nginx.conf"
    config.write_text(_NGINX.format(folder=folder, engine=engine_port, port=port))
    return [shutil.which("nginx"), "-c", config]


def _tensorzero(folder, engine_port, port):
    config = folder / "tensorzero.toml"
    config.write_text(_TENSORZERO.format(engine=engine_port, model=speech.QWEN))
    return [os.environ.get("TENSORZERO_PYTHON", sys.executable), "-c", _START_TENSORZERO, config]


def _litellm(folder, engine_port, port):
    config = folder / "litellm.yaml"
    config.write_text(_LITELLM.format(engine=engine_port))
    offline = ["LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True"]
    variables = [*offline, "LITELLM_LOG=ERROR", f"LITELLM_MASTER_KEY={raw_http.KEY}"]
    flags = ["--config", config, "--host", "127.0.0.1", "--port", str(port), "--telemetry", "False"]
    return ["env", *variables, os.environ["LITELLM"], *flags]


def _wiremend(folder, engine_port, port):
    config = folder / "wiremend.yaml"
    config.write_text(f"models: [{{match: {TRANSLATED}, protocol: chat}}]")
    flags = ["--config", config, "--upstream", f"127.0.0.1:{engine_port}", "--listen", f"127.0.0.1:{port}"]
    return ["env", f"XDG_STATE_HOME={folder / str(port)}", *WIREMEND, "serve", *flags]


def _baseline(folder, engine_port, port):
    return ["env", "--chdir", os.environ["BASELINE"], *_wiremend(folder, engine_port, port)]


_COMMANDS = {
    "nginx": _nginx,
    "TensorZero": _tensorzero,
    "LiteLLM": _litellm,
    "wiremend": _wiremend,
    "baseline": _baseline,
}


@contextlib.contextmanager
def running(name, engine_port, folder):
    port = free_port()
    began = time.monotonic()
    log = folder / f"{name}.log"
    argv = _COMMANDS[name](folder, engine_port, port)
    with (
        log.open("w") as output,
        subprocess.Popen(["taskset", "-c", "0", *argv], stdout=output, stderr=output) as process,
    ):
        try:
            while not (port := _listening_port(name, port, log)) or not _accepts(port):
                assert process.poll() is None, log.read_text()
                time.sleep(0.005)
            contender = Contender(name, psutil.Process(process.pid), port, time.monotonic() - began)
            if name == "TensorZero":
                contender.prefix = "/openai"
                contender.model = "tensorzero::model_name::m"
            yield contender
        finally:
            process.kill()


def _listening_port(name, port, log):
    if name != "TensorZero":
        return port
    return next((int(line.split()[1]) for line in log.read_text().splitlines() if line.startswith("port ")), None)


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
