"""The APIs that wiremend speaks, and which one a path belongs to."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote

from proxy.protocols import errors
from proxy.protocols.chat.decoder import ChatDecoder
from proxy.protocols.chat.encoder import ChatEncoder
from proxy.protocols.chat.form import ChatForm
from proxy.protocols.completions.decoder import CompletionsDecoder
from proxy.protocols.completions.encoder import CompletionsEncoder
from proxy.protocols.completions.form import CompletionsForm, RawForm
from proxy.protocols.decoder import Decoder
from proxy.protocols.encoder import Encoder
from proxy.protocols.gemini import urls as gemini_urls
from proxy.protocols.gemini.decoder import GeminiDecoder
from proxy.protocols.gemini.encoder import GeminiEncoder
from proxy.protocols.gemini.form import GeminiForm
from proxy.protocols.llamacpp.decoder import LlamaCppDecoder
from proxy.protocols.llamacpp.encoder import LlamaCppEncoder
from proxy.protocols.messages.decoder import MessagesDecoder
from proxy.protocols.messages.encoder import MessagesEncoder
from proxy.protocols.messages.form import MessagesForm
from proxy.protocols.ollama.decoder import OllamaDecoder
from proxy.protocols.ollama.encoder import OllamaEncoder
from proxy.protocols.ollama.form import OllamaChatForm, OllamaGenerateForm
from proxy.protocols.request_form import RequestForm
from proxy.protocols.responses.compaction import CompactDecoder, CompactEncoder, CompactForm
from proxy.protocols.responses.decoder import ResponsesDecoder
from proxy.protocols.responses.encoder import ResponsesEncoder
from proxy.protocols.responses.form import ResponsesForm
from proxy.repairs.context import Context
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.events import Style
from proxy.wire.failure import Failure


@dataclass(frozen=True, eq=False)
class Api:
    """One generation endpoint of one protocol."""

    name: str
    path: str
    form: RequestForm
    decoder: Callable[..., Decoder]
    encoder: Callable[[Context], Encoder]
    is_raw: bool = False  # the client writes the template and reads the markup itself
    style: Style = Style.SSE
    has_terminator: bool = True
    ends_in_done: bool = False  # its terminator is `[DONE]`
    error_body: Callable[[Failure], JsonObject] = errors.openai_error
    is_valid_error: Callable[[Any], bool] = errors.is_openai_error
    error_event_name: str | None = None
    errors_have_codes: bool = True
    has_state: bool = False  # its requests may refer to what we have stored
    is_at: Callable[[str], bool] | None = None  # if its path varies


def _ollama(name: str, path: str, *, chats: bool) -> Api:
    return Api(
        name,
        path,
        OllamaChatForm() if chats else OllamaGenerateForm(),
        partial(OllamaDecoder, chats=chats),
        partial(OllamaEncoder, chats=chats),
        is_raw=not chats,
        style=Style.NDJSON,
        has_terminator=False,
        error_body=errors.ollama_error,
        is_valid_error=errors.is_ollama_error,
    )


CHAT_FORM = ChatForm()  # into which every conversation can be put

CHAT = Api("chat", "/v1/chat/completions", CHAT_FORM, ChatDecoder, ChatEncoder, ends_in_done=True)
COMPLETIONS = Api(
    "completions",
    "/v1/completions",
    CompletionsForm(),
    CompletionsDecoder,
    CompletionsEncoder,
    is_raw=True,
    ends_in_done=True,
)
MESSAGES = Api(
    "messages",
    "/v1/messages",
    MessagesForm(),
    MessagesDecoder,
    MessagesEncoder,
    error_body=errors.anthropic_error,
    is_valid_error=errors.is_anthropic_error,
    error_event_name="error",
    errors_have_codes=False,
)
RESPONSES = Api("responses", "/v1/responses", ResponsesForm(), ResponsesDecoder, ResponsesEncoder, has_state=True)
COMPACT = Api("compact", "/v1/responses/compact", CompactForm(), CompactDecoder, CompactEncoder, has_state=True)
GEMINI = Api(
    "gemini",
    "/v1beta/models/{model}:generateContent",
    GeminiForm(),
    GeminiDecoder,
    GeminiEncoder,
    has_terminator=False,
    error_body=errors.google_error,
    is_valid_error=errors.is_google_error,
    errors_have_codes=False,
    is_at=gemini_urls.generates_at,
)
LLAMACPP = Api(
    "llamacpp", "/completion", RawForm(), LlamaCppDecoder, LlamaCppEncoder, is_raw=True, has_terminator=False
)
OLLAMA_CHAT = _ollama("ollama_chat", "/api/chat", chats=True)
OLLAMA_GENERATE = _ollama("ollama_generate", "/api/generate", chats=False)

APIS = {
    api.name: api
    for api in (CHAT, COMPLETIONS, MESSAGES, RESPONSES, COMPACT, GEMINI, LLAMACPP, OLLAMA_CHAT, OLLAMA_GENERATE)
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
def api_at(path: str) -> Api | None:
    """`path` is normal. Any prefix is allowed, and `/v1` may be missing."""
    if _NOT_GENERATION.search(path):
        return None
    for api in APIS.values():
        is_there = api.is_at(path) if api.is_at else path.endswith(api.path.removeprefix("/v1"))
        if is_there:
            return api
    return None


def api_for_errors(path: str) -> Api:
    """Return the API whose errors the client of any path is most likely to read."""
    if api := api_at(path):
        return api
    if gemini_urls.is_own_path(path):
        return GEMINI
    if "/messages/" in path:
        return MESSAGES
    return OLLAMA_CHAT if path.startswith("/api/") else CHAT


def api_that_answers(asked: Api, first_event: Any) -> Api:
    """Without `/v1`, llama.cpp's server answers the completions path in its own protocol."""
    if asked is not COMPLETIONS:
        return asked
    first = as_object(first_event[0] if type(first_event) is list and first_event else first_event)
    return LLAMACPP if "content" in first and "choices" not in first else asked
