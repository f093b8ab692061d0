"""Mends the calls of earlier turns: their ids, and arguments that don't parse."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from proxy.repairs.calls.ids import NINE_CHARACTERS, token
from proxy.repairs.request.limitations import Limitations, Quirk
from proxy.repairs.request.roles import Messages
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects


def mend_ids(messages: Messages, limitations: Limitations) -> Messages:
    if Quirk.NINE_CHARACTER_IDS not in limitations:
        return messages
    return [_with_short_result_id(message) for message in _with_calls(messages, _with_short_id)]


def mend_arguments(messages: Messages, limitations: Limitations) -> Messages:
    return _with_calls(messages, _with_object) if Quirk.PARSES_ARGUMENTS in limitations else messages


def arguments_of(call: JsonObject) -> str:
    """Return the call's arguments as the text of a JSON object, whatever they were."""
    given: Any = as_object(call.get("function")).get("arguments") or "{}"
    text = given if type(given) is str else codec.dumps_text(given)
    if text.lstrip().startswith("{") and codec.is_json(text):
        return text
    return codec.dumps_text({"unparsed_arguments": text})


def _with_calls(messages: Messages, mend: Callable[[JsonObject], JsonObject]) -> Messages:
    mended = []
    for message in messages:
        if calls := message.get("tool_calls"):
            message = message | {"tool_calls": list(map(mend, as_objects(calls)))}
        mended.append(message)
    return mended


def _with_object(call: JsonObject) -> JsonObject:
    function = as_object(call.get("function"))
    given = function.get("arguments")
    if not function or type(given) is dict:
        return call
    text = arguments_of(call)
    return call if text is given else call | {"function": function | {"arguments": text}}


def _with_short_id(call: JsonObject) -> JsonObject:
    return call | {"id": _short_id(str(call.get("id")))}


def _with_short_result_id(message: JsonObject) -> JsonObject:
    if message.get("role") != "tool":
        return message
    return message | {"tool_call_id": _short_id(str(message.get("tool_call_id")))}


@lru_cache(maxsize=4096)
def _short_id(given: str) -> str:
    return given if NINE_CHARACTERS.fullmatch(given) else token(given, 9)
