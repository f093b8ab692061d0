"""A prompt that does not fit the context: how engines say so, and the words that agents recover from."""

import re
from typing import NamedTuple

from proxy.wire.failure import Failure

CODE = "context_length_exceeded"

_SAYS_SO = re.compile(
    r"exceeds? the (available |model's )?(maximum )?context|maximum context length"
    r"|context.(length|size|window).exceeded|exceeds? context window|prompt is too long"
    r"|(longer|larger) than the (model's |max(imum)? )*(context|model) (length|size)"
    r"|input length exceeds|(exceeds|longer than) the maximum allowed length",
    re.I,
).search
_BLAMES_THE_LIMIT = re.compile(r"max_\w*tokens\W.{0,60}(too large|greater than|less than|at most)", re.I | re.S).search
_CONTEXT = re.compile(
    r"(?:context (?:length|size|window)|max_model_len|model length|allowed length)\D{0,24}(\d{2,9})|> (\d{2,9}) maximum"
).search
_PROMPT = re.compile(
    r"(?<!at least )\b(\d{1,9}) (?:input tokens|in the messages|in your prompt|tokens from the input)"
    r"|(?:request|input|prompt|length) \((?:length )?(\d{1,9})|resulted in (\d{1,9})|too long: (\d{1,9})"
).search
_MOST_OUTPUT = re.compile(r"(?:at most|less than or equal to|must be <=?) `?(\d{1,9})").search
_ASKED_OUTPUT = re.compile(
    r"[1-9]\d* (?:output tokens|in the completion|tokens for the completion|for the completion)"
).search


class Overflow(NamedTuple):
    context: int | None
    prompt: int | None


def overflow_in(failure: Failure) -> Overflow | None:
    message = failure.message[:2000]
    if failure.status == 429 or not (failure.code in (CODE, "exceed_context_size_error") or _SAYS_SO(message)):
        return None
    return Overflow(_number(_CONTEXT(message)), _number(_PROMPT(message)))


def lower_limit(failure: Failure, limit: int) -> int | None:
    """Return a token limit that the engine may take, if the limit has a part in its refusal.

    0 stands for none at all, under which the engine stops when the context is full, and so before `limit`.
    """
    message = failure.message[:2000]
    if not (_BLAMES_THE_LIMIT(message) or (_SAYS_SO(message) and _ASKED_OUTPUT(message))):
        return None
    context, prompt = _number(_CONTEXT(message)), _number(_PROMPT(message))
    room = _number(_MOST_OUTPUT(message)) or (context - prompt if context and prompt else None)
    return 0 if room is None else room if 0 < room < limit else None


def overflow_failure(overflow: Overflow, engines_words: str = "") -> Failure:
    """Claude Code compacts on the first phrase, Codex on the code, and opencode and Qwen Code on the second phrase."""
    context, prompt = overflow
    message = "prompt is too long" + (
        f": {prompt} tokens > {context} maximum." if context and prompt and prompt > context else "."
    )
    message += (
        f" This model's maximum context length is {context} tokens." if context else " It exceeds the context window."
    )
    message += f" The engine said: {engines_words}" if engines_words else ""
    failure = Failure(400, CODE, message, culprit="client", place="messages")
    failure.quotes_engine = bool(engines_words)
    return failure


def _number(found: re.Match[str] | None) -> int | None:
    return int(next(filter(None, found.groups()))) if found else None
