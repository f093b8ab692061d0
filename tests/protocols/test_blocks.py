"""The bookkeeping of Messages and Responses."""

import json

from tests.support import speech
from tests.support.offline import exchange_for, mend, mend_whole, run
from tests.support.transcripts import MESSAGE_START, block_delta, block_start, block_stop, message_end, named

TOOLS = {"f": {"x": "string"}}


def test_a_healthy_messages_stream_with_every_kind_of_block_is_untouched():
    events = [
        MESSAGE_START,
        block_start(0, "thinking", thinking=""),
        named("ping"),
        block_delta(0, "thinking", thinking="Hm"),
    ]
    events += [
        block_start(1, "text", text=""),
        block_delta(1, "text", text="Hi"),
        block_delta(1, "citations", citation={}),
    ]
    events += [block_delta(0, "signature", signature="s"), block_stop(0), block_stop(1), named("future_event", a=1)]
    events += [block_start(2, "server_tool_use", id="s"), block_delta(2, "input_json", partial_json="{"), block_stop(2)]
    events += [block_start(3, "tool_use", id="t", name="f", input={}), block_delta(3, "input_json", partial_json="")]
    events += [
        block_delta(3, "input_json", partial_json='{"x": "1"}'),
        block_stop(3),
        block_start(4, "text", text=""),
        block_stop(4),
        message_end("tool_use"),
    ]
    exchange = exchange_for("messages", tools=TOOLS)
    assert run(exchange, events) == b"".join(events)
    assert not exchange.tally


def test_messages_blocks_are_opened_numbered_and_closed():
    events = [
        block_delta(3, "text", text="a <"),
        block_start(3, "tool_use", name="f", input={"x": "1"}),
        MESSAGE_START,
        message_end(),
    ]
    answer = mend(b"".join(events), "messages", tools=TOOLS)
    assert answer.text == "a <"
    assert answer.calls == [("f", {"x": "1"})]
    assert answer.finish == "tool_calls"


def test_messages_without_event_lines_get_them():
    body = b"".join(
        line for line in b"".join(speech.events("messages", ["a"])).splitlines(True) if not line.startswith(b"event")
    )
    assert mend(body, "messages").text == "a"


def test_a_whole_message_never_carries_a_cut_call_as_an_empty_one():
    body = (
        MESSAGE_START
        + block_start(0, "tool_use", id="t", name="f", input={})
        + block_delta(0, "input_json", partial_json='{"x": "rm')
        + message_end()
    )
    answer = mend_whole(body, "messages", tools=TOOLS)
    assert answer.calls == []
    assert answer.finish == "length"
    assert '{"x": "rm' in answer.text


def test_a_whole_body_answers_a_stream_and_a_stream_a_whole_body():
    for endpoint in speech.ALL:
        assert mend(speech.whole(endpoint, "a<|im_end|>"), endpoint).text == "a"
        assert mend_whole(b"".join(speech.events(endpoint, ["a", "b"])), endpoint).text == "ab"


def test_responses_events_get_their_numbers_and_missing_neighbours():
    item = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"x":"1"}'}
    body = named("response.output_text.delta", delta="a") + named(
        "response.output_item.added", item=item | {"arguments": ""}
    )
    body += named("response.function_call_arguments.delta", item_id="c", delta='{"x":')
    body += named("response.completed", response={"status": "completed", "output": [item | {"call_id": "other"}]})
    answer = mend(body, "responses", tools=TOOLS)
    assert answer.text == "a"
    assert answer.calls == [("f", {"x": "1"})]
    assert answer.ids == ["c"]


def test_responses_usage_at_the_limit_is_incomplete():
    body = b"".join(speech.events("responses", ["a"]))
    assert [mend(body, "responses", max_output_tokens=limit).finish for limit in (5, 6)] == ["length", "stop"]


def test_unknown_responses_items_and_events_pass_through():
    item = {"type": "web_search_call", "id": "w", "status": "completed"}
    values = [
        ("created", {"response": {"id": "r", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": item}),
        ("web_search_call.searching", {"output_index": 0, "item_id": "w"}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": {"id": "r", "status": "completed", "output": [item]}}),
    ]
    events = [
        named(f"response.{kind}", sequence_number=number, **fields) for number, (kind, fields) in enumerate(values)
    ]
    assert run(exchange_for("responses"), events) == b"".join(events)


def test_a_queued_response_passes():
    exchange = exchange_for("responses", stream=False)
    body = json.dumps({"object": "response", "status": "queued", "output": []}).encode()
    assert run(exchange, [body]) == body


def test_an_error_in_any_form_becomes_the_protocols_own():
    forms = [b'data: {"error":{"message":"boom"}}\n\n', b'event: error\ndata: {"code":500,"message":"boom"}\n\n']
    for endpoint in ("chat", "completions", "messages", "responses", "llamacpp"):
        for form in (*forms, b'data: {"object":"error","message":"boom"}\n\n', b"error: boom\n\n"):
            answer = mend(b"".join(speech.events(endpoint, ["a <"])[:-1]) + form, endpoint)
            assert answer.text == "a <"
            assert answer.error == "boom"
