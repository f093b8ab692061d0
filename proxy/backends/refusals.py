"""Guesses from an engine's refusal which of its limitations a request has run into.

Known wordings are only a shortcut. `LOSSLESS_STEPS` are tried whatever the words.
"""

import re
from collections.abc import Callable, Iterator
from hashlib import blake2b

from proxy.backends.registry import BACKENDS
from proxy.backends.wordings import LONGEST_READ
from proxy.repairs.request.limitations import (
    Limitation,
    Limitations,
    Quirk,
    RefusedField,
    RefusedKeyword,
    RefusedValue,
)
from proxy.repairs.request.mend import SYSTEM_QUIRKS
from proxy.repairs.request.tool_schemas import BOUNDS
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object

# The least change comes first, and each step keeps those before it.
LOSSLESS_STEPS: tuple[Limitations, ...] = (
    frozenset([Quirk.NO_EMPTY_FIELDS, Quirk.PARSES_ARGUMENTS, Quirk.NO_NULL_CONTENT, Quirk.NO_TEXT_PARTS]),
    frozenset([Quirk.NO_SCHEMA_BOUNDS, Quirk.ANCHORED_PATTERNS]),
    frozenset([*SYSTEM_QUIRKS, Quirk.NO_FILES]),
    frozenset([Quirk.ALTERNATES, Quirk.NEEDS_USER, Quirk.NINE_CHARACTER_IDS]),
    frozenset([Quirk.NO_USER_AFTER_RESULT, Quirk.NO_TEXT_BESIDE_CALLS, Quirk.ONE_CALL_A_TURN]),
    frozenset([Quirk.NO_SYSTEM, Quirk.NO_TOOL_HISTORY]),
)

_WORDINGS = {row: quirks for backend in BACKENDS.values() for row, quirks in backend.wordings.refusals.items()}
_TOOL_QUIRKS = (Quirk.NO_TOOLS, Quirk.NO_TOOL_PARSER, Quirk.ANCHORED_PATTERNS, Quirk.NO_SCHEMA_BOUNDS)
_KEYWORDS = (*BOUNDS, "additionalProperties", "$schema", "default", "examples")
_ABOUT_A_SCHEMA = re.compile(r"schema|grammar|parameters|regex", re.I)
_ABOUT_EFFORT = re.compile(r"effort|think(ing)? (value|level)", re.I)
_BEFORE_A_FIELD = (
    r"(?:unsupported|unknown|unrecogni[sz]ed|unexpected|extra|invalid additional)[ _](?:\w+ )?"
    r"(?:param|field|argument|key|name|input|propert|option|value|forbidden).{0,120}?"
    r"|(?:not|n't) support.{0,40}?"
)
_AFTER_A_FIELD = r".{0,60}?(?:unsupported|unimplemented|not (?:yet )?(?:supported|permitted|allowed|implemented))"
# Without one of these the client would get another answer than it asked for, or from elsewhere, and we could not tell.
_CONSTRAINTS = re.compile(
    r"model|messages|tools|functions|function_call|stream|n|stop|max_\w*tokens|\w*logprobs|logit_bias|response_format"
    r"|grammar|json_schema|guided_\w+|structured_outputs|regex|ebnf|modalities|audio|continue_final_message|provider"
)
_DEFAULTS = {"tool_choice": "auto", "parallel_tool_calls": True}  # any other value is a constraint
_ONLY_HINTS = ("stream_options", "chat_template_kwargs", "metadata")  # objects in which no key constrains
_SYNONYMS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
_USUAL_EFFORTS = {"minimal": "low", "xhigh": "high", "max": "high"}
_QUOTE_LENGTH = 5  # words


def limitations_in(refusal: str, sent: JsonObject, tried: Limitations) -> Iterator[Limitation]:
    """Yield what may help the chat request that was `sent`, the least change first."""
    refusal = refusal[:LONGEST_READ]
    words = set(re.findall(r"[\w$]+", refusal))
    for wording, quirks in _WORDINGS.items():
        if re.search(wording, refusal, re.I | re.S):
            yield from quirks
    effort = sent.get("reasoning_effort")
    if isinstance(effort, str) and _ABOUT_EFFORT.search(refusal):
        yield RefusedValue("reasoning_effort", effort, _nearest_effort(effort, words, tried))
    for key in sent:
        if key in words and _may_leave_out(key, sent[key], words) and _refuses_field(refusal, key):
            yield RefusedField(key, _SYNONYMS.get(key))
    if _ABOUT_A_SCHEMA.search(refusal):
        yield from (RefusedKeyword(keyword) for keyword in _KEYWORDS if keyword in words or keyword.title() in words)


def without_quotes(refusal: str, is_in_conversation: Callable[[str], bool]) -> str:
    """Take out what the error only repeats of the conversation, since anyone may have written that."""
    words = refusal[:LONGEST_READ].split(" ")
    quoted: set[int] = set()
    for first in range(len(words) - _QUOTE_LENGTH + 1):
        places = range(first, first + _QUOTE_LENGTH)
        if is_in_conversation(" ".join(words[first : places.stop]).strip("\"'`.,:{}[]()")):
            quoted.update(places)
    return " ".join(word for place, word in enumerate(words) if place not in quoted)


def refused_value(limitation: Limitation, chat: JsonObject) -> str | None:
    """Return a digest of the part of a request that `limitation` is about, if that part stands by itself."""
    if isinstance(limitation, RefusedField | RefusedValue):
        value = chat.get(limitation.key)
    elif isinstance(limitation, RefusedKeyword) or limitation in _TOOL_QUIRKS:
        value = [chat.get("tools"), chat.get("tool_choice"), chat.get("response_format")]
    else:
        return None
    return blake2b(codec.dumps(value), digest_size=16).hexdigest()


def _refuses_field(refusal: str, key: str) -> bool:
    name = rf"\b{re.escape(key)}\b"
    return re.search(rf"(?:{_BEFORE_A_FIELD}){name}|{name}{_AFTER_A_FIELD}", refusal, re.I | re.S) is not None


def _may_leave_out(key: str, value: object, named: set[str]) -> bool:
    if key in _SYNONYMS or key in _ONLY_HINTS:
        return True
    if key in _DEFAULTS:
        return value == _DEFAULTS[key]
    if not named.isdisjoint(as_object(value)):
        return False  # the engine knows the field, and minds one part of it
    return not _CONSTRAINTS.fullmatch(key)


def _nearest_effort(effort: str, named: set[str], tried: Limitations) -> str | None:
    if effort not in _EFFORTS:
        return None
    refused = {effort} | {it.value for it in tried if isinstance(it, RefusedValue)}
    offered = [it for it in _EFFORTS if it in named] + [it for it in [_USUAL_EFFORTS.get(effort)] if it]
    left = [it for it in offered if it not in refused]
    if named & set(left):
        left = [it for it in left if it in named]
    return min(left, key=lambda other: abs(_EFFORTS.index(other) - _EFFORTS.index(effort)), default=None)
