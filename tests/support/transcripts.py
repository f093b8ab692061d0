"""Single events of the protocols that keep books, to be put in any order. The last two of each end a stream."""

import json

from tests.support.markup import hermes
from tests.support.speech import DONE, chat_chunk, sse

TEXTS = ("Hi", " <", "<think>", "</think>", hermes("f", x="1"), '<tool_call>{"name":', "<|im_end|>", "\n", "")
ARGUMENTS = ('{"x":', '"1"}', "{}", '{"x":"1"}', "", '"{\\"x\\":', "</tool_call>")


def named(kind, **fields):
    return sse({"type": kind, **fields}, named=True)


def call(arguments=None, name=None, call_id=None, index=0, **fields):
    function = {key: value for key, value in (("name", name), ("arguments", arguments)) if value is not None}
    return {"tool_calls": [{"index": index, "id": call_id, "function": function, **fields}]}


MESSAGE_START = named(
    "message_start", message={"type": "message", "role": "assistant", "content": [], "usage": {"input_tokens": 1}}
)


def block_start(index, kind, **fields):
    return named("content_block_start", index=index, content_block={"type": kind, **fields})


def block_delta(index, kind, **fields):
    return named("content_block_delta", index=index, delta={"type": f"{kind}_delta", **fields})


def block_stop(index):
    return named("content_block_stop", index=index)


def message_end(reason="end_turn"):
    return named("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 1}) + named("message_stop")


def _chat():
    yield from (chat_chunk({key: text}) for key in ("content", "reasoning_content") for text in TEXTS)
    for index in (0, 1, None):
        yield from (chat_chunk(call(text, index=index)) for text in ARGUMENTS)
        yield from (
            chat_chunk(call(text, "f", call_id, index))
            for text in ("", "{}", {"x": "1"})
            for call_id in (None, "a", "b")
        )
    yield from (chat_chunk({"role": "assistant"}), chat_chunk({}, "length"), chat_chunk({}, "stop"), DONE)


def _messages():
    message = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": {"input_tokens": 1}}
    yield named("message_start", message=message)
    blocks = [
        {"type": "text", "text": ""},
        {"type": "thinking", "thinking": ""},
        {"type": "server_tool_use", "id": "s"},
    ]
    blocks += [{"type": "tool_use", "id": "a", "name": "f", "input": given} for given in ({}, {"x": "1"})]
    deltas = [{"type": f"{key}_delta", key: text} for key in ("text", "thinking") for text in TEXTS]
    deltas += [{"type": "input_json_delta", "partial_json": text} for text in ARGUMENTS]
    for index in (0, 1):
        yield from (named("content_block_start", index=index, content_block=block) for block in blocks)
        yield from (named("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield named("content_block_delta", index=index, delta={"type": "signature_delta", "signature": "s"})
        yield named("content_block_stop", index=index)
    yield from (
        named("ping"),
        named("message_delta", delta={"stop_reason": "end_turn"}, usage={}),
        named("message_stop"),
    )


def _responses():
    part = {"type": "output_text", "text": "Hi"}
    items = [
        {"type": "message", "id": "m", "role": "assistant", "content": [part]},
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hi"}]},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": json.dumps({"x": "1"})},
        {"type": "web_search_call", "id": "w"},
    ]
    yield named("response.created", response={"id": "r"})
    for place in ({}, {"output_index": 0}, {"output_index": 1}):
        yield from (
            named(f"response.output_item.{step}", item=item, **place) for item in items for step in ("added", "done")
        )
        yield from (named(f"response.content_part.{step}", part=part, **place) for step in ("added", "done"))
        for stem, item_id, texts in (
            ("output_text", "m", TEXTS),
            ("reasoning_text", "r", TEXTS[:5]),
            ("reasoning_summary_text", "r", TEXTS[:2]),
            ("function_call_arguments", "c", ARGUMENTS),
        ):
            yield from (named(f"response.{stem}.delta", delta=text, item_id=item_id, **place) for text in texts)
            yield named(
                f"response.{stem}.done",
                item_id=item_id,
                **place,
                **({"arguments": "{}"} if item_id == "c" else {"text": "Hi"}),
            )
    yield from (
        named("response.completed", response={"status": "completed", "output": output}) for output in ([], items)
    )
    yield DONE


EVENTS = {"chat": list(_chat()), "messages": list(_messages()), "responses": list(_responses())}
