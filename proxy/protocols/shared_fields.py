"""Reads the parts of a request that several protocols spell alike, and the fields that engines add to all of them."""

import contextlib
from collections.abc import Iterable
from typing import Any

from proxy.protocols.request_form import token_limit_in
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_object, as_text

_SWITCH_WORDS = {"enabled": True, "adaptive": True, "disabled": False, "none": False}
_SWITCH_KEYS = ("enable_thinking", "thinking", "think", "thinking_mode", "reasoning", "reasoning_effort")
_GRAMMAR_KEYS = ("grammar", "structured_outputs", "regex", "ebnf", "guided_regex", "guided_choice", "guided_grammar")
_LOGPROB_KEYS = ("logprobs", "top_logprobs", "n_probs")


def read_engine_fields(info: RequestInfo, request: JsonObject) -> None:
    """These reach the engine from any protocol, since translation carries the fields that it doesn't know."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):  # engines take "2" and 2.0
        info.choices = max(1, int(request.get("n_cmpl") or request.get("n") or 1))
    info.token_limit = token_limit_in(request)
    info.thinking = _thinking(request)
    info.ignore_eos = request.get("ignore_eos") is True
    info.has_grammar = any(map(request.get, _GRAMMAR_KEYS))
    info.wants_logprobs = any(map(request.get, _LOGPROB_KEYS))
    if form := request.get("response_format"):
        read_json_format(info, form)
    elif schema := request.get("json_schema") or request.get("guided_json"):
        info.json_schema = as_object(schema)


def read_json_format(info: RequestInfo, given: Any) -> None:
    form = as_object(given)
    if form.get("type") in ("json_object", "json_schema"):
        holder = as_object(form.get("json_schema")) or form
        info.json_schema = as_object(holder.get("schema"))


def read_functions(info: RequestInfo, functions: Iterable[JsonObject]) -> None:
    named = [function for function in functions if as_text(function.get("name"))]
    info.tools = {function["name"]: as_object(function.get("parameters")) for function in named}
    info.callable = info.tools
    info.strict_tools = frozenset(function["name"] for function in named if function.get("strict") is True)


def read_tool_choice(info: RequestInfo, allowed: Iterable[str] | None, *, must_call: bool) -> None:
    """With `allowed` None, all tools are."""
    if allowed is not None and info.tools:
        info.callable = {name: info.tools[name] for name in allowed if name in info.tools}
        info.restricts_calls = True
    info.must_call = must_call and bool(info.callable)


def read_summary_request(info: RequestInfo) -> None:
    info.asks_for_summary = True
    info.continues = False
    info.json_schema = None
    read_tool_choice(info, [], must_call=False)


def last_of(turns: Any) -> JsonObject:
    return as_object(turns[-1]) if isinstance(turns, list) and turns else {}


def _thinking(request: JsonObject) -> bool | None:
    if request.get("include_reasoning") is False:
        return False  # the engine takes the reasoning out
    for source in (as_object(request.get("chat_template_kwargs")), request):
        for key in filter(source.__contains__, _SWITCH_KEYS):
            switch = source[key]
            if isinstance(switch, dict):
                switch = switch.get("type") or switch.get("effort") or switch.get("enabled")
            if isinstance(switch, bool):
                return switch
            if isinstance(switch, str):
                return _SWITCH_WORDS.get(switch, True)
    return None
