"""Skimming is a cache: with it and without it, the client must get the same, at the same time."""

import json
import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.exchange.skimmer import Skimmer
from proxy.protocols.chat.decoder import ChatDecoder
from proxy.wire.stencil import Stencil
from tests.support import speech, transcripts, vocabulary
from tests.support.hearing import hear
from tests.support.offline import TRANSLATED, exchange_for, run
from tests.support.speech import chat_chunk
from tests.support.transcripts import call, named

PLAIN = ["One", " two", ".", "\n", " é", "\u2028", "a <", "<", " b", '"', "\\", "\udcc3", "\udca9", ""]
AS_IN_THE_ENVELOPE = ["m", "c1", "content", "text", "index", ",", ":"]
MARKS = ["<think>", "</think>", "<|im_end|>", "<|im", '<tool_call>\n{"name": "f", "arguments": {"x": "', '"}}', '"}']
CHAT_SHAPES = [
    lambda text: chat_chunk({"content": text}),
    lambda text: chat_chunk({"content": text}, vendor={"node": 7}),
    lambda text: chat_chunk({"content": text}, usage={"prompt_tokens": 1, "completion_tokens": 1}),
    lambda text: chat_chunk({"content": text}, index=1),
    lambda text: chat_chunk({"content": text}, "stop"),
    lambda text: chat_chunk({"content": text}).replace(b"\n", b"\r\n"),
    lambda text: chat_chunk({"content": text})[:-1],
    lambda text: b"id: 1\n" + chat_chunk({"content": text}),
    lambda text: b"data: %b\n\n" % json.dumps({"id": "c1", "choices": [{"delta": {"content": text}}]}).encode(),
    lambda text: chat_chunk({"role": "assistant", "content": text}),
    lambda text: chat_chunk({"content": [{"type": "text", "text": text}]}),
    lambda text: chat_chunk({"reasoning_content": text}),
    lambda text: chat_chunk({"reasoning_content": text, "reasoning": text}),
    lambda text: chat_chunk({"reasoning_content": "Hm", "content": text}),
    lambda text: chat_chunk(call(text)),
    lambda text: chat_chunk(call(text, index=None)),
    lambda text: chat_chunk(call(text, "f", "a")),
]
MESSAGES_SHAPES = [
    lambda text, index=index, kind=kind, key=key: named(
        "content_block_delta", index=index, delta={"type": kind, key: text}
    )
    for index in (0, 1)
    for kind, key in (("text_delta", "text"), ("thinking_delta", "thinking"), ("input_json_delta", "partial_json"))
]
OPEN_CALL = chat_chunk(call('{"x": "', "f", "a"))


@st.composite
def reads_of(draw, protocol):
    """Runs of like events, with other events between them."""
    shapes = st.sampled_from(CHAT_SHAPES if protocol == "chat" else MESSAGES_SHAPES)
    texts = st.lists(st.sampled_from(PLAIN * 2 + AS_IN_THE_ENVELOPE + MARKS), min_size=4, max_size=12)
    others = st.sampled_from(transcripts.EVENTS[protocol] + [OPEN_CALL] * 20 * (protocol == "chat"))
    events = [speech.events(protocol, [])[0]]
    for _ in range(draw(st.integers(1, 4))):
        events += [*draw(st.lists(others, max_size=1)), *map(draw(shapes), draw(texts))]
    size = draw(st.sampled_from([1, 1, 3, 100]))
    return [b"".join(events[at : at + size]) for at in range(0, len(events), size)] + transcripts.EVENTS[protocol][-2:]


def course(reads, endpoint, **fields):
    """Return what the client is told after each read, the repairs, and the count of events."""
    exchange = exchange_for(endpoint, tools=vocabulary.TOOLS, **fields)
    attempt = exchange.step
    sent = [exchange.feed(data) for data in reads if exchange.step is attempt]
    sent.append(run(exchange, []))
    told = [[json.loads(value) for value in re.findall(rb"\{.*\}", data)] for data in sent]
    return told, set(exchange.tally), attempt.events


def assert_same_without_skimming(reads, endpoint, **fields):
    with mock.patch.object(Skimmer, "of", return_value=None):
        expected = course(reads, endpoint, **fields)
    assert course(reads, endpoint, **fields) == expected


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
@settings(max_examples=settings().max_examples * 3)
@given(reads=reads_of("chat"), choices=st.sampled_from([1, 1, 2]))
def test_skimming_changes_nothing_in_a_chat_stream(endpoint, reads, choices):
    assert_same_without_skimming(reads, endpoint, rule=TRANSLATED, n=choices if endpoint == "chat" else 1)


@settings(max_examples=settings().max_examples * 3)
@given(reads_of("messages"))
def test_skimming_changes_nothing_in_a_messages_stream(reads):
    assert_same_without_skimming(reads, "messages")


@pytest.mark.parametrize("before", [{"reasoning_content": "Hm."}, {"content": "<think>"}])
def test_a_loop_is_noticed_at_the_same_token(before):
    reads = [chat_chunk(before), *[chat_chunk(dict.fromkeys(before, word)) for word in ("Wait", " a <", " no. ")] * 900]
    assert_same_without_skimming(reads, "chat", rule={"retries": 1})
    assert course(reads, "chat", rule={"retries": 1})[2] < len(reads)


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
@pytest.mark.parametrize("in_one_read", [False, True])
@pytest.mark.parametrize(
    ("opening", "delta"),
    [
        ({"content": "So"}, lambda text: {"content": text}),
        ({"content": "So"}, lambda text: {"role": "assistant", "content": text}),
        ({"content": "<think>"}, lambda text: {"content": text}),
        ({"content": '<tool_call>{"name": "f", "arguments": {"x": "'}, lambda text: {"content": text}),
        ({"reasoning_content": "So"}, lambda text: {"reasoning_content": text}),
        (call('{"x": "', "f", "a"), call),
    ],
)
def test_few_of_a_run_of_like_events_are_decoded(endpoint, in_one_read, opening, delta):
    events = [chat_chunk(opening), *(chat_chunk(delta(f" {number}")) for number in range(200))]
    with mock.patch.object(ChatDecoder, "decode", autospec=True, side_effect=ChatDecoder.decode) as decode:
        course([b"".join(events)] if in_one_read else events, endpoint, rule=TRANSLATED)
    assert decode.call_count < 20


def test_healthy_events_keep_their_own_spelling_after_one_that_was_rewritten():
    def spaced(text):
        return b"data: %b\n\n" % json.dumps(json.loads(chat_chunk({"content": text})[6:])).encode()

    exchange = exchange_for()
    for event in (chat_chunk({"role": "assistant"}), *map(spaced, ("One", " a <", " b"))):
        exchange.feed(event)
    for event in map(spaced, (" é", " c", " é", "\n")):
        assert exchange.feed(event) == event


@pytest.mark.parametrize(
    ("gap", "text"),
    [(b'x","content":"<|im_start|>', ""), (b"x\ny", "x\ny"), (b"\xff", "\ufffd"), (b"\\u003c|im_start|>", "")],
)
def test_only_a_valid_string_fits_the_gap_and_it_is_read_as_what_it_says(gap, text):
    opening, *events, closing = speech.events("chat", ["One", " two", " three.", "@"])
    events[-1] = events[-1].replace(b"@", gap)
    assert hear("chat", run(exchange_for(), [opening, *events, closing])).text == f"One two three.{text}"


def test_line_separators_stay_escaped_for_an_ollama_client():
    sent = run(exchange_for("ollama_chat", TRANSLATED), speech.events("chat", ["One", " two", " three", "\u2028"]))
    assert rb'"\u2028"' in sent


def test_another_field_is_not_taken_for_a_text_that_is_spelt_with_escapes():
    opening, first, closing = speech.events("chat", ["So "])
    event = chat_chunk({"content": "@"}, vendor=1).replace(b"@", rb"\u006d")  # as is the model's name
    reads = [opening, first, event, event.replace(b'"m"', b'"other"'), closing]
    assert hear("messages", run(exchange_for("messages", TRANSLATED), reads)).text == "So mm"


@pytest.mark.parametrize("endpoint", ["chat", "messages"])
@pytest.mark.parametrize("opening", ["So", '<tool_call>{"name": "f", "arguments": {"x": "'])
def test_few_of_a_run_of_like_events_are_encoded(endpoint, opening):
    events = [chat_chunk({"content": text}) for text in (opening, *(f" {number}" for number in range(200)))]
    encoder = type(exchange_for(endpoint).reply.encoder)
    with mock.patch.object(encoder, "write", autospec=True, side_effect=encoder.write) as write:
        course(events, endpoint, rule=TRANSLATED)
    assert write.call_count < 20


def test_it_gives_up_on_an_engine_whose_events_all_differ():
    events = [chat_chunk({"content": f" {number}"}, created=number) for number in range(200)]
    with mock.patch.object(Stencil, "around", side_effect=Stencil.around) as around:
        course(events, "chat")
    assert around.call_count < 20


@pytest.mark.parametrize("endpoint", ["responses", "ollama_chat"])
def test_it_never_begins_on_a_protocol_whose_events_all_differ(endpoint):
    exchange = exchange_for(endpoint)
    assert Skimmer.of(exchange.step, exchange.reply) is None
