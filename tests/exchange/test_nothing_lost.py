"""Logprobs, usage and fields that we don't know survive every repair, and a repair that is off does nothing."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.repairs.names import REQUEST_REPAIRS, Repair
from tests.exchange.test_properties import hostile
from tests.support import speech, vocabulary
from tests.support.hearing import hear
from tests.support.markup import hermes
from tests.support.offline import TRANSLATED, Talk, exchange_for, mend, run
from tests.support.speech import DONE, chat_chunk, chat_stream, sse
from tests.support.strategies import cuts
from tests.support.transcripts import call, named

TOOLS = {"f": {"x": "string", "n": "integer"}}
KEEPS_READING = {"repairs": {"end_of_turn": False}}  # after a hang-up, the engine has sent no more


def marked(event, number):
    """Give the event a field that we don't know, and a logprob."""
    head, _, payload = event.rpartition(b"data: ")
    value = json.loads(payload) | {"vendor": f"field-{number}"}
    (value["choices"][0] if "choices" in value else value)["logprobs"] = {"content": [{"token": f"logprob-{number}"}]}
    field = b"data: " if b"data: " in event else b""
    line_ends = payload[len(payload.rstrip()) :]
    return head + field + speech.dump(value) + line_ends


@given(hostile(), st.sampled_from(speech.ALL), st.data())
def test_every_logprob_unknown_field_and_count_survives(case, endpoint, data):
    text, fields = case
    opening, *deltas, closing = speech.events(endpoint, data.draw(cuts(text)), fields.pop("cut"))
    events = [opening, *(marked(event, number) for number, event in enumerate(deltas)), closing]
    sent = run(exchange_for(endpoint, rule=KEEPS_READING, **fields), events)
    for kind in (rb"field-(\d+)", rb"logprob-(\d+)"):
        assert list(map(int, re.findall(kind, sent))) == list(range(len(deltas)))
    assert hear(endpoint, sent).usage == hear(endpoint, b"".join(events)).usage


@pytest.mark.parametrize("endpoint", ["responses", "ollama_chat"])
def test_logprobs_are_translated(endpoint):
    opening, *deltas, closing = speech.events("chat", ["a", " <", "b"])
    sent = run(exchange_for(endpoint, rule=TRANSLATED), [opening, *map(marked, deltas, range(3)), closing])
    assert set(re.findall(rb"logprob-(\d)", sent)) == {b"0", b"1", b"2"}


@given(
    st.lists(
        st.sampled_from([*"<[]>{}|/ \n", "<b>", "[1]", "a < b", "<|", "<tool", "[TOOL", "</thin", "x"]), max_size=12
    ),
    st.sampled_from(speech.ALL),
)
def test_healthy_text_with_brackets_is_not_repaired(tokens, endpoint):
    exchange = exchange_for(endpoint, tools=vocabulary.TOOLS)
    answer = hear(endpoint, run(exchange, speech.events(endpoint, ["Well", *tokens])))
    assert answer.text == "".join(["Well", *tokens])
    assert answer.finish == "stop"
    assert exchange.tally == {}


def native(arguments, name="f", **more):
    return chat_stream(call(arguments, name, "a", type="function", **more), finish="tool_calls")


FAULTS = {
    "utf8": chat_stream({"content": "a\udcff"}),
    "json": chat_stream({"content": "a@b"}).replace(b"@", b"\t"),
    "framing": chat_stream({"content": "a"}).replace(b"\n\n", b"\n"),
    "markers": chat_stream({"content": "Hi.<|im_end|>"}),
    "end_of_turn": chat_stream({"content": "Hi.<|im_end|>More"}),
    "reasoning": chat_stream({"content": "<think>a</think>b"}),
    "tool_markup": chat_stream({"content": hermes("f")}),
    "tool_calls": native("{}", "F"),
    "arguments": native('"{}"'),
    "argument_types": native('{"n": "4"}'),
    "requested_json": chat_stream({"content": "```json\n{}\n```"}),
    "finish": chat_stream({"content": "a"}, finish="tool_calls"),
    "envelope": chat_stream({"role": "assistant", "content": "a"}),
    "broken_stream": chat_chunk({"role": "assistant", "content": "a"}),
    "error_shape": chat_chunk({"role": "assistant", "content": "a"}) + sse({"object": "error", "message": "Boom"}),
}


def test_the_other_repairs_switches_are_tested_beside_their_own_cases():
    assert set(Repair) - REQUEST_REPAIRS - set(FAULTS) == {
        "parallel_calls",
        "overflow",
        "usage",
        "rescue",
        "second_try",
        "contract",
        "resume",
    }


@pytest.mark.parametrize("repair", FAULTS)
def test_a_repair_that_is_off_leaves_its_fault_as_it_is(repair):
    body = FAULTS[repair]
    fields = {"response_format": {"type": "json_object"}} if repair == "requested_json" else {"tools": TOOLS}
    on = exchange_for(**fields)
    assert run(on, [body]) != body
    assert repair in on.tally
    off = exchange_for(
        rule={"repairs": {repair: False} | ({"markers": False} if repair == "end_of_turn" else {})}, **fields
    )
    assert run(off, [body]) == body
    assert off.tally == {}


def test_with_rescue_off_the_engines_error_stands():
    error = 500, {"error": {"message": "Failed to parse input at pos 22: a\ufffd b"}}
    assert [Talk(error, rule={"repairs": {"rescue": is_on}}).status for is_on in (True, False)] == [200, 500]


def test_held_text_comes_before_any_error():
    opening, delta, _ = speech.events("messages", ["a <|im"])
    answer = mend(opening + delta + named("error", error={"type": "internal_error", "message": "Boom"}), "messages")
    assert answer.text == "a <|im"
    assert answer.error == "Boom"


def test_a_call_that_is_cut_before_its_arguments_is_not_given_any():
    item = {"type": "function_call", "id": "i", "call_id": "c", "name": "f", "arguments": ""}
    body = named("response.created", response={"id": "r"}) + named(
        "response.output_item.added", output_index=0, item=item
    )
    assert mend(
        body + named("response.incomplete", response={"status": "incomplete", "output": [item]}),
        "responses",
        tools=TOOLS,
    ).raw_calls == [["f", ""]]
    line = {
        "message": {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f", "arguments": None}}]}
    }
    assert (
        mend(speech.dump(line | {"done": True, "done_reason": "length"}) + b"\n", "ollama_chat", tools=TOOLS).calls
        == []
    )


def test_an_item_that_broke_off_is_not_completed():
    failed = run(exchange_for("responses"), speech.events("responses", ["a"])[:-1]).rpartition(b"data: ")[2]
    assert [item["status"] for item in json.loads(failed)["response"]["output"]] == ["incomplete"]


def test_a_list_in_messages_usage_is_not_doubled():
    whole = json.loads(speech.whole("messages", "Hi.<|im_end|>"))
    whole["usage"]["iterations"] = [{"input_tokens": 1}]
    assert json.loads(run(exchange_for("messages", stream=False), [speech.dump(whole)]))["usage"] == whole["usage"]


def test_complete_arguments_that_are_no_object_were_not_cut():
    assert mend(native("[1]"), tools=TOOLS).finish == "tool_calls"


@pytest.mark.parametrize(
    "body",
    [
        chat_stream({"content": "a"}).replace(DONE, chat_chunk({"hidden_states": [0.5]}) + DONE),
        chat_stream({"content": "a"}).replace(DONE, b'event: sglext_ids\ndata: {"ids":[1]}\n\n' + DONE),
        chat_stream({"content": "a"}).replace(b"data: {", b"id: 7\ndata: {"),
    ],
)
def test_healthy_extras_are_not_repaired(body):
    exchange = exchange_for()
    assert run(exchange, [body]) == body
    assert exchange.tally == {}


@pytest.mark.parametrize("status", [400, 404])
def test_a_plain_refusal_is_no_broken_stream(status):
    assert Talk((status, {"error": {"message": "No"}})).repairs == set()
    assert Talk((status, {"detail": "No"})).repairs == {"error_shape"}


@pytest.mark.parametrize("fields", [{"n": 2}, {"n": "2"}, {"n_cmpl": 2}])
def test_several_choices_stay_apart_and_all_must_come(fields):
    first, second = (
        chat_chunk({"role": "assistant", "content": text}, "stop", index) for index, text in enumerate("ab")
    )
    assert [mend(first + second + DONE, choice=index, **fields).text for index in (0, 1)] == ["a", "b"]
    assert "broke off" in mend(first, **fields).error
