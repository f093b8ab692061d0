"""Reads what the repairs need from a request. The seven endpoints spell it differently, but never in conflict."""

import contextlib
from typing import Any

from proxy.protocols.apis import COMPLETIONS, LLAMACPP, RESPONSES, Api
from proxy.protocols.responses.tools import flat_name, functions_of
from proxy.repairs.request_info import RequestInfo
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text
from proxy.wire.events import Style

LIMIT_KEYS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "n_predict")

_COMMON_KEYS = frozenset(("model", "messages", "stream", "temperature", "top_p", "user", "seed", "stop"))
_JSON_FORMATS = ("json_object", "json_schema")
_SWITCH_WORDS = {"enabled": True, "adaptive": True, "disabled": False, "none": False}
_MODEL_OUTPUT = ("function_call", "custom_tool_call", "reasoning")


def read_request(request: JsonObject, body: bytes, api: Api) -> RequestInfo:
    stream = request.get("stream")
    info = RequestInfo(as_text(request.get("model")), api.style is Style.NDJSON if stream is None else bool(stream))
    info.body, info.has_stop_sequences = body, bool(request.get("stop") or request.get("stop_sequences"))
    if api.name in ("chat", "completions") and info.stream:
        info.wants_usage = bool(as_object(request.get("stream_options")).get("include_usage"))
    if api.is_raw:
        _read_prompts(info, request, api)
    else:
        info.read_prompt = _prompt_text
        _read_last_turn(info, request.get("messages") or request.get("input"))
    if not request.keys() <= _COMMON_KEYS:
        _read_options(info, request, api)
        if not api.is_raw:
            _read_tools(info, request, api)
    return info


def _read_options(info: RequestInfo, request: JsonObject, api: Api) -> None:
    if api.style is Style.SSE:
        with contextlib.suppress(TypeError, ValueError, OverflowError):  # engines take "2" and 2.0
            info.choices = max(1, int(request.get("n_cmpl") or request.get("n") or 1))
    info.json_schema = _json_schema(request)
    info.thinking = _thinking(request)
    info.ignore_eos = request.get("ignore_eos") is True
    info.is_stored = request.get("store") is True or bool(request.get("previous_response_id"))
    included = request.get("include")
    info.wants_logprobs = any(request.get(key) for key in ("logprobs", "top_logprobs", "n_probs")) or (
        isinstance(included, list) and "message.output_text.logprobs" in included
    )
    limits = (*map(request.get, LIMIT_KEYS), as_object(request.get("options")).get("num_predict"))
    info.token_limit = next((limit for limit in limits if (as_int(limit) or 0) > 0), None)


def _read_prompts(info: RequestInfo, request: JsonObject, api: Api) -> None:
    # Ollama's /api/generate applies the template and splits off reasoning when it is asked to think.
    info.raw = not request.get("think")
    prompt = request.get("prompt")
    is_batch = api in (COMPLETIONS, LLAMACPP) and isinstance(prompt, list) and int not in map(type, prompt)
    prompts = (prompt or [""]) if is_batch else [prompt]
    info.prompts = len(prompts)
    if request.get("echo") is True:
        info.echo = tuple(map(as_text, prompts))


def _read_last_turn(info: RequestInfo, turns: Any) -> None:
    last = as_object(turns[-1]) if isinstance(turns, list) and turns else {}
    role, content = last.get("role"), last.get("content")
    info.continues = role == "assistant"
    if role != "user" or type(content) is list:
        kind = as_object(content[-1]).get("type") if isinstance(content, list) and content else last.get("type")
        info.after_tool_result = role == "tool" or as_text(kind).endswith(("tool_result", "call_output"))


def _read_tools(info: RequestInfo, request: JsonObject, api: Api) -> None:
    if api is RESPONSES:
        functions, info.tool_forms = functions_of(request)
    else:
        tools = as_objects(request.get("tools"))
        plain = (tool for tool in tools if tool.get("type") in (None, "function") or "input_schema" in tool)
        functions = [as_object(tool.get("function")) or tool for tool in plain]
    named = [function for function in functions if as_text(function.get("name"))]
    if not named:
        return
    info.tools = info.callable = {it["name"]: as_object(it.get("parameters") or it.get("input_schema")) for it in named}
    info.strict_tools = frozenset(function["name"] for function in named if function.get("strict") is True)
    allowed, info.must_call = _tool_choice(request.get("tool_choice"))
    if allowed is not None:
        info.callable = {name: info.tools[name] for name in allowed if name in info.tools}
        info.restricts_calls = True
        info.must_call &= bool(info.callable)


def _tool_choice(choice: Any) -> tuple[list[str] | None, bool]:
    """Return the names that it allows, if not all, and whether it demands a call."""
    kind = choice.get("type") if isinstance(choice, dict) else choice
    if kind == "allowed_tools":
        listing = as_object(choice.get("allowed_tools")) or choice
        names = [flat_name(as_object(tool.get("function")) or tool) for tool in as_objects(listing.get("tools"))]
        return names, listing.get("mode") == "required"
    if isinstance(choice, dict) and (name := flat_name(as_object(choice.get("function")) or choice)):
        return [name], True
    return [] if kind == "none" else None, kind in ("any", "required")


def _json_schema(request: JsonObject) -> JsonObject | None:
    holder = request.get("text") or request.get("output_config")
    form = as_object(request.get("response_format") or request.get("output_format") or as_object(holder).get("format"))
    if form:
        schema = (as_object(form.get("json_schema")) or form).get("schema")
        return as_object(schema) if form.get("type") in _JSON_FORMATS else None
    given = request.get("format") or request.get("json_schema") or request.get("guided_json")
    return as_object(given) if given else None


def _thinking(request: JsonObject) -> bool | None:
    if request.get("include_reasoning") is False:
        return False  # the engine takes the reasoning out
    options = request.get("chat_template_kwargs")
    for source in (options, request) if isinstance(options, dict) else (request,):
        for key in ("enable_thinking", "thinking", "think", "thinking_mode", "reasoning", "reasoning_effort"):
            switch = source.get(key)
            if isinstance(switch, dict):
                switch = switch.get("type") or switch.get("effort") or switch.get("enabled")
            if isinstance(switch, bool):
                return switch
            if isinstance(switch, str):
                return _SWITCH_WORDS.get(switch, True)
    return None


def _prompt_text(body: bytes) -> str:
    request = as_object(codec.loads_request(body))
    pending = [request.get(key) for key in ("messages", "input", "system", "instructions")]
    texts = []
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            texts += [] if item.startswith("data:") else [item]
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, dict) and item.get("role") != "assistant" and item.get("type") not in _MODEL_OUTPUT:
            pending += item.values()
    return "\n".join(texts)
