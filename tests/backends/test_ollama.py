"""Ollama's wire form and its context. `tests/engines/test_ollama.py` has the real one."""

import json

import pytest

from proxy.backends.engine_info import EngineInfo, Growth
from proxy.backends.registry import BACKENDS
from tests.support import speech
from tests.support.asking import answered
from tests.support.offline import Talk

OLLAMA = BACKENDS["ollama"]
TOO_LONG = 400, {"error": "the input length exceeds the context length"}


def ollama(present=4096, trained=131072):
    growth = Growth("weights", 4096, trained)
    return EngineInfo("ollama", True, present, limitations=OLLAMA.limitations, growth=growth)


def sizes(talk):
    return [request["options"]["num_ctx"] for request in talk.requests]


def words(tokens):
    return "abc " * tokens


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
def test_every_client_is_sent_to_its_own_chat_endpoint_with_nothing_cut(endpoint):
    talk = Talk("Hi.", endpoint=endpoint, engine=ollama(), think=False)
    assert talk.endpoints == ["ollama_chat"]
    assert talk.answer.text == "Hi."
    assert talk.requests[0]["truncate"] is False
    assert talk.requests[0]["shift"] is False


def test_a_chat_request_arrives_whole():
    function = {"name": "f", "arguments": '{"x": 1}'}
    messages = [
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Look"},
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
            ],
        },
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Hm.",
            "tool_calls": [{"id": "a", "function": function}],
        },
        {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "Done"}]},
    ]
    fields = {
        "max_completion_tokens": 9,
        "stop": "END",
        "reasoning_effort": "xhigh",
        "response_format": {"type": "json_object"},
    }
    (sent,) = Talk("{}", engine=ollama(), messages=messages, **fields).requests
    assert sent["messages"] == [
        {"role": "user", "content": "Look", "images": ["AAAA"]},
        {
            "role": "assistant",
            "content": "",
            "thinking": "Hm.",
            "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": {"x": 1}}}],
        },
        {"role": "tool", "content": "Done", "tool_call_id": "a", "tool_name": "f"},
    ]
    assert sent["options"] == {"stop": ["END"], "num_predict": 9, "num_ctx": 4096}
    assert sent["think"] == "high"
    assert sent["format"] == "json"


def test_a_schema_is_said_in_the_keywords_that_it_keeps():
    tree = {"type": "object", "properties": {"child": {"$ref": "#/$defs/Tree"}}}
    properties = {
        "a": {"$ref": "#/$defs/Tree"},
        "b": {"oneOf": [{"const": 1}, {"type": "string", "pattern": "x"}]},
        "c": True,
    }
    request = speech.request("chat", tools={"f": properties})
    request["tools"][0]["function"]["parameters"]["$defs"] = {"Tree": tree}
    (sent,) = Talk("Hi.", engine=ollama(), request=request).requests
    assert sent["tools"][0]["function"]["parameters"]["properties"] == {
        "a": {"type": "object", "properties": {"child": {"description": "($ref: #/$defs/Tree)"}}},
        "b": {"anyOf": [{"enum": [1]}, {"type": "string", "description": "(pattern: x)"}]},
        "c": {},
    }


def test_a_chat_stream_gets_logprobs_and_no_usage_that_it_did_not_ask_for():
    line = json.loads(speech.whole("ollama_chat", "Hi")) | {"logprobs": [{"token": "Hi", "logprob": -1}]}
    talk = Talk(speech.dump(line) + b"\n", engine=ollama(), logprobs=True)
    assert b'"logprobs":{"content":[{"token":"Hi"' in talk.body
    assert talk.answer.usage is None


@pytest.mark.parametrize(
    ("tokens", "present", "trained", "size"),
    [
        (100, 4096, None, 4096),
        (5000, 4096, None, 8192),
        (20_000, 4096, None, 32768),
        (100, 20000, None, 20000),
        (20_000, 4096, 24000, 24000),
        (90_000, 4096, None, 65536),
        (90_000, 131072, None, 131072),
    ],
)
def test_the_context_grows_in_one_step_and_never_shrinks(tokens, present, trained, size):
    assert sizes(Talk("Hi.", engine=ollama(present, trained), prompt=words(tokens), max_tokens=500)) == [size]


def test_it_grows_further_if_the_estimate_was_too_low_and_then_reports_the_overflow():
    talk = Talk(TOO_LONG, engine=ollama(), max_tokens=9, rule={"max_context": 16384})
    assert sizes(talk) == [4096, 8192, 16384]
    assert "maximum context length is 16384" in talk.answer.error


@pytest.mark.parametrize(("then", "status"), [("Hi.", 200), (TOO_LONG, 400)])
def test_a_size_that_will_not_load_falls_back(then, status):
    talk = Talk(
        (500, {"error": "model requires more system memory"}), then, engine=ollama(), prompt=words(4000), max_tokens=500
    )
    assert sizes(talk) == [8192, 4096]
    assert talk.status == status


def test_its_own_clients_settings_stand():
    options = {"num_ctx": 512, "num_gpu": 3}
    talk = Talk(TOO_LONG, endpoint="ollama_chat", engine=ollama(), options=options, truncate=True, prompt=words(9000))
    (sent,) = talk.requests
    assert sent["options"] == options
    assert sent["truncate"] is True


@pytest.mark.parametrize(("version", "is_too_old"), [("0.12.5", True), ("0.12.6", False), ("0.0.0", False)])
def test_a_release_without_the_switches_is_named(version, is_too_old):
    identity = answered(OLLAMA.identify("m"), lambda question: {"version": version})
    assert (version in identity.warning) == is_too_old
