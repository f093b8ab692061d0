"""An exchange as people read it: the request, what the engine said in each attempt, and what the client got.

The inspector and `replay` both show this.
"""

from dataclasses import asdict
from os.path import commonprefix
from typing import Any
from weakref import WeakKeyDictionary

from proxy.diagnosis.capture import RecordedAttempt, RecordingExchange
from proxy.diagnosis.reading import ClientView, read_response
from proxy.exchange.attempt import Attempt
from proxy.exchange.outcome import Ending
from proxy.protocols.apis import Api
from proxy.repairs.names import Span
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text
from proxy.wire.failure import Failure

_PREVIEW = 160
_CONVERSATION = ("messages", "input", "system", "instructions", "prompt", "contents", "tools")
_ENDINGS = {
    Ending.HUNG_UP: "wiremend hung up, since the model had ended its turn or was in a loop.",
    Ending.BROKE_OFF: "The response broke off.",
    Ending.EMPTY: "The response held no answer.",
}

_previews: WeakKeyDictionary[RecordingExchange, JsonObject] = WeakKeyDictionary()


def transcript(exchange: RecordingExchange) -> JsonObject:
    api = exchange.api
    body = exchange.request.body
    failure = exchange.reply.failure
    offsets: dict[tuple[int, str], int] = {}
    return {
        "is_done": exchange.is_done,
        "is_complete": exchange.is_complete,
        "request": conversation(api, exchange.as_sent or body),
        "attempts": [
            _attempt(exchange, number, recorded, offsets) for number, recorded in enumerate(exchange.attempts)
        ],
        "client": _shown(clients_view(exchange), []),
        "failure": failure and {name: getattr(failure, name) for name in ("code", "culprit", "status", "message")},
        "repairs": list(map(str, exchange.repairs)),
    }


def first_changed_text(earlier: RecordingExchange, later: RecordingExchange) -> JsonObject | None:
    """Return the text around the first place where two requests to the engine differ, if one does not just go on."""
    if not (earlier.attempts and later.attempts):
        return None
    before = _parts_as_sent(earlier)
    now = _parts_as_sent(later)
    for old, new in zip(before, now, strict=False):
        if old != new:
            start = max(0, len(commonprefix([old, new])) - _PREVIEW // 2)  # noqa: RUF071 (no paths)
            return {"before": old[start : start + _PREVIEW], "now": new[start : start + _PREVIEW]}
    return None


def _parts_as_sent(exchange: RecordingExchange) -> list[str]:
    first = exchange.attempts[0].attempt
    sent = as_object(codec.loads_request(first.request.body))
    messages = as_objects(sent.get("messages"))
    return [codec.dumps_text(part) for part in (*messages[:1], sent.get("tools"), *messages[1:])]


def preview(exchange: RecordingExchange) -> JsonObject:
    """Return the beginnings of the last message and of the answer."""
    known = _previews.get(exchange)
    if known is None:
        messages = conversation(exchange.api, exchange.request.body)["messages"]
        said = [message for message in messages if message["role"] not in ("system", "developer")] or messages
        known = _previews[exchange] = {"asked": _beginning(said[-1]["text"]) if said else ""}
    if exchange.is_done and "answered" not in known:
        reading = clients_view(exchange)
        calls = " ".join(f"{call.name} {call.arguments}" for call in reading.calls)
        known["answered"] = _beginning(reading.content.strip() or calls or reading.error or reading.reasoning)
    return known


def clients_view(exchange: RecordingExchange) -> ClientView:
    status = exchange.reply.whole.status if exchange.reply.whole else 200
    return read_response(exchange.reply.api, exchange.request, status, b"".join(step.client for step in exchange.steps))


def conversation(api: Api, body: bytes) -> JsonObject:
    """Return a request's messages, in chat form, with its tools' names and its other fields."""
    request = as_object(codec.loads_request(body.removeprefix(b"\xef\xbb\xbf")))
    try:
        chat = api.form.to_chat(request).finished() if api.form.has_chat_form else request
    except Failure:
        chat = {"messages": [{"role": key, "content": request[key]} for key in _CONVERSATION[:-1] if request.get(key)]}
    messages = as_objects(chat.get("messages")) or [{"role": "prompt", "content": request.get("prompt")}]
    return {
        "is_translated": api.form.has_chat_form and not api.form.is_chat,
        "messages": [_message(message) for message in messages],
        "tools": [_tool_name(tool) for tool in as_objects(request.get("tools"))],
        "fields": codec.dumps_text({key: value for key, value in request.items() if key not in _CONVERSATION}),
    }


def _tool_name(tool: JsonObject) -> str:
    declared = as_objects(tool.get("functionDeclarations")) or [as_object(tool.get("function")) or tool]
    return ", ".join(as_text(it.get("name") or it.get("type")) or next(iter(it), "") for it in declared)


def _attempt(
    exchange: RecordingExchange, number: int, recorded: RecordedAttempt, offsets: dict[tuple[int, str], int]
) -> JsonObject:
    attempt = recorded.attempt
    sent = recorded.attempt.request
    body = b"".join(step.engine for step in exchange.steps if step.attempt == number)
    reading = read_response(
        exchange.reply.api if attempt.is_native else sent.api, exchange.request, attempt.status, body
    )
    spans = []
    for channel in ("content", "reasoning"):  # an answer that was resumed counts its characters over both attempts
        before = offsets.get((id(attempt.answer), channel), 0)
        offsets[id(attempt.answer), channel] = before + len(getattr(reading, channel))
        spans += [
            it._replace(start=it.start - before, end=it.end - before)
            for it in exchange.spans_of(recorded)
            if it.channel == channel
        ]
    is_as_sent = sent.body is exchange.request.body and exchange.as_sent is None
    return _shown(reading, spans) | {
        "endpoint": sent.api.path,
        "purpose": _purpose(exchange, number),
        "status": attempt.status,
        "was_sent": attempt.ending is not Ending.UNREACHABLE,
        "note": _note(attempt),
        "request": None if is_as_sent else conversation(sent.api, sent.body),
        "request_repairs": list(map(str, sent.repairs)),
    }


def _note(attempt: Attempt) -> str | None:
    if attempt.failure and attempt.ending is Ending.UNREACHABLE:
        return attempt.failure.message
    if not attempt.status:
        return "No response has come." if attempt.ending is None else "No response came."
    return _ENDINGS.get(attempt.ending) if attempt.ending else None


def _purpose(exchange: RecordingExchange, number: int) -> str:
    attempt = exchange.attempts[number].attempt
    if attempt.request.after_restart:
        return "the engine stayed down" if attempt.ending is Ending.UNREACHABLE else "after the engine came back"
    if attempt.is_second_try:
        return "a second try"
    if not number:
        return "the first request"
    return "mended after a refusal" if attempt.request.repairs else "sent again"


def _shown(reading: ClientView, spans: list[Span]) -> JsonObject:
    channels = {
        name: _segments(getattr(reading, name), [it for it in spans if it.channel == name])
        for name in ("content", "reasoning")
    }
    return asdict(reading) | channels


def _segments(text: str, spans: list[Span]) -> list[JsonObject]:
    """Cut the text into runs, each with the repair that acted on it, if one did."""
    segments: list[JsonObject] = []
    at = 0
    for span in sorted(spans, key=lambda span: span.start):
        start = max(at, span.start)
        end = min(len(text), span.end)
        if start >= end:
            continue
        if start == at and segments and segments[-1]["repair"] == span.repair:
            segments[-1]["text"] += text[start:end]
        else:
            segments += [
                {"text": text[at:start], "repair": None},
                {"text": text[start:end], "repair": str(span.repair)},
            ]
        at = end
    return [segment for segment in (*segments, {"text": text[at:], "repair": None}) if segment["text"]]


def _message(message: JsonObject) -> JsonObject:
    functions = (as_object(call.get("function")) for call in as_objects(message.get("tool_calls")))
    return {
        "role": as_text(message.get("role")),
        "text": _text(message.get("content")),
        "reasoning": as_text(message.get("reasoning_content") or message.get("reasoning")),
        "calls": [
            {"name": as_text(function.get("name")), "arguments": _text(function.get("arguments"))}
            for function in functions
        ],
    }


def _text(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "\n\n".join(as_text(part.get("text")) or f"[{part['type']}]" for part in content)
    if content is None:
        return ""
    return content if isinstance(content, str) else codec.dumps_text(content)


def _beginning(text: str) -> str:
    text = " ".join(text[: 4 * _PREVIEW].split())
    return text if len(text) <= _PREVIEW else f"{text[:_PREVIEW]}…"
