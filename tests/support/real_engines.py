"""The starter model, its faulty variants, and real engines to run them on."""

import contextlib
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import cache
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

from proxy.engines.fetch import fetch
from proxy.engines.starter import FILES, convert
from tests.support.running_proxy import free_port, missing, need_program

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"
_RENAMED_TEMPLATE = (
    "{{ range .Messages }}<|turn_start|>{{ .Role }}\n{{ .Content }}<|turn_end|>\n{{ end }}<|turn_start|>assistant\n"
)
# Ollama reads no Jinja, so this lays out turns and tools as the model's own template does.
_GRANITE_TEMPLATE = (
    "<|start_of_role|>system<|end_of_role|>{{ .System }}{{ if .Tools }}You can call these tools:\n<tools>\n"
    "{{ range .Tools }}{{ json . }}\n{{ end }}</tools>\n\nWrite each call as a JSON object within <tool_call></tool_call> tags:\n"
    '<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>{{ end }}<|end_of_text|>\n'
    '{{ range .Messages }}{{ if ne .Role "system" }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}'
    "{{ if .ToolCalls }}"
    '{{ range .ToolCalls }}<tool_call>\n{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}\n</tool_call>{{ end }}'
    "{{ end }}<|end_of_text|>\n{{ end }}{{ end }}<|start_of_role|>assistant<|end_of_role|>"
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


def _write_tiny(target):
    """One layer of random weights: it says nothing of use, but reads an agent's prompt in a second."""
    width = 64
    source = Path(snapshot_download(SMOL, allow_patterns=FILES))
    config = json.loads((source / "config.json").read_text())
    config |= {"hidden_size": width, "intermediate_size": width, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 1, "num_key_value_heads": 1, "max_position_embeddings": 131072}
    square = [f"self_attn.{it}_proj" for it in "qkvo"] + [f"mlp.{it}_proj" for it in ("gate", "up", "down")]
    shapes = {f"layers.0.{name}": (width, width) for name in square} | {"embed_tokens": (config["vocab_size"], width)}
    shapes |= dict.fromkeys(("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"), (width,))
    header = {}
    data = b""
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        halves = (random.normal(0, 0.1, shape).astype(np.float32).view(np.uint32) >> 16).astype("<u2").tobytes()
        header[f"model.{name}.weight"] = {"shape": shape, "data_offsets": [len(data), len(data) + len(halves)]}
        data += halves
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        head = json.dumps(header).encode()
        for file in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(source / file, folder)
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "model.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + data)
        convert(folder, target, "tiny")


@cache
def model_file(variant=None):
    try:
        plain = fetch(GRANITE if variant == "granite" else SMOL)[0]
        if variant in (None, "granite"):
            return plain
        target = plain.with_name(f"test-{variant}.gguf")
        if variant == "tiny" and not target.exists():
            _write_tiny(target)
        elif not target.exists():
            alter = {"byte": _full_stops_become_a_lone_byte, "renamed": _markers_get_unknown_names}[variant]
            convert(Path(snapshot_download(SMOL, allow_patterns=FILES)), target, "SmolLM2 135M Instruct", alter)
    except OSError as error:
        missing(f"the starter model can't be downloaded: {error}")
    return target


def need_llama_cpp_python():
    if importlib.util.find_spec("llama_cpp") is None:
        missing("llama-cpp-python is not installed")


@contextlib.contextmanager
def running(argv, port, health, env=None):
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


def llama_server(variant=None, *flags, env=None):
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
    return running(argv, port, "/health", os.environ | (env or {}))


def caching_llama_server(template, *flags):
    """With its default slots and RAM cache."""
    port = free_port()
    argv = [need_program("llama-server"), "-m", model_file("tiny"), "--alias", "default", "--port", port, "-t", "1"]
    return running([*argv, "-c", "65536", "--jinja", "--chat-template-file", template, *flags], port, "/health")


def llama_cpp_python(variant=None, *flags):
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
    return running([*argv, *flags, "--host", "127.0.0.1", "--port", port], port, "/docs")


VLLM_ON_THE_CPU = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "TORCHDYNAMO_DISABLE": "1",
}


def vllm_spec(*args):
    folder = Path(__file__).parents[2] / ".engines" / "vllm" / "bin"
    if not (folder / "vllm").exists():
        missing("vLLM is not installed: run .ci/install-vllm")
    return {
        "preset": "vllm",
        "model": smol_folder(),
        "args": ["--enforce-eager", "--dtype", "bfloat16", "--max-model-len", "1024", *args],
        "env": VLLM_ON_THE_CPU | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"},
    }


def _python_engine(folder, program, *arguments):
    path = Path(__file__).parents[2] / ".engines" / folder / "bin" / program
    port = free_port()
    if not path.exists():
        missing(f"{program} is not installed: run `make .engines/{folder}`")
    return running([path, *arguments, "--port", port], port, "/health", os.environ | VLLM_ON_THE_CPU)


def smol_folder():
    return snapshot_download(SMOL, allow_patterns=["*.json", "model.safetensors", "merges.txt"])


def vllm(*flags):
    return _python_engine("vllm", "vllm", "serve", smol_folder(), "--enforce-eager", "--dtype", "bfloat16", *flags)


def mlx_lm():
    return _python_engine("mlx", "mlx_lm.server", "--model", smol_folder())


def seeing_vllm():
    try:
        folder = snapshot_download(
            "HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=["*.json", "*.txt", "model.safetensors"]
        )
    except OSError as error:
        missing(f"SmolVLM can't be downloaded: {error}")
    small = ("--max-model-len", "2048", "--mm-processor-kwargs", '{"do_image_splitting": false}', "--skip-mm-profiling")
    return _python_engine("vllm", "vllm", "serve", folder, "--served-model-name", "default", "--enforce-eager", *small)


def transformers_serve():
    return _python_engine("vllm", "transformers", "serve", smol_folder())


@contextlib.contextmanager
def redis_server(folder):
    socket = folder / "redis"
    argv = [need_program("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as process:
        try:
            while not socket.exists():
                assert process.poll() is None, "redis-server exited"
                time.sleep(0.05)
            yield f"unix://{socket}"
        finally:
            process.kill()


def ollama_environment(folder):
    return {"OLLAMA_MODELS": str(folder), "HOME": str(folder), "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "2048"}


def ollama(folder):
    """It serves the plain model as `default`, and each variant under its own name."""
    template = {"renamed": f'TEMPLATE """{_RENAMED_TEMPLATE}"""'}
    options = "PARAMETER num_thread 1\nPARAMETER temperature 0\n"
    return _ollama(
        folder,
        {
            it or "default": f"FROM {model_file(it)}\n{options}{template.get(it, '')}"
            for it in (None, "byte", "renamed")
        },
    )


def ollama_with_granite(folder):
    return _ollama(
        folder,
        {
            "default": f'FROM {model_file("granite")}\nPARAMETER num_thread 1\nPARAMETER num_ctx 3072\nTEMPLATE """{_GRANITE_TEMPLATE}"""'
        },
    )


def ollama_as_installed(folder, **models):
    """With its default context. Each keyword is a model's name, and holds the lines that follow its `FROM`."""
    modelfiles = {name: f"FROM {model_file('tiny')}\nPARAMETER num_thread 1\n{lines}" for name, lines in models.items()}
    return _ollama(folder, modelfiles, OLLAMA_CONTEXT_LENGTH="")


@contextlib.contextmanager
def _ollama(folder, modelfiles, **variables):
    program = need_program("ollama")
    port = free_port()
    env = os.environ | ollama_environment(folder) | {"OLLAMA_HOST": f"127.0.0.1:{port}"} | variables
    with running([program, "serve"], port, "/api/version", env) as url:
        for name, text in modelfiles.items():
            (folder / "Modelfile").write_text(text)
            subprocess.run(
                [program, "create", name, "-f", folder / "Modelfile"], env=env, check=True, capture_output=True
            )
        yield url
