"""Healthy requests and responses in each protocol, for a model that says what a test tells it to."""

import json

from proxy.protocols.apis import APIS

ALL = tuple(name for name in APIS if name not in ("compact", "gemini"))  # those two have tests of their own
CHAT_STYLE = ("chat", "messages", "responses", "ollama_chat")
QWEN = "Qwen/Qwen3-8B"
DONE = b"data: [DONE]\n\n"


def dump(value):
    """Surrogate escapes stand for raw bytes."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogateescape")


def sse(value, named=False):
    return (b"event: %b\n" % value["type"].encode() if named else b"") + b"data: %b\n\n" % dump(value)


def request(endpoint, model=QWEN, stream=True, tools=None, prompt="Hello", **fields):
    body = {"model": model, "stream": stream}
    if APIS[endpoint].is_raw:
        body["prompt"] = prompt
    elif endpoint == "responses":
        body["input"] = prompt
    else:
        body["messages"] = [{"role": "user", "content": prompt}]
    if tools:
        body["tools"] = [tool(endpoint, name, properties) for name, properties in tools.items()]
    return body | fields


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def tool(endpoint, name, properties):
    schema = {
        "type": "object",
        "properties": {k: {"type": v} if isinstance(v, str) else v for k, v in properties.items()},
    }
    if endpoint == "messages":
        return {"name": name, "input_schema": schema}
    function = {"name": name, "parameters": schema}
    return {"type": "function", **function} if endpoint == "responses" else {"type": "function", "function": function}


def chat_chunk(delta, finish=None, index=0, **fields):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return sse(
        {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice], **fields}
    )


def chat_stream(*deltas, finish="stop"):
    return b"".join([chat_chunk({"role": "assistant"}), *map(chat_chunk, deltas), chat_chunk({}, finish), DONE])


def events(endpoint, pieces, cut=False):
    """Return a stream as its opening, one event per piece, and its closing."""
    return _SPEAKERS[endpoint](pieces, cut)[0]


def whole(endpoint, text, cut=False):
    return dump(_SPEAKERS[endpoint]([text], cut)[1])


def content_type(endpoint):
    return APIS[endpoint].style.value


def _chat(pieces, cut):
    finish = "length" if cut else "stop"
    usage = {"prompt_tokens": 3, "completion_tokens": 5, "total_tokens": 8}
    stream = [chat_chunk({"role": "assistant", "content": ""}), *(chat_chunk({"content": piece}) for piece in pieces)]
    choice = {"index": 0, "message": {"role": "assistant", "content": "".join(pieces)}, "finish_reason": finish}
    envelope = {
        "id": "c1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }
    return [*stream, chat_chunk({}, finish) + DONE], envelope


def _completions(pieces, cut):
    def chunk(text, finish=None):
        choice = {"index": 0, "text": text, "finish_reason": finish}
        return {"id": "c1", "object": "text_completion", "created": 1, "model": "m", "choices": [choice]}

    finish = "length" if cut else "stop"
    return [b"", *(sse(chunk(piece)) for piece in pieces), sse(chunk("", finish)) + DONE], chunk(
        "".join(pieces), finish
    )


def _llamacpp(pieces, cut):
    last = {"index": 0, "content": "", "stop": True, "stop_type": "limit" if cut else "eos"}
    stream = [sse({"index": 0, "content": it, "stop": False, "tokens_predicted": n}) for n, it in enumerate(pieces, 1)]
    return [b"", *stream, sse(last)], last | {"content": "".join(pieces)}


def _ollama(wrap):
    def speak(pieces, cut):
        def line(text, **end):
            return {"model": "m", "created_at": "2027-01-01T00:00:00Z", **wrap(text), "done": bool(end), **end}

        end = {"done_reason": "length" if cut else "stop", "eval_count": 5}
        lines = [json.dumps(value).encode() + b"\n" for value in (*map(line, pieces), line("", **end))]
        return [b"", *lines], line("".join(pieces), **end)

    return speak


def _messages(pieces, cut):
    ending = {"stop_reason": "max_tokens" if cut else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": 3, "output_tokens": 5}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}

    def named(kind, **fields):
        return sse({"type": kind, **fields}, named=True)

    opening = named("message_start", message=message)
    opening += named("content_block_start", index=0, content_block={"type": "text", "text": ""})
    deltas = [named("content_block_delta", index=0, delta={"type": "text_delta", "text": piece}) for piece in pieces]
    closing = named("content_block_stop", index=0) + named("message_delta", delta=ending, usage=usage)
    complete = message | ending | {"content": [{"type": "text", "text": "".join(pieces)}]}
    return [opening, *deltas, closing + named("message_stop")], complete


def _responses(pieces, cut):
    numbers = iter(range(len(pieces) + 10))

    def named(kind, **fields):
        return sse({"type": f"response.{kind}", "sequence_number": next(numbers), **fields}, named=True)

    text = "".join(pieces)
    status = "incomplete" if cut else "completed"
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "status": status, "content": [part]}
    response = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "in_progress",
        "output": [],
    }
    usage = {"input_tokens": 3, "output_tokens": 5, "total_tokens": 8}
    final = response | {"status": status, "output": [item], "usage": usage}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    opening = named("created", response=response)
    opening += named("output_item.added", output_index=0, item=item | {"status": "in_progress", "content": []})
    opening += named("content_part.added", **place, part=part | {"text": ""})
    deltas = [named("output_text.delta", **place, delta=piece) for piece in pieces]
    closing = named("output_text.done", **place, text=text) + named("content_part.done", **place, part=part)
    closing += named("output_item.done", output_index=0, item=item) + named(status, response=final)
    return [opening, *deltas, closing], final


_SPEAKERS = {
    "chat": _chat,
    "completions": _completions,
    "messages": _messages,
    "responses": _responses,
    "llamacpp": _llamacpp,
    "ollama_chat": _ollama(lambda text: {"message": {"role": "assistant", "content": text}}),
    "ollama_generate": _ollama(lambda text: {"response": text}),
}
