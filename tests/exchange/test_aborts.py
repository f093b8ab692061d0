"""Answers that llama-server throws away over a bad byte. `tests/engines/test_rescue.py` has them on sockets."""

import pytest

from proxy.backends.engine_info import EngineInfo
from tests.support import speech
from tests.support.offline import Talk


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
