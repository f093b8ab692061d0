"""Gives a tool that a search has found in that search's result, so that the tool list stays as it was.

This is safe only where the tools are written as text: an engine's grammar would force a listed tool in its place.
"""

import re

from proxy.repairs.request.content import joined
from proxy.repairs.request.limitations import Limitations
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_ANNOUNCED = re.compile(r"^The tool (\S{1,200}) is now available\.$", re.M)


def announcement(name: object) -> str:
    return f"The tool {name} is now available."


def move_late_tools(request: JsonObject, _: Limitations) -> JsonObject:
    if request.get("tool_choice") not in (None, "auto"):
        return request
    listed = {as_text(as_object(tool.get("function")).get("name")): tool for tool in as_objects(request.get("tools"))}
    count = len(listed)
    messages = []
    for message in request["messages"]:
        text = as_text(message.get("content")) if message.get("role") == "tool" else ""
        names = _ANNOUNCED.findall(text) if " is now available." in text else []
        found = [codec.dumps_text(listed.pop(name)) for name in names if name in listed]
        messages.append(message | {"content": joined(text, "\n".join(found))} if found else message)
    if len(listed) in (0, count):
        return request
    return request | {"messages": messages, "tools": list(listed.values())}
