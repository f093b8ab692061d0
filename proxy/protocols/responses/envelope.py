"""The fields of a response object that repeat its request. Strict clients require each of them."""

from proxy.protocols.responses.state import conversation_in
from proxy.wire.codec import JsonObject, as_object, as_objects
from proxy.wire.failure import Failure

NOT_ANSWERED = ("queued", "in_progress", "cancelled", "failed")  # statuses that are no finish reason

_DEFAULTS: JsonObject = {
    "instructions": None,
    "previous_response_id": None,
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "truncation": "disabled",
    "temperature": 1.0,
    "top_p": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "top_logprobs": 0,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "metadata": {},
    "safety_identifier": None,
    "prompt_cache_key": None,
}
_NOT_BEGUN: JsonObject = {"completed_at": None, "error": None, "background": False, "service_tier": "default"}
_FUNCTION_DEFAULTS: JsonObject = {"type": "function", "description": None, "parameters": None, "strict": None}


def error_code(failure: Failure) -> str:
    """SDKs know only a few. Codex compacts its history on the one for a full context, so that one stays."""
    if failure.code == "context_length_exceeded":
        return failure.code
    if failure.status == 429:
        return "rate_limit_exceeded"
    return "invalid_prompt" if failure.status < 500 else "server_error"


def settings_of(request: JsonObject) -> JsonObject:
    settings = {key: default if request.get(key) is None else request[key] for key, default in _DEFAULTS.items()}
    settings["tools"] = [
        _FUNCTION_DEFAULTS | tool if tool.get("type") in (None, "function") else tool
        for tool in as_objects(request.get("tools"))
    ]
    text = as_object(request.get("text"))
    form = as_object(text.get("format")) or {"type": "text"}
    if form.get("type") == "json_schema":
        form = {"description": None, "strict": False} | form
    settings["text"] = text | {"format": form}
    settings["reasoning"] = {"effort": None, "summary": None} | as_object(request.get("reasoning"))
    if conversation := conversation_in(request):
        settings["conversation"] = {"id": conversation}
    return settings | _NOT_BEGUN
