"""What becomes of a request that the engine refuses."""

import pytest

from proxy.exchange.engine_info import EngineInfo
from tests.support import speech
from tests.support.offline import Broken, Talk

LATE_SYSTEM = [{"role": "user", "content": "a"}, {"role": "system", "content": "b"}]


def refusal(words, status=400):
    return status, {"error": {"message": words}}


def test_a_refusal_that_is_sent_as_a_500_is_mended():
    talk = Talk(refusal("System message must be at the beginning.", 500), "Hi.", messages=LATE_SYSTEM)
    assert talk.answer.text == "Hi."
    assert [message["role"] for message in talk.requests[1]["messages"]] == ["user", "user"]


def test_a_hosted_engines_refusal_stands():
    hosted = EngineInfo(is_local=False)
    talk = Talk(refusal("No."), "Hi.", endpoint="messages", engine=hosted, messages=LATE_SYSTEM)
    assert talk.status == 400
    assert talk.endpoints == ["messages"]


def test_a_429_never_becomes_an_overflow():
    words = "Your request exceeds the context budget of this minute."
    talk = Talk(refusal(words, 429))
    assert talk.status == 429
    assert talk.answer.error == words


@pytest.mark.parametrize("prompt_tokens", [4096, 5000])
def test_a_lowered_limit_stays_positive(prompt_tokens):
    words = f"'max_tokens' is too large: 99. This model's maximum context length is 4096 tokens and your request has {prompt_tokens} input tokens"
    talk = Talk(refusal(words), "Hi.", max_tokens=99)
    assert len(talk.requests) == 1
    assert talk.answer.error.startswith("prompt is too long")


def test_a_refused_max_tokens_becomes_max_completion_tokens():
    words = "Unsupported parameter: 'max_tokens' is not supported with this model."
    talk = Talk(refusal(words), "Hi.", max_tokens=7)
    assert talk.requests[1]["max_completion_tokens"] == 7
    assert "max_tokens" not in talk.requests[1]


@pytest.mark.parametrize(("is_parallel", "status"), [(False, 400), (True, 200)])
def test_a_ban_on_parallel_calls_is_never_removed(is_parallel, status):
    def engine(request):
        return refusal("Unknown parameter: parallel_tool_calls") if "parallel_tool_calls" in request else "Hi."

    assert Talk(engine, tools={"f": {}}, parallel_tool_calls=is_parallel).status == status


def test_llama_cpp_pythons_broken_stream_reveals_its_overflow():
    def engine(request):
        return Broken(b"") if request["stream"] else refusal("Requested tokens (900) exceed context window of 512")

    talk = Talk(engine, engine=EngineInfo("llama-cpp-python"))
    assert talk.status == 400
    assert "maximum context length is 512" in talk.answer.error


def test_a_filtered_answer_is_a_refusal_in_messages():
    filtered = speech.chat_stream({"content": "I"}, finish="content_filter")
    assert Talk(filtered, endpoint="messages", rule={"protocol": "chat"}).answer.finish == "refusal"
