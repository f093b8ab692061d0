"""Asks an engine of a known kind about its model's tokens, and about what its chat template takes."""

import re
from dataclasses import replace
from typing import Any

from proxy.engines.identify import Identity
from proxy.engines.model_files import info_from_gguf, info_from_tokenizer
from proxy.exchange.counting import render
from proxy.exchange.engine_info import Continuation, EngineInfo
from proxy.models.info import SAMPLE_ANSWER, SAMPLE_CHAT, ModelInfo
from proxy.repairs.request.probing import TOOLS, probe_template, tool_round
from proxy.repairs.request.quirks import Lessons, Quirk
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text

_VOCABULARY_PAGE = 16384  # parsing one page holds up other streams for a few milliseconds
_LARGEST_VOCABULARY = 1 << 20
_BRACKETED = re.compile(r"<[^<>\s]{2,80}>|\[[A-Z_/]{2,40}\]")
_SWITCHES: dict[bool | None, JsonObject] = {
    None: {},
    **{on: {"chat_template_kwargs": {"enable_thinking": on, "thinking": on}} for on in (True, False)},
}
_OLLAMA_APIS = frozenset(("ollama_chat", "ollama_generate"))


def engine_info(identity: Identity, *, is_local: bool) -> EngineInfo:
    """Return what follows from the engine's kind alone."""
    engine = EngineInfo(identity.kind, is_local, identity.context_size)
    if engine.can_count:
        engine.missing_apis, engine.continuation = _OLLAMA_APIS, "exact"
    elif engine.kind == "llama-cpp-python":
        engine.missing_apis = _OLLAMA_APIS | {"messages", "responses"}
        engine.lessons = frozenset((Quirk.SCHEMA_IN_JSON_OBJECT,))
    return engine


async def probe_model(identity: Identity, model: str) -> ModelInfo | None:
    readers = {
        "llama-server": _from_llama_server,
        "ollama": _from_ollama,
        "vllm": _from_prompts,
        "sglang": _from_prompts,
    }
    return await readers[identity.kind](identity, model) if identity.kind in readers and identity.fingerprint else None


async def probe_engine(identity: Identity, model: str, engine: EngineInfo) -> None:
    """Add what the chat template takes."""
    if engine.can_count and identity.fingerprint:
        engine.lessons |= await _lessons(identity, model)
        engine.continuation = await _continuation(identity, model)


async def _render(identity: Identity, model: str, chat: JsonObject) -> str:
    return await identity.prober.run(render(EngineInfo(identity.kind), {"model": model} | chat))


async def _lessons(identity: Identity, model: str) -> Lessons:
    probing = probe_template()
    try:
        chat = next(probing)
        while True:
            chat = probing.send(await _render(identity, model, chat))
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


async def _continuation(identity: Identity, model: str) -> Continuation:
    begun = f"{SAMPLE_ANSWER} \n"
    chat: JsonObject = {"messages": [SAMPLE_CHAT[0], {"role": "assistant", "content": begun}]}
    if identity.kind != "llama-server":
        chat |= {"continue_final_message": True, "add_generation_prompt": False}
    prompt = await _render(identity, model, chat)
    if SAMPLE_ANSWER not in prompt or prompt.endswith(begun):
        return "exact"
    return "trimmed" if prompt.rstrip().endswith(SAMPLE_ANSWER) else "none"


async def _with_prompts(identity: Identity, model: str, info: ModelInfo) -> ModelInfo:
    async def prompts(chat: JsonObject) -> dict[bool | None, str]:
        found = {on: await _render(identity, model, chat | switch) for on, switch in _SWITCHES.items()}
        return found if all(found.values()) else {}

    after_tool = {"messages": [SAMPLE_CHAT[0], *tool_round("A")], "tools": TOOLS}
    return replace(
        info, prompts=await prompts({"messages": SAMPLE_CHAT[:1]}), prompts_after_tool=await prompts(after_tool)
    )


async def _from_llama_server(identity: Identity, model: str) -> ModelInfo:
    prober, props = identity.prober, identity.info

    async def pieces(content: list[Any], **options: bool) -> set[str]:
        reply = await prober.ask("/tokenize", {"model": model, "content": content, "with_pieces": True, **options})
        return {as_text(token.get("piece")) for token in as_objects(reply.get("tokens"))}

    template, sample = as_text(props.get("chat_template")), await _render(identity, model, {"messages": SAMPLE_CHAT})
    served = as_objects((await prober.ask("/v1/models")).get("data"))
    size = as_int(as_object(served[0].get("meta")).get("n_vocab")) or 0 if len(served) == 1 else 0
    candidates = set(_BRACKETED.findall(template + sample))
    for first in range(0, min(size, _LARGEST_VOCABULARY), _VOCABULARY_PAGE):
        page = await pieces(list(range(first, min(size, first + _VOCABULARY_PAGE))))
        candidates |= {piece for piece in page if len(piece) > 2 and piece[0] in "<[]"}
    listed = sorted(candidates)
    special = await pieces(listed, parse_special=True) - await pieces(listed, parse_special=False) if listed else set()
    ends = frozenset(filter(None, [as_text(props.get("eos_token"))]))
    names = (as_text(props.get("model_path")),)
    info = ModelInfo(names, "", frozenset(special & candidates), ends, template, sample, engine_ends=ends)
    return await _with_prompts(identity, model, info)


async def _from_ollama(identity: Identity, model: str) -> ModelInfo:
    shown = await identity.prober.ask("/api/show", {"model": model, "verbose": True})
    parent = as_text(as_object(shown.get("details")).get("parent_model"))
    info = info_from_gguf(as_object(shown.get("model_info")), [parent], as_text(shown.get("template")))
    return replace(info, engine_ends=info.declared_ends)


async def _from_prompts(identity: Identity, model: str) -> ModelInfo:
    """vLLM and SGLang list no tokens, but they can render a chat, and say which of its markers are single tokens."""

    async def is_one_token(text: str) -> bool:
        reply = await identity.prober.ask("/tokenize", {"model": model, "add_special_tokens": False, "prompt": text})
        return len(reply.get("tokens") or ()) == 1

    listed = info_from_tokenizer(await identity.prober.ask("/tokenizer_info"))
    sample = await _render(identity, model, {"messages": SAMPLE_CHAT})
    single = {marker for marker in sorted(set(_BRACKETED.findall(sample)))[:32] if await is_one_token(marker)}
    info = replace(
        listed,
        names=(as_text(identity.info.get("model_path")),),
        architecture=as_text(identity.info.get("model_type")),
        special=listed.special | single,
        sample=sample,
        engine_ends=listed.declared_ends,
    )
    return await _with_prompts(identity, model, info)
