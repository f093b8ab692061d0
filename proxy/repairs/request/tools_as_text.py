"""Writes tools, calls and results as text, in the Hermes form, which any model's answer is read for."""

import re
from itertools import groupby
from typing import Any

from proxy.repairs.request.content import as_string, joined, merged
from proxy.repairs.request.history import arguments_of
from proxy.repairs.request.limitations import Limitations, Quirk
from proxy.repairs.request.roles import Messages
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_OWN_TAG = re.compile(r"<(?=\s*/?\s*tool_response)", re.I)
_INSTRUCTIONS = """\
# Tools

You can call these functions:
<tools>
{}
</tools>

To call one, end your turn with its name and arguments, in this form:
<tool_call>
{{"name": "the function's name", "arguments": {{"a parameter": "its value"}}}}
</tool_call>"""


def write_tools_as_text(request: JsonObject, limitations: Limitations) -> JsonObject:
    tools = as_objects(request.get("tools")) if Quirk.NO_TOOLS in limitations else []
    messages = request["messages"]
    if tools or Quirk.NO_TOOL_HISTORY in limitations:
        messages = _history_as_text(messages)
    if not tools:
        return request | {"messages": messages}
    messages = _with_listing(messages, tools, is_one_at_a_time=request.get("parallel_tool_calls") is False)
    if demand := _demand(request.get("tool_choice")):
        # It may change from turn to turn, so at the start it would cost the whole prompt cache.
        messages = _with_last_words(messages, demand)
    if Quirk.FORCES_NAMED_TOOL in limitations and "function" in as_object(request.get("tool_choice")):
        return request | {"messages": messages}
    return {key: value for key, value in request.items() if key not in _TOOL_FIELDS} | {"messages": messages}


def call_as_text(name: object, arguments: str) -> str:
    return f'<tool_call>\n{{"name": {codec.dumps_text(name)}, "arguments": {arguments}}}\n</tool_call>'


def _with_listing(messages: Messages, tools: list[JsonObject], *, is_one_at_a_time: bool) -> Messages:
    text = _INSTRUCTIONS.format("\n".join(map(codec.dumps_text, tools)))
    if is_one_at_a_time:
        text += "\n\nMake at most one call in a turn."
    listing = {"role": "system", "content": text}
    if messages and messages[0].get("role") in ("system", "developer"):
        return [merged(messages[0], listing), *messages[1:]]
    return [listing, *messages]


def _demand(choice: Any) -> str:
    """Return `tool_choice` in words."""
    if choice == "none":
        return "Do not call a function in this turn."
    if choice == "required":
        return "You must call a function in this turn."
    listing = as_object(as_object(choice).get("allowed_tools"))
    tools = as_objects(listing.get("tools")) if listing else [as_object(choice)]
    names = " or ".join(as_text(as_object(tool.get("function")).get("name")) for tool in tools)
    if not names:
        return ""
    if listing and listing.get("mode") != "required":
        return f"In this turn you may call only {names}."
    return f"You must call {names} in this turn."


def _with_last_words(messages: Messages, words: str) -> Messages:
    for place in reversed(range(len(messages))):
        if messages[place].get("role") == "user":
            return [*messages[:place], merged(messages[place], {"content": words}), *messages[place + 1 :]]
    return [*messages, {"role": "user", "content": words}]


def _history_as_text(messages: Messages) -> Messages:
    mended: Messages = []
    calls: list[JsonObject] = []
    for are_results, run in groupby(messages, lambda message: message.get("role") == "tool"):
        if are_results:
            mended.append(_results_as_text(list(run), calls))
            continue
        for message in run:
            calls = as_objects(message.get("tool_calls"))
            mended.append(_calls_as_text(message, calls) if calls else message)
    return mended


def _calls_as_text(message: JsonObject, calls: list[JsonObject]) -> JsonObject:
    markup = "\n".join(call_as_text(as_object(call.get("function")).get("name"), arguments_of(call)) for call in calls)
    rest = {key: value for key, value in message.items() if key != "tool_calls"}
    return rest | {"content": joined(as_string(message.get("content")), markup)}


def _results_as_text(results: Messages, calls: list[JsonObject]) -> JsonObject:
    """The text has no ids, so only its place tells which call a result answers."""
    places = {as_text(call.get("id")): place for place, call in enumerate(calls)}
    results.sort(key=lambda result: places.get(as_text(result.get("tool_call_id")), len(calls)))
    texts: list[str] = []
    media: list[Any] = []
    for result in results:
        content = result.get("content") or ""
        parts = as_objects(content) if isinstance(content, list) else [{"type": "text", "text": content}]
        text = "\n\n".join(as_text(part.get("text")) for part in parts if part.get("type") == "text")
        # A result is nobody's own words: it must not be able to end its wrapper, and speak as the user.
        texts.append(f"<tool_response>\n{_OWN_TAG.sub('&lt;', text)}\n</tool_response>")
        media += [part for part in parts if part.get("type") != "text"]
    return {"role": "user", "content": joined("\n\n".join(texts), media)}
