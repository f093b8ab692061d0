"""A chat message's content, which is a string, a list of parts or null."""

from typing import Any

from proxy.wire.codec import JsonObject, as_object, as_text


def joined(first: Any, second: Any) -> Any:
    if not (first and second):
        return first or second or ""
    if type(first) is str and type(second) is str:
        return f"{first}\n\n{second}"
    return [*_parts(first), *_parts(second)]


def extended(content: Any, text: str) -> Any:
    """Return `content` with `text` right at its end."""
    if type(content) is not list:
        return as_text(content) + text
    if all(as_object(part).get("type") == "text" for part in content):
        return "".join(as_text(part.get("text")) for part in content) + text
    return [*content, {"type": "text", "text": text}]


def as_string(content: Any) -> Any:
    """Return content that is only text as one string, and other content as it is."""
    if type(content) is list and all(as_object(part).get("type") == "text" for part in content):
        return "\n\n".join(as_text(part.get("text")) for part in content)
    return content


def merged(first: JsonObject, second: JsonObject) -> JsonObject:
    both = second | first | {"content": joined(as_string(first.get("content")), as_string(second.get("content")))}
    for key in ("reasoning_content", "reasoning"):
        if first.get(key) and second.get(key):
            both[key] = joined(first[key], second[key])
    return both | {"tool_calls": second["tool_calls"]} if second.get("tool_calls") else both


def _parts(content: Any) -> list[Any]:
    return content if type(content) is list else [{"type": "text", "text": content}]
