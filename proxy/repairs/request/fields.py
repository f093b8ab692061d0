"""Leaves out, renames or adjusts the fields and values that the engine refuses or would ignore."""

from proxy.repairs.request.limitations import Limitations, Quirk, RefusedField, RefusedValue
from proxy.repairs.request.tool_schemas import with_anchored_patterns
from proxy.wire.codec import JsonObject, as_object

_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
_THINKING_SWITCHES = ("enable_thinking", "thinking")


def mend_fields(request: JsonObject, limitations: Limitations) -> JsonObject:
    request = dict(request)
    if Quirk.NO_EMPTY_FIELDS in limitations:
        request = _without_empty_fields(request)
    if Quirk.ONLY_MAX_TOKENS in limitations and "max_completion_tokens" in request:
        request["max_tokens"] = request.pop("max_completion_tokens")
    if Quirk.NO_TOOL_PARSER in limitations and request.get("tools"):
        request["tool_choice"] = "none"
    if Quirk.NO_THINKING in limitations:
        _leave_out_thinking(request)
    if "reasoning_effort" in request:
        _mend_effort(request, limitations)
    if form := as_object(request.get("response_format")):
        request["response_format"] = _mended_format(form, limitations)
    for refused in sorted(it for it in limitations if isinstance(it, RefusedField) and it.key in request):
        value = request.pop(refused.key)
        if refused.nearest_key:
            request.setdefault(refused.nearest_key, value)
    return request


def _without_empty_fields(request: JsonObject) -> JsonObject:
    kept = {key: value for key, value in request.items() if key == "messages" or value not in (None, [], {})}
    if "tools" not in kept:
        kept = {key: value for key, value in kept.items() if key not in _ONLY_WITH_TOOLS}
    kept["messages"] = [
        {key: value for key, value in message.items() if key == "content" or value not in (None, [], {})}
        for message in request["messages"]
    ]
    return kept


def _leave_out_thinking(request: JsonObject) -> None:
    request.pop("reasoning_effort", None)
    if options := as_object(request.get("chat_template_kwargs")):
        request["chat_template_kwargs"] = {key: it for key, it in options.items() if key not in _THINKING_SWITCHES}


def _mend_effort(request: JsonObject, limitations: Limitations) -> None:
    effort = request["reasoning_effort"]
    nearest = {it.value: it.nearest for it in limitations if isinstance(it, RefusedValue)}
    while isinstance(effort, str) and effort in nearest:
        effort = request["reasoning_effort"] = nearest.pop(effort)
        if effort is None:
            del request["reasoning_effort"]
    if effort and Quirk.EFFORT_IN_TEMPLATE_OPTIONS in limitations:
        request["chat_template_kwargs"] = {"reasoning_effort": effort} | as_object(request.get("chat_template_kwargs"))


def _mended_format(form: JsonObject, limitations: Limitations) -> JsonObject:
    if Quirk.ANCHORED_PATTERNS in limitations:
        form = with_anchored_patterns(form)
    if Quirk.JSON_NEEDS_SCHEMA in limitations and form == {"type": "json_object"}:
        return form | {"schema": {"type": "object"}}
    if Quirk.SCHEMA_IN_JSON_OBJECT in limitations and form.get("type") == "json_schema":
        return {"type": "json_object", "schema": as_object(form.get("json_schema")).get("schema")}
    return form
