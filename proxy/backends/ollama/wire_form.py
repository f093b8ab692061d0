"""A chat request as `/api/chat` takes it."""

from typing import Any

from proxy.protocols.ollama.translation import SAMPLING
from proxy.protocols.request_form import token_limit_in
from proxy.protocols.translation import objects_at
from proxy.repairs.request.history import arguments_of
from proxy.repairs.request.media import payload_of
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text
from proxy.wire.failure import client_failure

_AS_THEY_ARE = ("model", "tools", "keep_alive", "logprobs", "top_logprobs", "truncate", "shift", "think")
_LEVELS = {"minimal": "low", "xhigh": "high"}


def from_chat(chat: JsonObject) -> JsonObject:
    """Raises a Failure."""
    request = {key: chat[key] for key in _AS_THEY_ARE if chat.get(key) is not None}
    request["stream"] = bool(chat.get("stream"))
    request["messages"] = _messages(objects_at(chat.get("messages"), "messages"))
    request["options"] = _options(chat)
    if (think := _think(chat)) is not None:
        request["think"] = think
    form = as_object(chat.get("response_format"))
    if form.get("type") in ("json_object", "json_schema"):
        request["format"] = (as_object(form.get("json_schema")) or form).get("schema") or "json"
    return request


def _messages(given: list[JsonObject]) -> list[JsonObject]:
    messages = []
    tool_names: dict[str, Any] = {}
    for message in given:
        own = {"role": message.get("role"), **_content(message.get("content"))}
        if thinking := message.get("reasoning_content") or message.get("reasoning"):
            own["thinking"] = thinking
        if calls := as_objects(message.get("tool_calls")):
            own["tool_calls"] = list(map(_call, calls))
            tool_names = {call["id"]: call["function"]["name"] for call in own["tool_calls"]}
        if call_id := as_text(message.get("tool_call_id")):
            own["tool_call_id"] = call_id
            own["tool_name"] = tool_names.get(call_id) or as_text(message.get("name"))
        messages.append(own)
    return messages


def _content(content: Any) -> JsonObject:
    if not isinstance(content, list):
        return {"content": "" if content is None else content}
    texts: list[str] = []
    images: list[str] = []
    for part in objects_at(content, "messages[].content"):
        match part.get("type"):
            case "text" | "refusal" as kind:
                texts.append(as_text(part.get(kind)))
            case "image_url":
                images.append(_image(part.get("image_url")))
            case other:
                raise client_failure("unsupported_media", f"Ollama takes no content part of type {other!r:.60}.")
    text = {"content": "\n\n".join(texts)}
    return text | {"images": images} if images else text


def _image(given: Any) -> str:
    url = as_text(given) or as_text(as_object(given).get("url"))
    if not url.startswith("data:"):
        raise client_failure("unsupported_media", "Ollama fetches no image from a URL. Send it as base64.")
    return payload_of(url)


def _call(call: JsonObject) -> JsonObject:
    function = {"name": as_object(call.get("function")).get("name"), "arguments": codec.object_in(arguments_of(call))}
    return {"id": as_text(call.get("id")), "function": function}


def _options(chat: JsonObject) -> JsonObject:
    options = {key: chat[key] for key in SAMPLING if chat.get(key) is not None}
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    if limit := token_limit_in(chat):
        options["num_predict"] = limit
    return options | as_object(chat.get("options"))


def _think(chat: JsonObject) -> bool | str | None:
    switch = as_object(chat.get("chat_template_kwargs")).get("enable_thinking")
    effort = as_text(chat.get("reasoning_effort") or as_object(chat.get("reasoning")).get("effort"))
    if switch is False or effort == "none":
        return False
    if effort:
        return _LEVELS.get(effort, effort)
    return True if switch else None
