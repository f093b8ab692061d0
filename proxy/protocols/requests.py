"""Reads what the repairs need from a request. The seven endpoints spell it differently, but never in conflict."""

from collections.abc import Iterator
from typing import Any

from proxy.protocols.base import Protocol
from proxy.repairs.ask import Ask
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text

_LIMIT_KEYS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "n_predict")
_JSON_FORMATS = ("json_object", "json_schema")
_JSON_KEYS = ("json_schema", "guided_json")
_SWITCH_WORDS = {"enabled": True, "adaptive": True, "disabled": False, "none": False}
_MODEL_OUTPUT = ("function_call", "custom_tool_call", "reasoning")


def read_ask(request: JsonObject, body: bytes, protocol: type[Protocol]) -> Ask:
    stream = request.get("stream")
    ask = Ask(as_text(request.get("model")), protocol.streams_by_default if stream is None else bool(stream), body=body)
    ask.choices = as_int(request.get("n")) or 1
    ask.wants_json = _wants_json(request)
    ask.thinking = _thinking(request)
    ask.ignore_eos = request.get("ignore_eos") is True
    for key in _LIMIT_KEYS:
        if key in request and (limit := as_int(request[key]) or 0) > 0:
            ask.token_limit = ask.token_limit or limit
    if protocol.raw:
        # Ollama's /api/generate applies the template and splits off reasoning when it is asked to think.
        ask.raw = not request.get("think")
        if request.get("echo") is True:
            prompt = request.get("prompt")
            ask.echo = tuple(map(as_text, prompt if isinstance(prompt, list) else [prompt]))
        return ask
    ask.read_prompt = _prompt_text
    messages = request.get("messages")
    ask.continues = isinstance(messages, list) and bool(messages) and as_object(messages[-1]).get("role") == "assistant"
    if tools := request.get("tools"):
        ask.tools = dict(_tools(tools))
        allowed = _allowed_names(request.get("tool_choice"))
        ask.callable = (
            ask.tools if allowed is None else {name: ask.tools[name] for name in allowed if name in ask.tools}
        )
    return ask


def _tools(tools: Any) -> Iterator[tuple[str, JsonObject]]:
    for tool in as_objects(tools):
        function = as_object(tool.get("function")) or tool
        name = as_text(function.get("name"))
        if name and (tool.get("type") in (None, "function") or "input_schema" in tool):
            yield name, as_object(function.get("parameters") or function.get("input_schema"))


def _allowed_names(choice: Any) -> list[str] | None:
    if not isinstance(choice, dict):
        return [] if choice == "none" else None
    if choice.get("type") == "allowed_tools":
        return [name for name, _ in _tools((as_object(choice.get("allowed_tools")) or choice).get("tools"))]
    name = as_text((as_object(choice.get("function")) or choice).get("name"))
    return [name] if name else None if choice.get("type") in ("auto", "any", "required") else []


def _wants_json(request: JsonObject) -> bool:
    holder = request.get("text") or request.get("output_config")
    form = request.get("response_format") or request.get("output_format") or as_object(holder).get("format")
    if form:
        return as_object(form).get("type") in _JSON_FORMATS
    return bool(request.get("format")) or any(key in request for key in _JSON_KEYS)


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
    request = as_object(codec.loads_text(body.decode(errors="replace")))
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
