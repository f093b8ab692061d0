"""Finds out what kind of engine is at an address. No question generates text or loads a model."""

from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote

from proxy.engines.prober import Prober, Refused
from proxy.exchange.engine_info import Kind
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text


class Identity(NamedTuple):
    kind: Kind
    prober: Prober
    info: JsonObject
    fingerprint: Any = None  # changes when the model does
    context_size: int | None = None


async def identify(prober: Prober, model: str, expected: Kind | None = None) -> Identity:
    """`/v1/models` is not among the first questions: on llama-cpp-python it cuts a running answer."""
    checks = {
        "llama-swap": _llama_swap,
        "llama-server": _llama_server,
        "ollama": _ollama,
        "sglang": _sglang,
        "vllm": _vllm,
        "llama-cpp-python": _llama_cpp_python,
    }
    refusal = None
    for kind in sorted(checks, key=lambda kind: kind != expected):
        try:
            if identity := await checks[kind](prober, model):
                return identity
        except Refused as error:
            refusal = error
    if refusal:
        raise refusal
    return Identity("unknown", prober, {})


async def context_size(identity: Identity, model: str) -> int | None:
    """Ollama tells only for a loaded model, so this loads it."""
    if identity.kind != "ollama":
        return identity.context_size
    await replace(identity.prober, timeout=600).ask("/api/generate", {"model": model, "stream": False})
    return as_int(_entry_for(model, await identity.prober.ask("/api/ps")).get("context_length"))


async def _llama_swap(prober: Prober, model: str) -> Identity | None:
    running = (await prober.ask("/running")).get("running")
    if not isinstance(running, list):
        return None
    if not any((entry.get("model"), entry.get("state")) == (model, "ready") for entry in as_objects(running)):
        return Identity("llama-swap", prober, {})  # any question about the model would load it
    inner = replace(prober, url=f"{prober.url}/upstream/{quote(model)}")
    return await _llama_server(inner, model) or await _sglang(inner, model) or await _vllm(inner, model)


async def _llama_server(prober: Prober, model: str) -> Identity | None:
    props = await prober.ask("/props")
    if props.get("role") == "router":
        prober = replace(prober, query=f"?model={quote(model, safe='')}&autoload=false")
        props = await prober.ask("/props")
    elif "default_generation_settings" not in props:
        return None
    is_awake = props and not props.get("is_sleeping")
    fingerprint = [props.get(key) for key in ("model_path", "chat_template", "eos_token", "build_info")]
    size = as_int(as_object(props.get("default_generation_settings")).get("n_ctx"))
    return Identity("llama-server", prober, props, fingerprint if is_awake else None, size or None)


async def _ollama(prober: Prober, model: str) -> Identity | None:
    version = await prober.ask("/api/version")
    if "version" not in version or "wiremend" in version:
        return None
    return Identity(
        "ollama", prober, version, [version, _entry_for(model, await prober.ask("/api/tags")).get("digest", model)]
    )


async def _sglang(prober: Prober, model: str) -> Identity | None:
    info = await prober.ask("/model_info") or await prober.ask("/get_model_info")
    if "model_path" not in info:
        return None
    return Identity(
        "sglang", prober, info, info["model_path"], as_int((await _served(prober, model)).get("max_model_len"))
    )


async def _vllm(prober: Prober, model: str) -> Identity | None:
    version = await prober.ask("/version")
    if "version" not in version:
        return None
    served = await _served(prober, model)
    root, size = served.get("root"), as_int(served.get("max_model_len"))
    return Identity("vllm", prober, version | {"model_path": root}, [version, root or model], size)


async def _llama_cpp_python(prober: Prober, model: str) -> Identity | None:
    info = as_object((await prober.ask("/openapi.json")).get("info"))
    return Identity("llama-cpp-python", prober, info) if "llama.cpp Python" in as_text(info.get("title")) else None


async def _served(prober: Prober, model: str) -> JsonObject:
    served = as_objects((await prober.ask("/v1/models")).get("data"))
    return next((entry for entry in served if entry.get("id") == model), served[0] if len(served) == 1 else {})


def _entry_for(model: str, listing: JsonObject) -> JsonObject:
    names = model.lower(), f"{model}:latest".lower()
    return next((it for it in as_objects(listing.get("models")) if as_text(it.get("name")).lower() in names), {})
