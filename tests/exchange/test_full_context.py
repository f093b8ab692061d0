"""What agents need in order to recover from a full context: the right error, and usage."""

import json

import pytest

from proxy.backends.engine_info import EngineInfo
from proxy.exchange.usage import estimate
from tests.support import speech
from tests.support.offline import TRANSLATED, Talk
from tests.support.transcripts import call

RUNS_ON = "It is done.<|im_end|>\n<|im_start|>user\nMore and more"
OVERFLOWS = [
    {
        "error": {
            "code": 400,
            "type": "exceed_context_size_error",
            "message": "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
        }
    },
    {
        "error": {
            "code": 400,
            "message": "This model's maximum context length is 4096 tokens. However, your prompt contains at least 4097 input tokens",
        }
    },
    {
        "object": "error",
        "code": 400,
        "message": "The input (5000 tokens) is longer than the model's context length (4096 tokens).",
    },
    {"error": {"message": "Requested tokens (5000) exceed context window of 4096"}},
]


@pytest.mark.parametrize("error", OVERFLOWS)
@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
@pytest.mark.parametrize("is_in_stream", [False, True])
def test_an_overflow_is_a_400_in_the_words_that_agents_know(error, endpoint, is_in_stream):
    talk = Talk(speech.sse(error) if is_in_stream else (400, error), endpoint=endpoint, rule=TRANSLATED, max_tokens=100)
    message = talk.answer.error
    own = error.get("error", error)["message"]
    assert talk.status == 400
    assert message.startswith("prompt is too long")
    assert own in message
    assert "maximum context length is 4096 tokens" in message
    assert endpoint not in ("chat", "responses") or json.loads(talk.body)["error"]["code"] == "context_length_exceeded"


def test_with_the_repair_off_the_engines_error_stands():
    assert Talk((400, OVERFLOWS[0]), rule={"repairs": {"overflow": False}}).body == speech.dump(OVERFLOWS[0])


@pytest.mark.parametrize(
    ("words", "lowered"),
    [
        ("max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=4096.", None),
        (
            "'max_tokens' is too large: 32000. This model's maximum context length is 4096 tokens and your request has 96 input tokens",
            4000,
        ),
        (
            "Requested token count exceeds the model's maximum context length of 4096 tokens. You requested a total of 32096 tokens: 96 tokens from the input messages and 32000 tokens for the completion.",
            4000,
        ),
        ("max_tokens is too large: 32000. This model supports at most 16384 completion tokens", 16384),
    ],
)
@pytest.mark.parametrize("endpoint", ["chat", "messages"])
def test_a_limit_that_alone_causes_a_refusal_is_lowered(words, lowered, endpoint):
    refusal = 400, {"error": {"message": words}}
    talk = Talk(refusal, "Hi.", endpoint=endpoint, max_tokens=32000)
    assert talk.answer.text == "Hi."
    assert talk.requests[1].get("max_tokens") == lowered
    assert "max_tokens" in talk.repairs
    assert (
        Talk(refusal, "Hi.", endpoint=endpoint, max_tokens=32000, rule={"repairs": {"max_tokens": False}}).status == 400
    )


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
def test_usage_is_supplied_after_a_hang_up(endpoint):
    def count(path, body):
        return {"count": 700 if "messages" in body else 9}

    fields = {"endpoint": endpoint, "stream_options": {"include_usage": True}, "rule": TRANSLATED}
    assert Talk(RUNS_ON, engine=EngineInfo("vllm"), questions=count, **fields).answer.usage == (700, 9)
    estimated = Talk(RUNS_ON, prompt="word " * 800, **fields)
    assert 900 < estimated.answer.usage[0] < 1200
    assert estimated.answer.usage[1] > 2
    assert "usage" in estimated.repairs


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE[1:])
def test_a_native_stream_gets_it_too(endpoint):
    assert all(Talk(RUNS_ON, endpoint=endpoint).answer.usage)


def test_a_chat_stream_gets_none_unasked_or_with_the_repair_off():
    assert Talk(RUNS_ON).answer.usage is None
    assert (
        Talk(RUNS_ON, stream_options={"include_usage": True}, rule={"repairs": {"usage": False}}).answer.usage is None
    )


def test_an_overflow_that_is_in_those_words_already_is_untouched():
    error = {"error": {"message": "This model's maximum context length is 9 tokens", "code": "context_length_exceeded"}}
    assert Talk((400, error)).body == speech.dump(error)
    assert Talk((500, error)).status == 400
    assert Talk((400, error), endpoint="responses", rule=TRANSLATED).answer.error.startswith("prompt is too long")


ASKS_FOR_USAGE = {"stream_options": {"include_usage": True}}


@pytest.mark.parametrize(("kind", "is_supplied"), [("llama-cpp-python", True), ("unknown", False)])
def test_a_native_stream_without_usage_gets_it_only_from_an_engine_that_never_sends_it(kind, is_supplied):
    assert (Talk("Hi.", engine=EngineInfo(kind), **ASKS_FOR_USAGE).answer.usage is not None) == is_supplied


def test_a_raw_prompt_is_counted_as_text():
    def count(_, body):
        return {"count": len(body["prompt"])}

    talk = Talk(RUNS_ON, endpoint="completions", engine=EngineInfo("vllm"), questions=count, **ASKS_FOR_USAGE)
    assert talk.answer.usage[0] == len("Hello")


@pytest.mark.parametrize(("data", "tokens"), [(b"", 0), (b"a", 1), (b"abcd", 1), (b"abcde", 2), (b"A" * 8000, 2000)])
def test_an_estimate_rounds_up(data, tokens):
    assert estimate(data) == tokens


@pytest.mark.parametrize("label", [b"base64, ", b'"images"'])
def test_a_picture_is_not_counted_by_its_bytes(label):
    assert estimate(label + b"A" * 400_000) == 1002


def test_an_estimate_counts_reasoning_and_native_calls():
    stream = speech.chat_stream({"reasoning_content": "a" * 400}, call(f'{{"x": "{"b" * 389}"}}', "f", "a"))
    assert Talk(stream, endpoint="messages", rule=TRANSLATED).answer.usage[1] == 200
