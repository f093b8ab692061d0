"""The command line and environment for each engine."""

import importlib.util
import os
import re
import secrets
import shutil
import sys
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple, Self

from proxy.config.settings import Destination, EngineSpec, Preset, Settings

SHARD = re.compile(r"-\d{5}(-of-\d{5}\.gguf)\Z")

_HEALTH: dict[Preset | None, str] = {
    "llama-cpp-python": "/docs",  # `/v1/models` waits for the running answer, or cuts it
    "ollama": "/api/version",
}
_PYTHON_MODULES: dict[Preset | None, tuple[str, str]] = {
    "llama-cpp-python": ("llama_cpp", "pip install 'wiremend[engine]'"),
    "sglang": ("sglang", "pip install sglang"),
}
# Ollama has no keys, and SGLang takes one only on its command line, where every local user can read it.
_KEY_VARIABLES: dict[Preset | None, str] = {
    "llama-cpp-python": "API_KEY",
    "llama-server": "LLAMA_API_KEY",
    "vllm": "VLLM_API_KEY",
}
_DEFAULT_CONTEXT = 32768  # an agent's first request takes up to 15,000 tokens; a model's full length may not fit


class LaunchError(Exception):
    pass


@dataclass(frozen=True)
class Order:
    """An engine to launch, with the keys that it may and may not see."""

    spec: EngineSpec
    key: str | None = field(default=None, repr=False)
    hidden_variables: frozenset[str] = frozenset()

    @classmethod
    def of(cls, place: Destination, settings: Settings) -> Self:
        assert place.engine
        variable = _KEY_VARIABLES.get(preset_of(place.engine))
        has_users_key = variable in place.engine.env or any(
            word.replace("_", "-").startswith("--api-key") for word in place.engine.args
        )
        random_key = secrets.token_urlsafe(24) if variable and not has_users_key else None
        hidden = settings.key_variables - {place.upstream_key_env}
        return cls(place.engine, place.upstream_key() or random_key, hidden)

    @property
    def identity(self) -> str:
        return self.spec.model_dump_json()

    def inherited_environment(self) -> dict[str, str]:
        return {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("WIREMEND_") and name not in self.hidden_variables
        }


class Weights(NamedTuple):
    model: str  # the file or name to load
    projector: str | None = None
    end_token_id: int | None = None  # a turn end that the model's file fails to declare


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


def served_names(spec: EngineSpec) -> list[str]:
    """Return the names that requests must use, for an engine that checks them."""
    if spec.preset == "ollama" and needs_gguf(spec):
        return [f"wiremend-{''.join(filter(str.isalnum, Path(spec.model or '').stem))[:40].lower()}"]
    words = [
        part for word in (*spec.command, *spec.args) for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    _, *after = list(dropwhile(lambda word: word.replace("_", "-") != "--served-model-name", words)) or [""]
    names = list(takewhile(lambda word: not word.startswith("-"), after))
    if not names and spec.model and spec.preset in ("vllm", "sglang", "ollama"):
        return [spec.model]
    return names


def check_installed(spec: EngineSpec) -> None:
    preset = preset_of(spec)
    if preset in _PYTHON_MODULES:
        module, remedy = _PYTHON_MODULES[preset]
        if importlib.util.find_spec(module) is None:
            raise LaunchError(f"{preset} is not installed. Run `{remedy}`, or give --upstream or another --engine.")
    elif not shutil.which(program := preset or spec.command[0], path=_search_path(spec)):
        raise LaunchError(f"The program {program!r} is not on PATH.")


def build_launch(order: Order, port: int, weights: Weights, scratch: Path) -> Launch:
    spec = order.spec
    preset = preset_of(order.spec)
    env = order.inherited_environment() | {"PATH": _search_path(spec), "PYTHONUNBUFFERED": "1"}
    if order.key and preset in _KEY_VARIABLES:
        env[_KEY_VARIABLES[preset]] = order.key
    if preset == "llama-cpp-python":
        env |= {"HOST": "127.0.0.1", "PORT": str(port)}  # these beat its flags
    elif preset == "ollama":
        env["OLLAMA_HOST"] = f"127.0.0.1:{port}"
    if spec.gpu is not None:
        env |= dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), spec.gpu if spec.gpu != "none" else "-1")
    env |= {name: value.replace("${PORT}", str(port)) for name, value in spec.env.items()}
    words = [word.replace("${PORT}", str(port)) for word in (*_command(spec, weights), *spec.args)]
    setup = _ollama_setup(spec, weights, scratch) if preset == "ollama" else []
    return Launch(words, env, spec.health or _HEALTH.get(preset, "/health"), setup)


def _command(spec: EngineSpec, weights: Weights) -> list[str]:
    model = weights.model
    on_gpu = spec.gpu != "none"
    address = ["--host", "127.0.0.1", "--port", "${PORT}"]
    declared_end = weights.end_token_id is not None and f"tokenizer.ggml.eot_token_id=int:{weights.end_token_id}"
    match preset_of(spec):
        case "llama-cpp-python":
            argv = [sys.executable, "-m", "llama_cpp.server", "--model", model, "--model_alias", Path(model).stem]
            argv += [*address, "--n_gpu_layers", "-1" if on_gpu else "0", "--n_ctx", str(_DEFAULT_CONTEXT)]
            # By default it keeps logits for every position: 13 GB at this context with 100,000 tokens.
            argv += ["--logits_all", "false", "--interrupt_requests", "false"]
            return argv + (["--kv_overrides", declared_end] if declared_end else [])
        case "llama-server":
            argv = ["llama-server", "--model", model, *address, "--jinja", "--n-gpu-layers", "999" if on_gpu else "0"]
            if weights.projector:
                argv += ["--mmproj", weights.projector]
            return argv + (["--override-kv", declared_end] if declared_end else [])
        case "vllm":
            return ["vllm", "serve", model, *address]
        case "sglang":
            return [sys.executable, "-m", "sglang.launch_server", "--model-path", model, *address]
        case "ollama":
            return ["ollama", "serve"]
        case _:
            return list(spec.command)


def _ollama_setup(spec: EngineSpec, weights: Weights, scratch: Path) -> list[list[str]]:
    if not needs_gguf(spec):
        return [["ollama", "show", weights.model], ["ollama", "pull", weights.model]] if weights.model else []
    first = Path(weights.model).absolute()
    stem = SHARD.sub("", first.name)
    is_split = SHARD.search(first.name)
    shards = sorted(it for it in first.parent.iterdir() if SHARD.sub("", it.name) == stem) if is_split else [first]
    (scratch / "Modelfile").write_text(
        "".join(f'FROM "{file}"\n' for file in filter(None, (*shards, weights.projector))), "utf-8"
    )
    return [["ollama", "create", served_names(spec)[0], "-f", str(scratch / "Modelfile")]]


def _search_path(spec: EngineSpec) -> str:
    """An engine installed beside wiremend is found even if that environment is not activated."""
    return os.pathsep.join((spec.env.get("PATH", os.environ.get("PATH", "")), str(Path(sys.executable).parent)))
