"""Has the engine render and count a prompt, where it can, and estimates where it can't."""

import re

from proxy.exchange.engine_info import Asking, EngineInfo, Question
from proxy.wire.codec import JsonObject, as_int, as_text

_BYTES_PER_TOKEN = 4
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{2048,}+")
_PICTURE = b" " * (1000 * _BYTES_PER_TOKEN)
_PROMPT_FIELDS = (
    *("model", "messages", "tools", "tool_choice", "chat_template_kwargs", "reasoning_effort"),
    *("continue_final_message", "add_generation_prompt"),
)


def render(engine: EngineInfo, chat: JsonObject) -> Asking[str]:
    """Return the prompt that the engine makes of a chat request, or nothing if it refuses."""
    fields = _prompt_fields(chat)
    if engine.kind == "llama-server":
        return as_text((yield Question("/apply-template", fields)).get("prompt"))
    tokens = (yield Question("/tokenize", fields | {"add_special_tokens": False})).get("tokens")
    if not tokens:
        return ""
    answer = yield Question("/detokenize", {"model": chat.get("model"), "tokens": tokens, "skip_special_tokens": False})
    return as_text(answer.get("prompt") or answer.get("text"))


def count_prompt(engine: EngineInfo, chat: JsonObject) -> Asking[int | None]:
    if not (engine.can_count and chat):
        return None
    if engine.kind != "llama-server":
        return _count((yield Question("/tokenize", _prompt_fields(chat))))
    if not (prompt := (yield from render(engine, chat))):
        return None
    return _count((yield Question("/tokenize", {"model": chat.get("model"), "content": prompt, "add_special": True})))


def count_text(engine: EngineInfo, model: str, text: str) -> Asking[int | None]:
    if not (engine.can_count and text):
        return None
    fields = {"content": text} if engine.kind == "llama-server" else {"prompt": text, "add_special_tokens": False}
    return _count((yield Question("/tokenize", {"model": model, **fields})))


def estimate(data: bytes) -> int:
    return -(
        -len(_BASE64.sub(_PICTURE, data) if b"base64" in data or b'"images"' in data else data) // _BYTES_PER_TOKEN
    )


def _prompt_fields(chat: JsonObject) -> JsonObject:
    return {key: chat[key] for key in _PROMPT_FIELDS if key in chat}


def _count(answer: JsonObject) -> int | None:
    tokens = answer.get("tokens")
    return len(tokens) if isinstance(tokens, list) else as_int(answer.get("count"))
