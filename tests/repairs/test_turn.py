"""The order of text, calls and the ends of their blocks."""

import json
from unittest import mock

import pytest

from tests.support import speech
from tests.support.offline import exchange_for, mend, run, says
from tests.support.transcripts import MESSAGE_START, block_delta, block_start, block_stop, call, message_end, named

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


def test_a_block_that_still_waits_at_the_finish_ends_in_its_own_bytes():
    stop = block_stop(0).replace(b'"index":0', b'"index": 0, "vendor": 1')
    events = [MESSAGE_START, TEXT, block_delta(0, "text", text="a <"), stop, message_end("end_turn")]
    assert b"vendor" in run(exchange_for("messages", tools=TOOLS), events)


def test_an_event_that_has_lost_part_of_its_text_is_written_once():
    exchange = exchange_for()
    exchange.feed(speech.chat_chunk({"role": "assistant"}))
    assert exchange.feed(speech.chat_chunk({"content": "a <"}, vendor=1)).count(b"data: ") == 1


def test_plain_words_need_no_reader_of_marks():
    with mock.patch("proxy.repairs.text.reader.MarkReaders") as readers:
        assert says("Plain words, and more.").text == "Plain words, and more."
    readers.assert_not_called()


@pytest.mark.parametrize(("has_next", "arguments"), [(True, "{}"), (False, "")])
def test_a_call_with_no_arguments_is_whole_once_the_next_block_begins(has_next, arguments):
    item = {"type": "function_call", "id": "i", "call_id": "c", "name": "f", "arguments": ""}
    events = [named("response.created", response={"id": "r"})]
    events += [named(f"response.output_item.{step}", output_index=0, item=item) for step in ("added", "done")]
    if has_next:
        events.append(named("response.output_item.added", output_index=1, item=item | {"id": "j", "call_id": "d"}))
    events.append(named("response.incomplete", response={"status": "incomplete", "output": [item]}))
    assert mend(b"".join(events), "responses", tools=TOOLS).raw_calls[0] == ["f", arguments]
