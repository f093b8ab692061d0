"""Reads what an engine's refusal of a request has to teach."""

import re
from collections.abc import Iterator

from proxy.repairs.request.quirks import Lesson, Quirk, RefusedField, RefusedKeyword, RefusedValue
from proxy.wire.codec import JsonObject

_LONGEST_READ = 2000  # characters; some engines go on to quote the whole request

# The words of chat templates, of llama-server, vLLM, SGLang and Ollama, and of mistral-common.
# Each row's quirks are tried one after the other, for as long as the refusal stays.
_WORDINGS: dict[str, tuple[Quirk, ...]] = {
    r"developer|unexpected message role|unknown role|invalid (message )?role": (
        Quirk.NO_DEVELOPER_ROLE,
        Quirk.NO_LATE_SYSTEM,
    ),
    r"system (message|prompt|role)s?.{0,60}(beginning|first|start|only)"
    r"|(one|single|multiple) system|role 'system' after": (
        *(Quirk.NO_LATE_SYSTEM, Quirk.ONE_SYSTEM_MESSAGE, Quirk.NO_DEVELOPER_ROLE),
    ),
    r"system (message|prompt|role)s?.{0,20}not (supported|allowed)|not support.{0,20}system": (Quirk.NO_SYSTEM,),
    r"roles? must alternate|alternat\w+ (between )?(user|roles)|consecutive (user|assistant)"
    r"|only (supports )?user.{0,5}(and )?assistant": (
        *(Quirk.NO_LATE_SYSTEM, Quirk.ONE_SYSTEM_MESSAGE, Quirk.ALTERNATES, Quirk.NO_DEVELOPER_ROLE),
        *(Quirk.NO_USER_AFTER_RESULT, Quirk.NO_TOOL_HISTORY),
    ),
    r"role 'user' after role 'tool'": (Quirk.NO_USER_AFTER_RESULT,),
    r"no user (query|message)|(at least one|must (start|begin) with a|no first) user": (
        Quirk.NEEDS_USER,
        Quirk.ALTERNATES,
    ),
    r"call.ids?.{0,80}(length (of )?9|9 (alpha|char))": (Quirk.NINE_CHARACTER_IDS,),
    r"(single|one) tool.calls? at|only supports? (a )?(single|one) tool": (Quirk.ONE_CALL_A_TURN,),
    r"either content or tool_calls|both content and tool": (Quirk.NO_TEXT_BESIDE_CALLS,),
    r"parse tool call arguments|(invalid|valid json).{0,30}arguments|arguments.{0,40}(valid json|json.object|mapping)"
    r"|unterminated string|expecting (value|property name|'.' delimiter)|item pairs from a mapping": (
        Quirk.PARSES_ARGUMENTS,
    ),
    r"not support (tools|tool.call|function.call)"
    r"|tools.{0,30}(not supported|requires --jinja)|unsupported param\w*: tools": (Quirk.NO_TOOLS,),
    r"requires --(enable-auto-tool-choice|tool-call-parser)": (Quirk.NO_TOOL_PARSER,),
    r"pattern must start with": (Quirk.ANCHORED_PATTERNS,),
    r"nonetype|content.{0,60}(valid string|must be a string|not be null|is required)|concatenate str \(not .list": (
        *(Quirk.NO_NULL_CONTENT, Quirk.NO_TEXT_PARTS),
    ),
    r"response_format.{0,120}'text' or 'json_object'": (Quirk.SCHEMA_IN_JSON_OBJECT,),
}
_REFUSES = re.compile(
    r"unsupported|not supported|not support|unknown|unrecogni[sz]ed|unexpected|not permitted|not allowed"
    r"|extra.(field|input|forbidden)|unimplemented|not implemented"
).search
_ABOUT_A_SCHEMA = re.compile(r"schema|grammar|parameters|regex").search
_KEYWORDS = (
    *("pattern", "format", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "multipleOf", "contains"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minProperties", "maxProperties", "propertyNames"),
    *("patternProperties", "additionalProperties", "$schema", "default", "examples"),
)
# Without one of these the client would get another answer than it asked for, and we could not tell.
_CONSTRAINTS = re.compile(
    r"model|messages|tools|functions|function_call|stream|n|stop|max_\w*tokens|\w*logprobs|logit_bias|response_format"
    r"|grammar|json_schema|guided_\w+|structured_outputs|regex|ebnf|modalities|audio|continue_final_message"
).fullmatch
_SYNONYMS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def lessons_in(refusal: str, request: JsonObject) -> Iterator[Lesson]:
    """Yield what may help, the least change first. One that does not change the request is not worth a try."""
    refusal = refusal[:_LONGEST_READ]
    lowered, words = refusal.lower(), set(re.findall(r"[\w$]+", refusal))
    for wording, quirks in _WORDINGS.items():
        if re.search(wording, lowered, re.S):
            yield from quirks
    effort = request.get("reasoning_effort")
    if effort in _EFFORTS and re.search(r"reasoning.effort|think value|support thinking", lowered):
        taken = [other for other in _EFFORTS if other in words and other != effort]
        nearest = min(taken, key=lambda other: abs(_EFFORTS.index(other) - _EFFORTS.index(effort)), default=None)
        yield RefusedValue("reasoning_effort", effort, nearest)
    if _REFUSES(lowered):
        for key in (key for key in request if key in words):
            if key in _SYNONYMS or not (_CONSTRAINTS(key) or (key == "parallel_tool_calls" and not request[key])):
                yield RefusedField(key, _SYNONYMS.get(key))
    if _ABOUT_A_SCHEMA(lowered):
        yield from (RefusedKeyword(keyword) for keyword in _KEYWORDS if keyword in words or keyword.title() in words)
