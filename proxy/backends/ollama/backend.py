"""How to tell Ollama, and how to ask it about its model and its context."""

import re
from dataclasses import replace

from proxy.backends.backend import KnownBackend
from proxy.backends.engine_info import EngineInfo, Growth
from proxy.backends.identity import Fingerprint, Identity
from proxy.backends.ollama.wire_form import from_chat
from proxy.backends.questions import Asking, Question
from proxy.backends.wordings import Wordings
from proxy.models.info import ModelInfo
from proxy.models.metadata import info_from_gguf
from proxy.protocols.apis import OLLAMA_CHAT, OLLAMA_GENERATE, Api
from proxy.repairs.request.limitations import Quirk
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text

_FIRST_WITH_SWITCHES = (0, 12, 6)
_CAPABILITIES = {"vision": Quirk.NO_IMAGES, "thinking": Quirk.NO_THINKING, "tools": Quirk.NO_TOOLS}
_WEIGHTS = re.compile(r"^FROM .*?(sha256[-:]\w+)", re.M)
_OWN_CONTEXT = re.compile(r"^\s*num_ctx\s+(\d{1,9})", re.M)


class Ollama(KnownBackend):
    """It is asked at `/api/chat`, with the size of context that each request needs."""

    name = "ollama"
    usual_port = 11434
    how_to_start = "Ollama (ollama.com; then `ollama pull qwen3`)"
    wire_api = OLLAMA_CHAT
    limitations = frozenset([Quirk.NO_FILES, Quirk.NO_AUDIO, Quirk.PLAIN_SCHEMAS, Quirk.PARSES_ARGUMENTS])
    can_render = True
    can_constrain = True
    recheck_after = 2
    wordings = Wordings(
        overflow=(r"input length exceeds",),
        death=(r"running the model: unexpected EOF", r"runner (process )?has (terminated|unexpectedly stopped)"),
        parser_failure=(r"error parsing tool call", r"XML syntax error", r"Invalid tool call"),
        refusals={r"not support thinking": (Quirk.NO_THINKING,)},
    )

    def identify(self, model: str) -> Asking[Identity | None]:
        about = yield Question("/api/version")
        if "version" not in about or "wiremend" in about:
            return None
        version = as_text(about["version"])
        tags = as_objects((yield Question("/api/tags")).get("models"))
        digest = next((tag.get("digest") for tag in tags if _is_same_name(tag.get("name"), model)), model)
        return Identity(self.name, version, Fingerprint((version, digest)), warning=_warning_about(version))

    def describe_engine(self, identity: Identity, model: str, engine: EngineInfo) -> Asking[EngineInfo]:
        shown = yield Question("/api/show", {"model": model})
        if isinstance(capabilities := shown.get("capabilities"), list):
            lacking = {quirk for name, quirk in _CAPABILITIES.items() if name not in capabilities}
            engine = replace(engine, limitations=engine.limitations | lacking)
        if not shown or shown.get("remote_host"):
            return engine  # there is no such model, or a hosted service runs it and would bill each probe
        engine = yield from self._with_growth(engine, model, shown)
        return (yield from super().describe_engine(identity, model, engine))

    def describe_model(self, identity: Identity, model: str, engine: EngineInfo) -> Asking[ModelInfo | None]:
        shown = yield Question("/api/show", {"model": model, "verbose": True})
        parent = as_text(as_object(shown.get("details")).get("parent_model"))
        info = info_from_gguf(as_object(shown.get("model_info")), [parent], as_text(shown.get("template")))
        return replace(info, engine_ends=info.declared_ends, reasoning_field="reasoning")

    def render(self, chat: JsonObject, engine: EngineInfo) -> Asking[str]:
        # The limit is for a release that does not know the switch, and generates.
        request = from_chat(chat | {"max_tokens": 1, "stream": False}) | {"_debug_render_only": True}
        answer = yield Question(OLLAMA_CHAT.path, self.with_context(request, engine.context_size), may_load=True)
        return as_text(as_object(answer.get("_debug_info")).get("rendered_template"))

    def wire_request(self, chat: JsonObject, own: JsonObject | None) -> JsonObject:
        request = from_chat(chat)
        if own is None:
            return request
        kept = {key: value for key, value in own.items() if key not in ("tools", "format", "think")}
        return kept | request | {"options": as_object(own.get("options")) | request["options"]}

    def with_context(self, request: JsonObject, size: int | None) -> JsonObject:
        """From 0.30 a change of `shift` reloads the model, so it goes on every request."""
        request = {"truncate": False, "shift": False} | request
        if size is None or self.own_context(request):
            return request
        return request | {"options": as_object(request.get("options")) | {"num_ctx": size}}

    def own_context(self, request: JsonObject) -> int | None:
        return as_int(as_object(request.get("options")).get("num_ctx"))

    def takes_context(self, api: Api) -> bool:
        return api in (OLLAMA_CHAT, OLLAMA_GENERATE)

    def loaded_contexts(self) -> Asking[dict[str, int]]:
        loaded = as_objects((yield Question("/api/ps")).get("models"))
        return {as_text(it.get("name")): size for it in loaded if (size := as_int(it.get("context_length")))}

    def weights_of(self, model: str) -> Asking[str]:
        return _weights_in((yield Question("/api/show", {"model": model})), model)

    def load_context(self, model: str) -> Asking[int | None]:
        request = self.with_context({"model": model, "stream": False}, None)
        yield Question(OLLAMA_GENERATE.path, request, may_load=True)
        loaded = yield from self.loaded_contexts()
        return next((size for name, size in loaded.items() if _is_same_name(name, model)), None)

    def _with_growth(self, engine: EngineInfo, model: str, shown: JsonObject) -> Asking[EngineInfo]:
        """The probes must ask for the size that is loaded, or each would load the model anew."""
        weights = _weights_in(shown, model)
        about = as_object(shown.get("model_info"))
        trained = as_int(about.get(f"{about.get('general.architecture')}.context_length"))
        in_modelfile = _OWN_CONTEXT.search(as_text(shown.get("parameters")))
        smallest = int(in_modelfile[1]) if in_modelfile else None
        loaded = None
        for name, size in (yield from self.loaded_contexts()).items():
            if (yield from self.weights_of(name)) == weights:
                loaded = size
        if not (loaded or smallest):
            smallest = yield from self.load_context(model)
        if smallest and trained:
            smallest = min(smallest, trained)  # it takes a larger figure for another size, though it caps it
        present = max(loaded or 0, smallest or 0) or None
        return replace(engine, context_size=present, growth=Growth(weights, smallest, trained))


def _weights_in(shown: JsonObject, model: str) -> str:
    found = _WEIGHTS.search(as_text(shown.get("modelfile")))
    return found[1] if found else model.lower().removesuffix(":latest")


def _is_same_name(listed: object, model: str) -> bool:
    return as_text(listed).lower() in (model.lower(), f"{model.lower()}:latest")


def _warning_about(version: str) -> str:
    numbers = tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))
    is_built_from_source = numbers == (0, 0, 0)
    if len(numbers) < 3 or is_built_from_source or numbers >= _FIRST_WITH_SWITCHES:
        return ""
    return f"Ollama {version} cuts a prompt that is too long without saying so. Upgrade it to 0.12.6 or later."
