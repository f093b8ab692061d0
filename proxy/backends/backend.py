"""What every backend is. By itself it stands for an engine that we don't know."""

from dataclasses import replace
from typing import ClassVar, NamedTuple

from proxy.backends import probing
from proxy.backends.engine_info import EngineInfo
from proxy.backends.identity import Identity
from proxy.backends.questions import Asking, Question, known
from proxy.backends.wordings import COMMON, Wordings
from proxy.models.info import ModelInfo
from proxy.protocols.apis import CHAT, Api
from proxy.repairs.request.content import extended
from proxy.repairs.request.limitations import Limitations, Quirk
from proxy.wire.codec import JsonObject, as_int, as_object


class Prefill(NamedTuple):
    """The beginning of the assistant's message, for the model to go on from."""

    content: str
    reasoning: str = ""  # as far as the engine had sent it in a field of its own
    opener: str = ""  # of the reasoning, in the model's own markup


class Backend:
    """One kind of engine: its traits as data, and the questions that it answers. It has no state."""

    name: ClassVar[str] = "unknown"
    usual_port: ClassVar[int | None] = None
    how_to_start: ClassVar[str] = ""  # for someone who has no engine
    wordings: ClassVar[Wordings] = COMMON
    limitations: ClassVar[Limitations] = frozenset()  # whatever the model
    wire_api: ClassVar[Api] = CHAT  # the endpoint that takes a conversation whole
    is_known: ClassVar[bool] = False
    hosted_tools: ClassVar[frozenset[str]] = frozenset()  # types that its own endpoints run
    keeps_state: ClassVar[bool] = False  # it stores responses, for later requests to refer to
    can_read_ahead: ClassVar[bool] = False
    can_render: ClassVar[bool] = False
    can_count: ClassVar[bool] = False
    can_constrain: ClassVar[bool] = False
    cache_advice: ClassVar[str] = ""  # what to do if its prompt cache does not hold
    may_abort: ClassVar[bool] = True  # see `aborts`
    raw_fields: ClassVar[JsonObject] = {}  # that keep it from aborting an answer to a raw prompt
    raw_token_limit: ClassVar[int | None] = 16  # of a raw request that sets none
    has_low_token_limit: ClassVar[bool] = False  # for a chat request that sets none
    echoes_prefill: ClassVar[bool] = False  # in a whole response, but not in a stream
    hides_errors_in_streams: ClassVar[bool] = False  # it breaks them off, where a whole response would give the cause
    omits_stream_usage: ClassVar[bool] = False
    overflows_late: ClassVar[bool] = False  # it may keep a request waiting before it refuses it as too long
    refuses_with_404: ClassVar[bool] = False
    answers_to_any_name: ClassVar[bool] = False
    recheck_after: ClassVar[float] = 60  # seconds for which its identity is trusted
    hidden_marker_advice: ClassVar[str] = "Let wiremend launch the engine."

    def identify(self, model: str) -> Asking[Identity | None]:
        """Return None for another engine. No question may generate text or load a model."""
        return known(None)

    def load(self, identity: Identity, model: str) -> Asking[None]:
        """Have the model loaded, if it tells nothing until then."""
        return known(None)

    def describe_engine(self, identity: Identity, model: str, engine: EngineInfo) -> Asking[EngineInfo]:
        """Return `engine` with what its chat template takes."""
        return known(engine)

    def describe_model(self, identity: Identity, model: str, engine: EngineInfo) -> Asking[ModelInfo | None]:
        return known(None)

    def recall(self, model: str) -> Asking[bool]:
        """Make the engine look for the next prompt among all that it has kept. Tell whether it was asked to."""
        return known(False)

    def reading_ahead(self, chat: JsonObject, engine: EngineInfo) -> Asking[Question | None]:
        """Return the request that has the engine read what comes before the next user message, if that is harmless."""
        return known(None)

    def render(self, chat: JsonObject, engine: EngineInfo) -> Asking[str]:
        """Return the prompt that the engine makes of a chat request, or nothing if it refuses."""
        return known("")

    def count_prompt(self, chat: JsonObject, engine: EngineInfo) -> Asking[int | None]:
        return known(None)

    def count_text(self, model: str, text: str) -> Asking[int | None]:
        return known(None)

    def wire_request(self, chat: JsonObject, own: JsonObject | None) -> JsonObject:
        """Return a chat request in the form of `wire_api`. `own` is the client's request, if it came in that form."""
        return chat

    def with_context(self, request: JsonObject, size: int | None) -> JsonObject:
        """Return a request to one of the engine's own endpoints, made to run whole in a context of this size."""
        return request

    def own_context(self, request: JsonObject) -> int | None:
        """Return the size of context that the client has asked for itself."""
        return None

    def takes_context(self, api: Api) -> bool:
        return False

    def loaded_contexts(self) -> Asking[dict[str, int]]:
        """Return the context size of each loaded model, by its name."""
        return known({})

    def weights_of(self, model: str) -> Asking[str]:
        return known(model)

    def load_context(self, model: str) -> Asking[int | None]:
        """Load the model with the context that the engine chooses, and return its size."""
        return known(None)

    def telling_stop_sequence(self, chat: JsonObject) -> JsonObject:
        return chat

    def continuing(self, chat: JsonObject) -> JsonObject:
        """Return a request whose last message, the assistant's, is to be continued."""
        return chat

    def prefilled(self, chat: JsonObject, prefill: Prefill) -> JsonObject:
        *earlier, last = chat["messages"]
        if last.get("role") != "assistant":
            earlier = chat["messages"]
            last = {"role": "assistant"}
        last = last | {"content": extended(last.get("content"), prefill.content)}
        if prefill.reasoning:
            last["reasoning_content"] = prefill.reasoning
        return self.continuing(chat | {"messages": [*earlier, last]})

    def constraint(self, schema: JsonObject, *, was_ignored: bool) -> Asking[JsonObject]:
        """Return the chat fields that make an answer fit a JSON schema. `was_ignored` speaks of the last ones."""
        form = {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}
        return known({"response_format": form})


class KnownBackend(Backend):
    """An engine that we can tell. Unless it renders prompts, its template is probed by one-token requests."""

    is_known = True
    may_abort = False
    limitations: ClassVar[Limitations] = frozenset([Quirk.NO_FILES])

    def describe_engine(self, identity: Identity, model: str, engine: EngineInfo) -> Asking[EngineInfo]:
        def named(chat: JsonObject) -> JsonObject:
            return chat | {"model": model}

        if not self.can_render:
            found = yield from probing.probe_by_counts(lambda chat: self._prompt_tokens(named(chat)))
            return replace(engine, limitations=engine.limitations | found)
        found = yield from probing.probe_by_prompts(lambda chat: self.render(named(chat), engine))
        continuation = yield from probing.probe_continuation(
            lambda chat: self.render(self.continuing(named(chat)), engine)
        )
        return replace(engine, limitations=engine.limitations | found, continuation=continuation)

    def _prompt_tokens(self, chat: JsonObject) -> Asking[int | None]:
        answer = yield Question(CHAT.path, chat | {"max_tokens": 1, "stream": False}, may_load=True)
        return as_int(as_object(answer.get("usage")).get("prompt_tokens"))
