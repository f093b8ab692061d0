"""Which protocol a path speaks."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from proxy.protocols.base import Protocol
from proxy.protocols.chat import Chat
from proxy.protocols.completions import Completions
from proxy.protocols.llamacpp import LlamaCppCompletion
from proxy.protocols.messages import Messages
from proxy.protocols.ollama import OllamaChat, OllamaGenerate
from proxy.protocols.responses import Responses


class Endpoint(NamedTuple):
    name: str
    path: str
    protocol: type[Protocol]


ENDPOINTS = {
    endpoint.name: endpoint
    for endpoint in (
        Endpoint("chat", "/v1/chat/completions", Chat),
        Endpoint("completions", "/v1/completions", Completions),
        Endpoint("messages", "/v1/messages", Messages),
        Endpoint("responses", "/v1/responses", Responses),
        Endpoint("llamacpp", "/completion", LlamaCppCompletion),
        Endpoint("ollama_chat", "/api/chat", OllamaChat),
        Endpoint("ollama_generate", "/api/generate", OllamaGenerate),
    )
}

_IS_NORMAL = re.compile(r"(?:/[a-z0-9_]++)++").fullmatch
# OpenAI's Assistants API has a `messages` path that generates nothing.
_NOT_GENERATION = re.compile(r"/threads/[^/]+/messages\Z")


def normal_path(raw_path: str) -> str:
    """Spell a path as the most lenient engine would read it, so that no spelling gets round a check."""
    if _IS_NORMAL(raw_path):
        return raw_path
    steps: list[str] = []
    for step in unquote(unquote(raw_path.partition("?")[0])).replace("\\", "/").lower().split("/"):
        step = step.partition(";")[0].strip()
        if step == "..":
            del steps[-1:]
        elif step not in ("", "."):
            steps.append(step)
    return "/" + "/".join(steps)


@lru_cache(maxsize=256)
def endpoint_at(path: str) -> Endpoint | None:
    """`path` is normal. Any prefix is allowed, and `/v1` may be missing."""
    if _NOT_GENERATION.search(path):
        return None
    return next((it for it in ENDPOINTS.values() if path.endswith(it.path.removeprefix("/v1"))), None)


def error_protocol(path: str) -> type[Protocol]:
    """Return the protocol whose errors the client of any path is most likely to read."""
    if endpoint := endpoint_at(path):
        return endpoint.protocol
    return Messages if "/messages/" in path else OllamaChat if path.startswith("/api/") else Chat
