"""Answers that llama-server throws away over a bad byte. `tests/engines/test_rescue.py` has them on sockets."""

import pytest

from proxy.backends.aborts import ANY_TEXT
from proxy.backends.engine_info import EngineInfo
from tests.support import speech
from tests.support.offline import Talk
from tests.support.transcripts import call


def abort(text):
    return speech.sse({"error": {"code": 500, "message": f"Failed to parse input at pos 22: {text}"}})


@pytest.mark.parametrize("field", ["reasoning_content", "content"])
def test_an_abort_in_reasoning_ends_in_length(field):
    said = "Hm" if field == "reasoning_content" else "<think>Hm"
    answer = Talk(speech.chat_chunk({"role": "assistant", field: said}) + abort("<think>Hm\ufffd")).answer
    assert answer.reasoning == "Hm\ufffd"
    assert answer.finish == "length"


@pytest.mark.parametrize(("tokens", "finish"), [(100, "length"), (50, "stop")])
def test_an_abort_at_the_limit_ends_in_length(tokens, finish):
    body = speech.chat_chunk({"role": "assistant", "content": "a"}) + abort("a\ufffd")
    talk = Talk(body, engine=EngineInfo("llama-server"), questions=lambda *_: {"tokens": [0] * tokens}, max_tokens=100)
    assert talk.answer.finish == finish


def test_no_stop_comes_before_an_error():
    error = speech.sse({"error": {"message": "Boom"}})
    answer = Talk(speech.chat_chunk({"role": "assistant", "content": "a"}, "stop") + error).answer
    assert answer.error == "Boom"
    assert answer.finish is None


@pytest.mark.parametrize("words", ["Failed to parse input at pos 48: a\ufffd", "does not match the expected x format"])
def test_with_no_retries_an_answer_is_generated_once(words):
    talk = Talk((500, {"error": {"message": words}}), stream=False, rule={"retries": 0})
    assert len(talk.requests) == 1


LLAMA_SERVER = EngineInfo("llama-server")
WITHOUT_TEXT = 500, {"error": {"message": "The output does not match the expected peg format"}}
BEGUN = speech.chat_chunk({"role": "assistant", "content": "a"})


def aborted(position, text="a\ufffd"):
    return 500, {"error": {"message": f"Failed to parse input at pos {position}: {text}"}}


@pytest.mark.parametrize("first", [WITHOUT_TEXT, b""], ids=["an error", "an empty stream"])
def test_an_abort_with_no_text_is_asked_again_under_a_grammar_of_valid_text(first):
    talk = Talk(first, "Hi.", engine=LLAMA_SERVER)
    assert talk.answer.text == "Hi."
    assert talk.requests[1] == talk.requests[0] | ANY_TEXT
    assert talk.repairs == {"rescue"}


@pytest.mark.parametrize("constraint", [{"grammar": "own"}, {"response_format": {"type": "json_object"}}])
def test_the_clients_own_constraint_stands(constraint):
    first, second = Talk(WITHOUT_TEXT, "{}", engine=LLAMA_SERVER, **constraint).requests
    assert second == first


def test_it_is_asked_again_once():
    assert len(Talk(WITHOUT_TEXT, engine=LLAMA_SERVER).requests) == 2


@pytest.mark.parametrize(
    ("first", "fields"),
    [
        (WITHOUT_TEXT, {"engine": EngineInfo("vllm")}),
        (WITHOUT_TEXT, {"tools": {"f": {}}, "rule": {"repairs": {"second_try": False}}}),
        (WITHOUT_TEXT, {"rule": {"repairs": {"rescue": False}}}),
        (WITHOUT_TEXT, {"endpoint": "responses", "store": True}),
        (BEGUN + speech.sse(WITHOUT_TEXT[1]), {}),
    ],
)
def test_it_is_not_asked_again(first, fields):
    assert len(Talk(first, "Hi.", **fields).requests) == 1


@pytest.mark.parametrize(
    ("position", "fields", "streams"),
    [
        (22, {"model": "qwen2.5"}, [False]),
        (22, {"chat_template_kwargs": {"enable_thinking": False}}, [False]),
        (22, {}, [False, True]),
        (22, {"model": "qwen2.5", "tools": {"f": {}}}, [False, True]),
        (99, {"model": "qwen2.5"}, [False, True]),
        (99, {"endpoint": "completions"}, [False]),
    ],
)
def test_a_whole_answer_is_asked_for_as_a_stream_where_the_error_may_lack_its_beginning(position, fields, streams):
    talk = Talk(aborted(position), "a\ufffd", stream=False, **fields)
    assert [request["stream"] for request in talk.requests] == streams
    assert talk.answer.text == "a\ufffd"


@pytest.mark.parametrize(
    ("endpoint", "position", "text"),
    [("completions", 0, "Whole"), ("completions", 22, "a\ufffd"), ("chat", 22, "a\ufffd")],
)
def test_a_raw_stream_that_stopped_at_the_byte_is_asked_again_with_no_parser(endpoint, position, text):
    talk = Talk(aborted(position), "Whole", endpoint=endpoint)
    assert talk.answer.text == text
    assert ("chat_parser" in talk.requests[-1]) == (text == "Whole")


@pytest.mark.parametrize(
    "body",
    [
        BEGUN + abort("Other"),
        BEGUN + speech.sse(aborted(0)[1]),
        speech.chat_chunk({"role": "assistant"} | call("{", "f", "a")) + abort("a"),
        speech.chat_chunk({"role": "assistant", "content": "a\udcc3"}) + abort("a\ufffd"),
    ],
    ids=["another text", "cut at the byte", "a native call", "half a character"],
)
def test_the_error_stands_where_its_text_cannot_complete_the_answer(body):
    assert Talk(body).answer.error.startswith("Failed to parse")
