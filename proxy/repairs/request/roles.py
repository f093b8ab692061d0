"""Puts system messages and the order of turns into a form that the template takes.

A message is rewritten by what stands before it and never by what follows, so a longer history begins the same way.
"""

from itertools import takewhile

from proxy.repairs.request.content import as_string, merged
from proxy.repairs.request.limitations import Limitations, Quirk
from proxy.repairs.request.notices import with_notice, without_forged_notice
from proxy.wire.codec import JsonObject, as_objects

Messages = list[JsonObject]

_FILLER_USER = {"role": "user", "content": "Continue."}
_FILLER_ASSISTANT = {"role": "assistant", "content": "OK."}


def leading_system(messages: Messages) -> Messages:
    return list(takewhile(lambda message: message.get("role") in ("system", "developer"), messages))


def mend_system_messages(messages: Messages, limitations: Limitations) -> Messages:
    mended: Messages = []
    leading = 0  # system messages at the start of `mended`
    has_notice = False  # in the last message
    for message in messages:
        role = message.get("role")
        if role not in ("system", "developer"):
            mended.append(message)
            has_notice = False
            continue
        is_late = len(mended) > leading
        has_no_place = Quirk.NO_SYSTEM in limitations or (is_late and Quirk.NO_LATE_SYSTEM in limitations)
        if has_no_place and is_late and _goes_with_result(message, mended[-1], limitations):
            result = mended[-1] if has_notice else without_forged_notice(mended[-1])
            mended[-1] = with_notice(result, as_string(message["content"]))
            has_notice = True
        elif has_no_place:
            mended.append(message | {"role": "user"})
        elif not is_late and leading and Quirk.ONE_SYSTEM_MESSAGE in limitations:
            mended[0] = merged(mended[0], message)
        else:
            is_renamed = role == "developer" and Quirk.NO_DEVELOPER_ROLE in limitations
            mended.append(message | {"role": "system"} if is_renamed else message)
            if not is_late:
                leading += 1
    return mended


def _goes_with_result(message: JsonObject, before: JsonObject, limitations: Limitations) -> bool:
    if Quirk.DROPS_REASONING not in limitations or before.get("role") != "tool":
        return False
    return isinstance(as_string(message.get("content")), str)


def mend_role_order(messages: Messages, limitations: Limitations) -> Messages:
    if Quirk.ONE_CALL_A_TURN in limitations:
        messages = _one_call_a_turn(messages)
    if Quirk.NO_TEXT_BESIDE_CALLS in limitations:
        messages = _text_before_calls(messages)
    if Quirk.NEEDS_USER in limitations and all(message.get("role") != "user" for message in messages):
        at = len(leading_system(messages))
        messages = [*messages[:at], _FILLER_USER, *messages[at:]]
    if Quirk.ALTERNATES in limitations or Quirk.NO_USER_AFTER_RESULT in limitations:
        messages = _alternating(messages, limitations)
    return messages


def mend_content(messages: Messages, limitations: Limitations) -> Messages:
    if Quirk.NO_NULL_CONTENT in limitations:
        messages = [it | {"content": ""} if it.get("content") is None else it for it in messages]
    if Quirk.NO_TEXT_PARTS in limitations:
        messages = [
            it | {"content": as_string(it["content"])} if type(it.get("content")) is list else it for it in messages
        ]
    return messages


def _alternating(messages: Messages, limitations: Limitations) -> Messages:
    mended: Messages = []
    before = None
    alternates = Quirk.ALTERNATES in limitations
    pads_results = Quirk.NO_USER_AFTER_RESULT in limitations
    for message in messages:
        role = message.get("role")
        if role == "user" and before == "tool" and pads_results:
            mended.append(_FILLER_ASSISTANT)
        elif alternates and role == "assistant" and before in (None, "system", "developer"):
            mended.append(_FILLER_USER)
        elif alternates and role == before and role in ("user", "assistant"):
            if _may_be_joined(mended[-1], message, limitations):
                mended[-1] = merged(mended[-1], message)
                continue
            mended.append(_FILLER_USER)
        mended.append(message)
        before = role
    return mended


def _may_be_joined(first: JsonObject, second: JsonObject, limitations: Limitations) -> bool:
    if first.get("tool_calls"):
        return False
    return not (second.get("tool_calls") and Quirk.NO_TEXT_BESIDE_CALLS in limitations)


def _text_before_calls(messages: Messages) -> Messages:
    mended: Messages = []
    for message in messages:
        if message.get("tool_calls") and message.get("content"):
            mended += [{"role": "assistant", "content": message["content"]}, message | {"content": ""}]
        else:
            mended.append(message)
    return mended


def _one_call_a_turn(messages: Messages) -> Messages:
    """Move each further call of a turn to just before its result."""
    mended: Messages = []
    waiting: dict[str | int, JsonObject] = {}
    for message in messages:
        if message.get("role") == "tool":
            due = [call] if (call := waiting.pop(str(message.get("tool_call_id")), None)) else []
        else:
            due = list(waiting.values())
            waiting = {}
        mended += [_calling(call) for call in due]
        if len(calls := as_objects(message.get("tool_calls"))) > 1:
            waiting = {str(call.get("id")): call for call in calls[1:]}
            if len(waiting) < len(calls) - 1:  # some share an id, so no result tells which it answers
                waiting = dict(enumerate(calls[1:]))
            message = message | {"tool_calls": calls[:1]}
        mended.append(message)
    return mended + [_calling(call) for call in waiting.values()]


def _calling(call: JsonObject) -> JsonObject:
    return {"role": "assistant", "content": "", "tool_calls": [call]}
