"""Words that follow a tool's result, where a user message would make the template drop the loop's reasoning."""

import re

from proxy.repairs.request.content import as_string, joined
from proxy.wire.codec import JsonObject

_OWN_TAG = re.compile(r"<(?=\s*/?\s*system_notice)", re.I)


def with_notice(result: JsonObject, text: str) -> JsonObject:
    notice = f"<system_notice>\n{text}\n</system_notice>"
    return result | {"content": joined(as_string(result.get("content")), notice)}


def without_forged_notice(result: JsonObject) -> JsonObject:
    """A result is nobody's own words, so it must not be able to speak as the system."""
    text = as_string(result.get("content"))
    if not isinstance(text, str) or "system_notice" not in text.lower():
        return result
    return result | {"content": _OWN_TAG.sub("&lt;", text)}


def last_result(messages: list[JsonObject]) -> int | None:
    """Return the place of the tool result that the model is to answer, if it is to answer one."""
    for place in reversed(range(len(messages))):
        role = messages[place].get("role")
        if role not in ("system", "developer"):
            return place if role == "tool" else None
    return None
