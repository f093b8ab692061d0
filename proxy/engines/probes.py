"""Asks an engine over HTTP what it is and what it serves. No probe generates text or loads a model."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

import aiohttp

from proxy.engines.model_files import facts_from_gguf, facts_from_tokenizer
from proxy.models.facts import SAMPLE_CHAT, Facts
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text

Kind = Literal["llama-server", "ollama", "vllm", "sglang", "llama-cpp-python", "llama-swap", "unknown"]

_TIMEOUT = aiohttp.ClientTimeout(total=20)
_LARGEST_REPLY = 64 << 20
_VOCABULARY_PAGE = 16384  # parsing one page holds up other streams for a few milliseconds
_LARGEST_VOCABULARY = 1 << 20
_BRACKETED = re.compile(r"<[^<>\s]{2,80}>|\[[A-Z_/]{2,40}\]")
_SWITCHES: dict[bool | None, JsonObject] = {
    None: {},
    **{on: {"chat_template_kwargs": {"enable_thinking": on, "thinking": on}} for on in (True, False)},
}


class Refused(Exception):
    """The engine wants other credentials, or is not ready."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the engine answered {status}")
        self.status = status


@dataclass(frozen=True)
class Prober:
    session: aiohttp.ClientSession
    url: str
    headers: dict[str, str]
    options: dict[str, Any]  # for aiohttp, such as `ssl`
    query: str = ""

    async def ask(self, path: str, body: JsonObject | None = None) -> JsonObject:
        """GET, or POST `body`. Return the answer, or `{}` if the engine has no such path."""
        request = self.session.request(
            "GET" if body is None else "POST",
            self.url + path + self.query,
            data=None if body is None else aiohttp.BytesPayload(codec.dumps(body), content_type="application/json"),
            headers=self.headers,
            timeout=_TIMEOUT,
            allow_redirects=False,
            **self.options,
        )
        async with request as response:
            if response.status in (401, 403, 503):
                raise Refused(response.status)
            data = bytearray()
            while response.status == 200 and len(data) < _LARGEST_REPLY and (piece := await response.content.readany()):
                data += piece
        try:
            return as_object(codec.loads_fast(data))
        except ValueError:
            return {}


class Identity(NamedTuple):
    kind: Kind
    prober: Prober
    info: JsonObject
    fingerprint: Any = None  # changes when the model does


async def identify(prober: Prober, model: str, expected: Kind | None = None) -> Identity:
    """`/v1/models` is not among the first questions: on llama-cpp-python it cuts a running answer."""
    checks = {
        "llama-swap": _llama_swap,
        "llama-server": _llama_server,
        "ollama": _ollama,
        "sglang": _sglang,
        "vllm": _vllm,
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


async def learn(identity: Identity, model: str) -> Facts | None:
    readers = {
        "llama-server": _llama_server_facts,
        "ollama": _ollama_facts,
        "vllm": _rendered_facts,
        "sglang": _rendered_facts,
    }
    return await readers[identity.kind](identity, model) if identity.kind in readers and identity.fingerprint else None


async def count_tokens(prober: Prober, model: str, text: str) -> int | None:
    """Only llama-server is asked this."""
    tokens = (await prober.ask("/tokenize", {"model": model, "content": text})).get("tokens")
    return len(tokens) if isinstance(tokens, list) else None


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
    return Identity("llama-server", prober, props, fingerprint if is_awake else None)


async def _ollama(prober: Prober, model: str) -> Identity | None:
    version = await prober.ask("/api/version")
    if "version" not in version:
        return None
    tags = as_objects((await prober.ask("/api/tags")).get("models"))
    own = [
        tag.get("digest")
        for tag in tags
        if as_text(tag.get("name")).lower() in (model.lower(), f"{model}:latest".lower())
    ]
    return Identity("ollama", prober, version, [version, own or model])


async def _sglang(prober: Prober, model: str) -> Identity | None:
    info = await prober.ask("/model_info") or await prober.ask("/get_model_info")
    return Identity("sglang", prober, info, info["model_path"]) if "model_path" in info else None


async def _vllm(prober: Prober, model: str) -> Identity | None:
    version = await prober.ask("/version")
    if "version" not in version:
        return None
    served = as_objects((await prober.ask("/v1/models")).get("data"))
    root = next((entry.get("root") for entry in served if entry.get("id") == model), None)
    return Identity("vllm", prober, version | {"model_path": root}, [version, root or model])


async def _prompts(render: Callable[[list[dict[str, str]], JsonObject], Awaitable[str]]) -> dict[bool | None, str]:
    prompts = {on: await render(SAMPLE_CHAT[:1], switch) for on, switch in _SWITCHES.items()}
    return prompts if all(prompts.values()) else {}


async def _llama_server_facts(identity: Identity, model: str) -> Facts:
    prober, props = identity.prober, identity.info

    async def render(messages: list[dict[str, str]], switch: JsonObject) -> str:
        return as_text(
            (await prober.ask("/apply-template", {"model": model, "messages": messages, **switch})).get("prompt")
        )

    async def pieces(content: list[Any], **options: bool) -> set[str]:
        reply = await prober.ask("/tokenize", {"model": model, "content": content, "with_pieces": True, **options})
        return {as_text(token.get("piece")) for token in as_objects(reply.get("tokens"))}

    template, sample = as_text(props.get("chat_template")), await render(SAMPLE_CHAT, {})
    served = as_objects((await prober.ask("/v1/models")).get("data"))
    size = (
        min(as_int(as_object(served[0].get("meta")).get("n_vocab")) or 0, _LARGEST_VOCABULARY)
        if len(served) == 1
        else 0
    )
    candidates = set(_BRACKETED.findall(template + sample))
    for first in range(0, size, _VOCABULARY_PAGE):
        page = await pieces(list(range(first, min(size, first + _VOCABULARY_PAGE))))
        candidates |= {piece for piece in page if len(piece) > 2 and piece[0] in "<[]"}
    listed = sorted(candidates)
    special = await pieces(listed, parse_special=True) - await pieces(listed, parse_special=False) if listed else set()
    return Facts(
        names=(as_text(props.get("model_path")),),
        special=frozenset(special & candidates),
        declared_ends=frozenset(filter(None, [as_text(props.get("eos_token"))])),
        template=template,
        sample=sample,
        prompts=await _prompts(render),
    )


async def _ollama_facts(identity: Identity, model: str) -> Facts:
    shown = await identity.prober.ask("/api/show", {"model": model, "verbose": True})
    parent = as_text(as_object(shown.get("details")).get("parent_model"))
    return facts_from_gguf(as_object(shown.get("model_info")), [parent], as_text(shown.get("template")))


async def _rendered_facts(identity: Identity, model: str) -> Facts:
    """vLLM and SGLang list no tokens, but they can render a chat, and say which of its markers are single tokens."""
    prober = identity.prober

    async def tokenize(**what: Any) -> Any:
        return (await prober.ask("/tokenize", {"model": model, "add_special_tokens": False, **what})).get("tokens")

    async def render(messages: list[dict[str, str]], switch: JsonObject) -> str:
        tokens = await tokenize(messages=messages, **switch)
        reply = (
            await prober.ask("/detokenize", {"model": model, "tokens": tokens, "skip_special_tokens": False})
            if tokens
            else {}
        )
        return as_text(reply.get("prompt") or reply.get("text"))

    listed = facts_from_tokenizer(await prober.ask("/tokenizer_info"))
    sample = await render(SAMPLE_CHAT, {})
    markers = sorted(set(_BRACKETED.findall(sample)))[:32]
    single = {marker for marker in markers if len(await tokenize(prompt=marker) or ()) == 1}
    return replace(
        listed,
        names=(as_text(identity.info.get("model_path")),),
        architecture=as_text(identity.info.get("model_type")),
        special=listed.special | single,
        sample=sample,
        prompts=await _prompts(render),
    )
