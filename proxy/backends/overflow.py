"""A prompt that does not fit the context: how engines say so, and the words that agents recover from."""

import re
from typing import NamedTuple

from proxy.backends.registry import BACKENDS, any_wording
from proxy.backends.wordings import LONGEST_READ
from proxy.wire.failure import Failure

CODE = "context_length_exceeded"

_CODES = frozenset(code for backend in BACKENDS.values() for code in backend.wordings.overflow_codes)
_SAYS_SO = any_wording(lambda wordings: wordings.overflow).search
_CONTEXT = any_wording(lambda wordings: wordings.context_size).search
_PROMPT = any_wording(lambda wordings: wordings.prompt_size).search
_BLAMES_THE_LIMIT = re.compile(r"max_\w*tokens\W.{0,60}(too large|greater than|less than|at most)", re.I | re.S).search
_MOST_OUTPUT = re.compile(r"(?:at most|less than or equal to|must be <=?) `?(\d{1,9})").search
_ASKED_OUTPUT = re.compile(r"[1-9]\d* (?:output tokens|in the completion|(?:tokens )?for the completion)").search


class Overflow(NamedTuple):
    context: int | None
    prompt: int | None


def overflow_in(failure: Failure) -> Overflow | None:
    message = failure.message[:LONGEST_READ]
    if failure.status == 429:
        return None
    if failure.code not in _CODES and not _SAYS_SO(message):
        return None
    return Overflow(_number(_CONTEXT(message)), _number(_PROMPT(message)))


def lower_limit(failure: Failure, limit: int) -> int | None:
    """Return a token limit that the engine may take, if the limit has a part in its refusal.

    0 stands for none at all, under which the engine stops when the context is full, and so before `limit`.
    """
    message = failure.message[:LONGEST_READ]
    counts_output = _SAYS_SO(message) and _ASKED_OUTPUT(message)
    if not (counts_output or _BLAMES_THE_LIMIT(message)):
        return None
    room = _number(_MOST_OUTPUT(message))
    context = _number(_CONTEXT(message))
    prompt = _number(_PROMPT(message))
    if not room and context and prompt:
        room = context - prompt
    if room is None:
        return 0
    return room if 0 < room < limit else None


def overflow_failure(overflow: Overflow, engines_words: str = "") -> Failure:
    """Claude Code compacts on the first phrase, Codex on the code, and opencode and Qwen Code on the second phrase."""
    context, prompt = overflow
    message = "prompt is too long"
    if context and prompt and prompt > context:
        message += f": {prompt} tokens > {context} maximum"
    if context:
        message += f". This model's maximum context length is {context} tokens."
    else:
        message += ". It exceeds the context window."
    if engines_words:
        message += f" The engine said: {engines_words}"
    failure = Failure(400, CODE, message, culprit="client", place="messages")
    failure.quotes_engine = bool(engines_words)
    return failure


def _number(found: re.Match[str] | None) -> int | None:
    return int(next(filter(None, found.groups()))) if found else None
