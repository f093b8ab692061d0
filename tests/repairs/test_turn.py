"""The order of text, calls and the ends of their blocks."""

import json

import pytest

from tests.support import speech
from tests.support.offline import exchange_for, mend, run
from tests.support.transcripts import MESSAGE_START, block_delta, block_start, block_stop, call, message_end

TOOLS = {"f": {}}
TEXT = block_start(0, "text", text="")


def events_after(*events, **fields):
    """Return the type of each event that the last of these lets out."""
    exchange = exchange_for("messages", tools=TOOLS, **fields)
    *_, sent = map(exchange.feed, (MESSAGE_START, *events))
    values = [json.loads(line[5:]) for line in sent.splitlines() if line.startswith(b"data:")]
    return [value["type"].removeprefix("content_block_") for value in values]


def test_a_block_ends_at_once_if_nothing_is_held():
    assert events_after(TEXT, block_delta(0, "text", text="a"), block_stop(0)) == ["stop"]


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("a <", "qwen3"),
        ("Hm", "Qwen3.5-9B"),
        ('Now:\n<tool_call>{"name": "f", "arguments": {}}</tool_call> a', "qwen3"),
    ],
)
def test_the_end_of_a_block_waits_for_its_held_text(text, model):
    assert events_after(TEXT, block_delta(0, "text", text=text), block_stop(0), model=model) == []


def test_a_citation_waits_too():
    assert events_after(TEXT, block_delta(0, "text", text="a <"), block_delta(0, "citations", citation={})) == []


@pytest.mark.parametrize("kind", ["tool_use", "server_tool_use"])
def test_held_text_goes_out_when_another_kind_of_block_begins(kind):
    later = block_start(1, kind, id="a", name="f", input={})
    assert events_after(TEXT, block_delta(0, "text", text="a <"), block_stop(0), later) == ["delta", "stop", "start"]


def test_a_mark_may_be_split_between_two_text_blocks():
    events = [TEXT, block_delta(0, "text", text="Hi.<|im_"), block_stop(0)]
    events += [block_start(1, "text", text=""), block_delta(1, "text", text="end|>"), block_stop(1)]
    assert mend(b"".join([MESSAGE_START, *events, message_end()]), "messages").text == "Hi."


def test_held_text_is_settled_by_the_next_text_of_its_own_block():
    events = [TEXT, block_delta(0, "text", text="a <"), block_delta(0, "citations", citation={})]
    assert events_after(*events, block_delta(0, "text", text="b")) == ["delta", "delta"]


def test_held_reasoning_goes_out_before_its_signature():
    events = [block_start(0, "thinking", thinking=""), block_delta(0, "thinking", thinking="a <")]
    events += [block_delta(0, "signature", signature="SIGNED"), block_stop(0), block_start(1, "text", text="")]
    events += [block_delta(1, "text", text="Yes."), block_stop(1), message_end()]
    sent = run(exchange_for("messages", tools=TOOLS), [MESSAGE_START, *events])
    assert sent.index(b'"<"') < sent.index(b"SIGNED") < sent.index(b"Yes.")


def test_held_text_comes_before_a_native_call():
    exchange = exchange_for("messages", rule={"protocol": "chat"}, tools=TOOLS)
    sent = run(exchange, [speech.chat_stream({"content": "a <"}, call("{}", "f", "CALL"))])
    assert sent.index(b'"<"') < sent.index(b"CALL")


def test_what_else_a_held_fragments_event_carries_is_not_lost():
    fragment = speech.chat_chunk(call("{}", None, "a"), vendor="kept")
    assert b"kept" in run(exchange_for(tools=TOOLS), [fragment, speech.chat_stream(call("", "f"))])
