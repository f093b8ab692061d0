"""The command line and environment for each engine."""

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from proxy.config.settings import EngineSpec, Preset

_HEALTH: dict[Preset | None, str] = {
    "llama-cpp-python": "/docs",  # `/v1/models` waits for the running answer, or cuts it
    "ollama": "/api/version",
}
_PYTHON_MODULES: dict[Preset | None, tuple[str, str]] = {
    "llama-cpp-python": ("llama_cpp", "pip install 'wiremend[engine]'"),
    "sglang": ("sglang", "pip install sglang"),
}
_DEFAULT_CONTEXT = 8192  # llama-cpp-python's own 2,048 is too little for an agent, and a model's full length too much


class LaunchError(Exception):
    pass


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    health: str
    setup: list[list[str]] = field(default_factory=list)  # once it is ready, until one of these succeeds


def preset_of(spec: EngineSpec) -> Preset | None:
    return None if spec.command else spec.preset or "llama-cpp-python"


def needs_gguf(spec: EngineSpec) -> bool:
    is_file = (spec.model or "").lower().endswith(".gguf")
    return preset_of(spec) in ("llama-cpp-python", "llama-server") or (spec.preset == "ollama" and is_file)


def served_name(spec: EngineSpec) -> str | None:
    """Return the name that requests must use, for an engine that checks it."""
    if spec.preset == "ollama" and needs_gguf(spec):
        return f"wiremend-{''.join(filter(str.isalnum, Path(spec.model or '').stem))[:40].lower()}"
    return spec.model if spec.preset in ("vllm", "sglang", "ollama") else None


def check_installed(spec: EngineSpec) -> None:
    preset = preset_of(spec)
    if preset in _PYTHON_MODULES:
        module, remedy = _PYTHON_MODULES[preset]
        if importlib.util.find_spec(module) is None:
            raise LaunchError(f"{preset} is not installed. Run `{remedy}`, or give --upstream or another --engine.")
    elif not shutil.which(program := preset or spec.command[0], path=_search_path(spec)):
        raise LaunchError(f"The program {program!r} is not on PATH.")


def build_launch(spec: EngineSpec, port: int, model: str, scratch: Path, end_token_id: int | None) -> Launch:
    """`model` is the file or name to load. `end_token_id` is a turn end that the model's file fails to declare."""
    preset, on_gpu = preset_of(spec), spec.gpu != "none"
    address = ["--host", "127.0.0.1", "--port", str(port)]
    env = {name: value for name, value in os.environ.items() if not name.startswith("WIREMEND_")}
    env |= {"PATH": _search_path(spec), "PYTHONUNBUFFERED": "1"}
    declare_end = [] if end_token_id is None else [f"tokenizer.ggml.eot_token_id=int:{end_token_id}"]
    setup = []
    if preset == "llama-cpp-python":
        argv = [sys.executable, "-m", "llama_cpp.server", "--model", model, "--model_alias", Path(model).stem, *address]
        argv += [
            "--n_gpu_layers",
            "-1" if on_gpu else "0",
            "--n_ctx",
            str(_DEFAULT_CONTEXT),
            "--interrupt_requests",
            "false",
        ]
        argv += ["--kv_overrides", *declare_end] if declare_end else []
        env |= {"HOST": "127.0.0.1", "PORT": str(port)}  # these beat its flags
    elif preset == "llama-server":
        argv = ["llama-server", "--model", model, *address, "--jinja", "--n-gpu-layers", "999" if on_gpu else "0"]
        argv += ["--override-kv", *declare_end] if declare_end else []
    elif preset == "vllm":
        argv = ["vllm", "serve", model, *address]
    elif preset == "sglang":
        argv = [sys.executable, "-m", "sglang.launch_server", "--model-path", model, *address]
    elif preset == "ollama":
        argv, env["OLLAMA_HOST"] = ["ollama", "serve"], f"127.0.0.1:{port}"
        if needs_gguf(spec):
            (scratch / "Modelfile").write_text(f'FROM "{Path(model).resolve()}"\n')
            setup = [["ollama", "create", served_name(spec) or "", "-f", str(scratch / "Modelfile")]]
        elif model:
            setup = [["ollama", "show", model], ["ollama", "pull", model]]
    else:
        argv = list(spec.command)
    if spec.gpu is not None:
        env |= dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), spec.gpu if on_gpu else "-1")
    env |= {name: value.replace("${PORT}", str(port)) for name, value in spec.env.items()}
    words = [word.replace("${PORT}", str(port)) for word in (*argv, *spec.args)]
    return Launch(words, env, spec.health or _HEALTH.get(preset, "/health"), setup)


def _search_path(spec: EngineSpec) -> str:
    """An engine installed beside wiremend is found even if that environment is not activated."""
    return os.pathsep.join((spec.env.get("PATH", os.environ.get("PATH", "")), str(Path(sys.executable).parent)))
