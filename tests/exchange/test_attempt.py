"""How the end of an engine's response, and its errors, reach the client."""

import json

import pytest

from tests.support import speech
from tests.support.hearing import hear
from tests.support.offline import TRANSLATED, Broken, Talk, exchange_for, run
from tests.support.transcripts import named

ONCE = {"retries": 0}
WELL_MADE = {"error": {"message": "No.", "type": "invalid_request_error", "param": None, "code": None}}


def test_a_refusal_that_is_no_json_keeps_its_words():
    assert Talk((502, b"Bad gateway\n"), rule=ONCE).answer.error == "Bad gateway"


def test_one_with_no_words_is_given_its_status():
    assert Talk((502, b""), rule=ONCE).answer.error == "The engine answered with status 502."


def test_a_well_made_refusal_is_the_engines_own():
    assert Talk((400, WELL_MADE)).exchange.reply.whole.is_engines


def test_a_mended_answer_keeps_its_status():
    assert Talk((201, "Hi.<|im_end|>"), stream=False).status == 201


@pytest.mark.parametrize("endpoint", ["chat", "ollama_chat"])
def test_a_stream_that_answers_a_request_for_a_whole_response_is_assembled(endpoint):
    talk = Talk(b"".join(speech.events(endpoint, ["a", "b"])), endpoint=endpoint, stream=False)
    assert talk.answer.text == "ab"
    assert talk.repairs == {"framing"}


def test_a_whole_response_with_a_raw_line_end_is_mended_as_one():
    talk = Talk(speech.whole("chat", "a@b").replace(b"@", b"\n"), stream=False)
    assert talk.answer.text == "a\nb"
    assert talk.repairs == {"json"}


def test_an_empty_body_has_no_framing_to_mend():
    assert Talk(b"", stream=False, rule=ONCE).repairs == {"broken_stream"}


@pytest.mark.parametrize("endpoint", ["chat", "messages", "responses"])
def test_a_healthy_terminator_is_the_engines_own(endpoint):
    *events, last = b"".join(speech.events(endpoint, ["a"])).rpartition(b"data: ")
    odd_spelling = b"".join(events) + b" " + last
    assert run(exchange_for(endpoint), [odd_spelling]) == odd_spelling


def test_a_missing_terminator_is_made_up_for():
    body = b"".join(speech.events("messages", ["a"])).removesuffix(named("message_stop"))
    talk = Talk(body, endpoint="messages")
    assert talk.body.endswith(named("message_stop"))
    assert talk.repairs == {"envelope"}


def test_a_terminator_before_any_answer_ends_nothing():
    assert Talk(speech.DONE + b"".join(speech.events("chat", ["a"])), rule=ONCE).answer.text == "a"


@pytest.mark.parametrize(("wrap", "is_whole"), [(bytes, True), (Broken, False)])
def test_a_protocol_with_no_terminator_may_give_fewer_choices_if_it_ends_in_good_order(wrap, is_whole):
    talk = Talk(wrap(b"".join(speech.events("llamacpp", ["a"]))), endpoint="llamacpp", n_cmpl=2, rule=ONCE)
    assert (talk.answer.error is None) == is_whole


@pytest.mark.parametrize("streams", [True, False])
def test_the_driver_is_told_how_many_bytes_wait(streams):
    exchange = exchange_for(stream=streams)
    exchange.feed(b'data: {"a')
    assert exchange.step.held == len(b'data: {"a')


@pytest.mark.parametrize("before", [b"", speech.events("chat", [])[0]])
def test_a_well_made_error_event_goes_on_in_its_own_bytes(before):
    body = before + b"data: %b\n\n" % json.dumps(WELL_MADE).encode()
    talk = Talk(body, rule=ONCE)
    assert talk.body.startswith(body)
    assert talk.repairs == set()


def test_an_error_behind_held_text_is_an_event_even_if_nothing_has_gone_out():
    body = speech.chat_chunk({"content": "Hm"}) + speech.sse(WELL_MADE)
    exchange = exchange_for("ollama_chat", rule=TRANSLATED, model="Qwen3.5-9B")
    assert hear("ollama_chat", run(exchange, [body])).text == "Hm"


def test_the_engines_finish_word_is_read_in_its_own_protocol():
    assert Talk("Hi.", endpoint="messages", rule=TRANSLATED).repairs == {"translation", "usage"}


@pytest.mark.parametrize(
    ("value", "repairs"),
    [
        (rb'"\ud83d"', {"utf8"}),
        (rb'"\ude00"', {"utf8"}),
        (rb'"\ud83d\n"', {"utf8"}),
        (rb'"\ud83d and more"', {"utf8"}),
        (b"NaN", {"json"}),
        (rb'["\ud83d\ude00", "\\ud83d", NaN]', {"json"}),
        (rb'["\ud83d", NaN]', {"utf8", "json"}),
    ],
)
def test_half_a_character_counts_as_utf8_wherever_it_stands(value, repairs):
    body = speech.chat_stream({"content": "a", "vendor": "VALUE"}).replace(b'"VALUE"', value)
    assert Talk(body).repairs == repairs
