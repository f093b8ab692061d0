"""llama.cpp's server, alone or as a router over several models."""

from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import quote

from proxy.backends.aborts import NO_PARSER
from proxy.backends.engine_info import EngineInfo
from proxy.backends.identity import Fingerprint, Identity, file_name, listed_model
from proxy.backends.questions import LIST, Asking, Question
from proxy.backends.rendering import BRACKETED, CountingBackend, prompt_fields, token_count
from proxy.backends.wordings import Wordings
from proxy.models.info import ModelInfo
from proxy.repairs.request.limitations import Quirk
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text

_VOCABULARY_PAGE = 16384  # parsing one page holds up other streams for a few milliseconds
_LARGEST_VOCABULARY = 1 << 20
_SHAPE = ("n_vocab", "n_embd", "n_params", "size")
_NEXT_MESSAGE = "WMNEXTMESSAGE"
_MODALITIES = {"vision": Quirk.NO_IMAGES, "audio": Quirk.NO_AUDIO}


class LlamaServer(CountingBackend):
    """It renders and counts prompts, lists its vocabulary, and says when its slots are idle."""

    name = "llama-server"
    usual_port = 8080
    how_to_start = "llama.cpp (`llama-server -m FILE`)"
    limitations = frozenset([Quirk.NO_FILES, Quirk.JSON_NEEDS_SCHEMA, Quirk.EFFORT_IN_TEMPLATE_OPTIONS])
    may_abort = True
    raw_fields: ClassVar[JsonObject] = NO_PARSER
    raw_token_limit = None
    echoes_prefill = True
    overflows_late = True  # only once a slot is free
    answers_to_any_name = True
    can_read_ahead = True
    cache_advice = (
        "Leave out --no-cache-prompt. For a sliding-window model add --swa-full, and for a recurrent one -cpent 1024."
    )
    hidden_marker_advice = "Start llama-server with --special, or let wiremend launch the engine."
    wordings = Wordings(
        overflow=(r"exceeds the available context", r"larger than the max context size"),
        overflow_codes=("exceed_context_size_error",),
        loading=(r"Loading model",),
        parser_failure=(r"invalid diff", r"does not match the expected .{0,80}format"),
        refusals={
            r"parse tool call arguments": (Quirk.PARSES_ARGUMENTS,),
            r"tools.{0,30}requires --jinja|unsupported param\w*: tools": (Quirk.NO_TOOLS,),
            r"pattern must start with": (Quirk.ANCHORED_PATTERNS,),
            r"unsupported content\[\]\.type": (Quirk.NO_FILES,),
        },
    )

    def identify(self, model: str) -> Asking[Identity | None]:
        query = ""
        props = yield Question("/props")
        if props.get("role") == "router":
            query = f"?model={quote(model, safe='')}&autoload=false"
            props = yield Question(f"/props{query}")
        elif "default_generation_settings" not in props:
            return None
        size = as_int(as_object(props.get("default_generation_settings")).get("n_ctx"))
        identity = Identity(self.name, as_text(props.get("build_info")), None, size or None, props, query=query)
        if not props or props.get("is_sleeping"):
            return identity
        served = listed_model((yield Question("/v1/models")), model)
        return replace(identity, fingerprint=_fingerprint(props, served), facts=props | {"meta": served.get("meta")})

    def load(self, identity: Identity, model: str) -> Asking[None]:
        if identity.query:
            yield Question(f"/props?model={quote(model, safe='')}", may_load=True)
        yield Question("/tokenize", {"model": model, "content": ""}, may_load=True)  # wakes one that sleeps

    def describe_engine(self, identity: Identity, model: str, engine: EngineInfo) -> Asking[EngineInfo]:
        limitations = set(engine.limitations)
        modalities = as_object(identity.facts.get("modalities"))
        limitations.update(quirk for name, quirk in _MODALITIES.items() if modalities.get(name) is False)
        template = as_text(identity.facts.get("chat_template"))
        if template and "reasoning_effort" not in template:
            limitations.discard(Quirk.EFFORT_IN_TEMPLATE_OPTIONS)
        return super().describe_engine(identity, model, replace(engine, limitations=frozenset(limitations)))

    def describe_model(self, identity: Identity, model: str, engine: EngineInfo) -> Asking[ModelInfo | None]:
        props = identity.facts
        template = as_text(props.get("chat_template"))
        sample = yield from self._sample(model, engine)
        size = as_int(as_object(props.get("meta")).get("n_vocab")) or 0
        special = yield from _special_tokens(model, size, set(BRACKETED.findall(template + sample)))
        ends = frozenset(filter(None, [as_text(props.get("eos_token"))]))
        names = (as_text(props.get("model_path")),)
        info = ModelInfo(names, special=special, declared_ends=ends, template=template, sample=sample, engine_ends=ends)
        return (yield from self._with_prompts(info, model, engine))

    def render(self, chat: JsonObject, engine: EngineInfo) -> Asking[str]:
        answer = yield Question("/apply-template", prompt_fields(chat))
        return as_text(answer.get("prompt"))

    def count_prompt(self, chat: JsonObject, engine: EngineInfo) -> Asking[int | None]:
        prompt = yield from self.render(chat, engine)
        if not prompt:
            return None
        answer = yield Question("/tokenize", {"model": chat.get("model"), "content": prompt, "add_special": True})
        return token_count(answer)

    def count_text(self, model: str, text: str) -> Asking[int | None]:
        return token_count((yield Question("/tokenize", {"model": model, "content": text})))

    def recall(self, model: str) -> Asking[bool]:
        """It searches its RAM cache only if the slot shares little with the prompt, as it does after this one."""
        if not (yield from _is_idle()):
            return False
        return bool((yield Question("/completion", {"model": model, "prompt": " ", "n_predict": 0, **NO_PARSER})))

    def reading_ahead(self, chat: JsonObject, engine: EngineInfo) -> Asking[Question | None]:
        parts = (part for message in chat["messages"] for part in as_objects(message.get("content")))
        if any(part.get("type") != "text" for part in parts):
            return None
        if any(key in chat for key in ("lora", "id_slot", "cache_prompt")):
            return None
        later = chat | {"messages": [*chat["messages"], {"role": "user", "content": _NEXT_MESSAGE}]}
        prompt, is_marked, _ = (yield from self.render(later, engine)).rpartition(_NEXT_MESSAGE)
        if not is_marked or not (yield from _is_idle()):
            return None
        # It notices that we have hung up when it next writes, which with these is after each batch.
        progress = {"stream": True, "return_progress": True}
        return Question(
            "/completion", {"model": chat.get("model"), "prompt": prompt, "n_predict": 0, **progress, **NO_PARSER}
        )

    def telling_stop_sequence(self, chat: JsonObject) -> JsonObject:
        return chat | {"verbose": True}

    def constraint(self, schema: JsonObject, *, was_ignored: bool) -> Asking[JsonObject]:
        """Without its chat parser it ignores a response format. It still keeps to a grammar, and can write one."""
        if was_ignored:
            field = "generation_settings/grammar"
            request = {"prompt": " ", "n_predict": 0, "json_schema": schema, "response_fields": [field]}
            if grammar := (yield Question("/completion", request)).get(field):
                return {"grammar": grammar, "tool_choice": "none", "response_format": None}
        return (yield from super().constraint(schema, was_ignored=was_ignored))


def _is_idle() -> Asking[bool]:
    slots = as_objects((yield Question("/slots")).get(LIST))
    return bool(slots) and all(slot.get("is_processing") is False for slot in slots)


def _fingerprint(props: JsonObject, served: JsonObject) -> Fingerprint:
    meta = as_object(served.get("meta"))
    names = {file_name(as_text(props.get("model_path")))}
    if meta:  # an alias alone could stand for any model
        names.add(as_text(served.get("id")))
    return Fingerprint((props.get("chat_template"), props.get("eos_token"), *map(meta.get, _SHAPE)), frozenset(names))


def _special_tokens(model: str, vocabulary_size: int, candidates: set[str]) -> Asking[frozenset[str]]:
    """A token is special if it is one piece only when special tokens are parsed."""
    size = min(vocabulary_size, _LARGEST_VOCABULARY)
    for first in range(0, size, _VOCABULARY_PAGE):
        page = yield from _pieces(model, list(range(first, min(size, first + _VOCABULARY_PAGE))))
        candidates |= {piece for piece in page if len(piece) > 2 and piece[0] in "<[]"}
    if not candidates:
        return frozenset()
    parsed = yield from _pieces(model, sorted(candidates), parse_special=True)
    spelled = yield from _pieces(model, sorted(candidates), parse_special=False)
    return frozenset(candidates & parsed - spelled)


def _pieces(model: str, content: list[Any], **options: bool) -> Asking[set[str]]:
    answer = yield Question("/tokenize", {"model": model, "content": content, "with_pieces": True, **options})
    return {as_text(token.get("piece")) for token in as_objects(answer.get("tokens"))}
