"""What apps that speak only Ollama ask before they chat, as an engine that is not Ollama would have it."""

import math
from hashlib import sha256
from typing import Any

from proxy.wire.codec import JsonObject, as_object, as_objects

API_VERSION = "0.12.6"  # apps check it for features; this release has all that we translate

_EPOCH = "1970-01-01T00:00:00Z"  # for times that no other engine keeps


def version(own: str) -> JsonObject:
    return {"version": API_VERSION, "wiremend": own}


def tags(names: list[str]) -> JsonObject:
    return {"models": [_entry(name) | {"modified_at": _EPOCH} for name in names]}


def running(names: list[str]) -> JsonObject:
    return {"models": [_entry(name) | {"expires_at": "9999-01-01T00:00:00Z", "size_vram": 0} for name in names]}


def show(architecture: str, context_size: int | None, *, thinks: bool, sees: bool) -> JsonObject:
    architecture = architecture or "unknown"
    info = {"general.architecture": architecture} | (
        {f"{architecture}.context_length": context_size} if context_size else {}
    )
    abilities = {"completion": True, "tools": True, "thinking": thinks, "vision": sees}
    capabilities = [name for name, is_able in abilities.items() if is_able]
    texts = dict.fromkeys(("modelfile", "parameters", "template"), "")
    return texts | {
        "details": _details(architecture),
        "model_info": info,
        "capabilities": capabilities,
        "modified_at": _EPOCH,
    }


def embeddings_request(request: JsonObject) -> JsonObject:
    given = {"model": request.get("model"), "input": request.get("input") or request.get("prompt") or []}
    return given | ({"dimensions": request["dimensions"]} if request.get("dimensions") else {})


def embeddings(request: JsonObject, answer: JsonObject) -> JsonObject:
    """`/api/embed` takes `input`, and the older `/api/embeddings` a `prompt`."""
    vectors = [
        it.get("embedding") for it in sorted(as_objects(answer.get("data")), key=lambda it: it.get("index") or 0)
    ]
    if "prompt" in request and "input" not in request:
        return {"embedding": vectors[0] if vectors else []}
    return {
        "model": request.get("model"),
        "embeddings": list(map(_of_unit_length, vectors)),
        "prompt_eval_count": as_object(answer.get("usage")).get("prompt_tokens") or 0,
    }


def _of_unit_length(vector: Any) -> Any:
    """Clients of `/api/embed` take a dot product for the cosine."""
    if not (isinstance(vector, list) and all(type(value) in (int, float) for value in vector)):
        return vector
    length = math.hypot(*vector)
    return [value / length for value in vector] if length else vector


def _entry(name: str) -> JsonObject:
    digest = sha256(name.encode(errors="replace")).hexdigest()  # apps use it as a key
    return {"name": name, "model": name, "size": 0, "digest": digest, "details": _details("")}


def _details(family: str) -> JsonObject:
    blank = dict.fromkeys(("parent_model", "format", "parameter_size", "quantization_level"), "")
    return blank | {"family": family, "families": [family] if family else []}
