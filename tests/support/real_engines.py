"""The starter model, its faulty variants, and real engines to run them on."""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import time
import urllib.request
from functools import cache
from pathlib import Path

from huggingface_hub import snapshot_download

from proxy.engines.fetch import fetch
from proxy.engines.starter import FILES, convert
from tests.support.running_proxy import free_port, missing, need_program

SMOL, GRANITE = "HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-4.0-350m"
_RENAMED_TEMPLATE = (
    "{{ range .Messages }}<|turn_start|>{{ .Role }}\n{{ .Content }}<|turn_end|>\n{{ end }}<|turn_start|>assistant\n"
)
SMALL = ["-t", "1", "-c", "2048", "-np", "1", "--no-cache-prompt"]  # with the cache, equal requests may differ
SMALL_PYTHON = ["--n_threads", "1", "--n_threads_batch", "1", "--n_ctx", "1024"]


def _full_stops_become_a_lone_byte(entries):
    tokens = entries["tokens"]
    tokens[30], tokens[111] = tokens[111], tokens[30]


def _markers_get_unknown_names(entries):
    entries |= {"name": "acme", "eos": 0}
    entries["tokens"][1:3] = ["<|turn_start|>", "<|turn_end|>"]
    entries["template"] = entries["template"].replace("<|im_", "<|turn_")


@cache
def model_file(variant=None):
    try:
        plain = fetch(GRANITE if variant == "granite" else SMOL)[0]
        if variant in (None, "granite"):
            return plain
        target = plain.with_name(f"test-{variant}.gguf")
        if not target.exists():
            alter = {"byte": _full_stops_become_a_lone_byte, "renamed": _markers_get_unknown_names}[variant]
            convert(Path(snapshot_download(SMOL, allow_patterns=FILES)), target, "SmolLM2 135M Instruct", alter)
    except OSError as error:
        missing(f"the starter model can't be downloaded: {error}")
    return target


def need_llama_cpp_python():
    if importlib.util.find_spec("llama_cpp") is None:
        missing("llama-cpp-python is not installed")


@contextlib.contextmanager
def _running(argv, port, health, env=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, argv)), env=env, start_new_session=True, **quiet) as process:
        try:
            while True:
                assert process.poll() is None, f"{argv[0]} exited"
                with (
                    contextlib.suppress(OSError),
                    urllib.request.urlopen(f"http://127.0.0.1:{port}{health}", timeout=5),
                ):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def llama_server(variant=None, *flags):
    port = free_port()
    argv = [
        need_program("llama-server"),
        "-m",
        model_file(variant),
        "--alias",
        "default",
        "--port",
        port,
        *SMALL,
        *flags,
    ]
    return _running(argv, port, "/health")


def llama_cpp_python(variant=None):
    need_llama_cpp_python()
    port = free_port()
    argv = [
        sys.executable,
        "-m",
        "llama_cpp.server",
        "--model",
        model_file(variant),
        "--model_alias",
        "default",
        *SMALL_PYTHON,
    ]
    return _running([*argv, "--host", "127.0.0.1", "--port", port], port, "/docs")


def ollama_environment(folder):
    return {"OLLAMA_MODELS": str(folder), "HOME": str(folder), "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "2048"}


@contextlib.contextmanager
def ollama(folder):
    """It serves the plain model as `default`, and each variant under its own name."""
    program, port = need_program("ollama"), free_port()
    env = os.environ | ollama_environment(folder) | {"OLLAMA_HOST": f"127.0.0.1:{port}"}
    with _running([program, "serve"], port, "/api/version", env) as url:
        for variant in (None, "byte", "renamed"):
            (folder / "Modelfile").write_text(
                f"FROM {model_file(variant)}\nPARAMETER num_thread 1\nPARAMETER temperature 0\n"
                + (f'TEMPLATE """{_RENAMED_TEMPLATE}"""\n' if variant == "renamed" else "")
            )
            subprocess.run(
                [program, "create", variant or "default", "-f", folder / "Modelfile"],
                env=env,
                check=True,
                capture_output=True,
            )
        yield url
