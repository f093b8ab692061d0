"""Ollama's wire form and its context. `tests/engines/test_ollama.py` has the real one."""

import json
from dataclasses import replace

import pytest

from proxy.backends.context_growth import size_for
from proxy.backends.engine_info import EngineInfo, Growth
from proxy.backends.identity import Identity
from proxy.backends.ollama.wire_form import from_chat
from proxy.backends.registry import BACKENDS
from proxy.repairs.request.limitations import Quirk
from tests.support import speech
from tests.support.asking import Script, answered
from tests.support.offline import Talk

OLLAMA = BACKENDS["ollama"]
TOO_LONG = 400, {"error": "the input length exceeds the context length"}


def ollama(present=4096, trained=131072):
    growth = Growth("weights", 4096, trained)
    return EngineInfo("ollama", is_local=True, context_size=present, limitations=OLLAMA.limitations, growth=growth)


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


@pytest.mark.parametrize(
    ("version", "is_too_old"),
    [("0.12.5", True), ("0.12.6", False), ("0.0.0", False), ("0.0.0-rc1", False), ("0.9", False), ("0.11.9", True)],
)
def test_a_release_without_the_switches_is_named(version, is_too_old):
    identity = answered(OLLAMA.identify("m"), lambda question: {"version": version})
    assert (version in identity.warning) == is_too_old


@pytest.mark.parametrize(
    ("fields", "think"),
    [
        ({}, None),
        ({"chat_template_kwargs": {"enable_thinking": True}}, True),
        ({"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "high"}, False),
        ({"reasoning_effort": "none"}, False),
    ],
)
def test_each_thinking_switch_is_said_as_its_own(fields, think):
    assert from_chat({"messages": []} | fields).get("think") is think


@pytest.mark.parametrize(
    "form", [{"type": "json_schema", "json_schema": {"schema": {"a": 1}}}, {"type": "json_object", "schema": {"a": 1}}]
)
def test_a_requested_schema_is_its_format(form):
    assert from_chat({"messages": [], "response_format": form})["format"] == {"a": 1}


@pytest.mark.parametrize(
    ("fields", "quirks", "size"),
    [({}, set(), 16384), ({"think": False}, set(), 4096), ({}, {Quirk.NO_THINKING}, 4096)],
)
def test_a_model_that_may_think_gets_more_room(fields, quirks, size):
    engine = replace(ollama(), limitations=frozenset(quirks))
    talk = Talk("Hi.", endpoint="ollama_chat", engine=engine, **fields)
    assert sizes(talk) == [size]
    assert ("context_size" in talk.repairs) == (size > 4096)


def test_a_power_of_two_that_just_holds_it_is_enough():
    assert size_for(8000, 192, 4096, 65536, may_think=False) == 8192


def test_a_clients_own_larger_context_is_no_repair():
    assert Talk("Hi.", endpoint="ollama_chat", engine=ollama(), options={"num_ctx": 9000}).repairs == set()


def test_a_request_to_load_the_model_keeps_the_present_size():
    assert sizes(Talk("", endpoint="ollama_chat", engine=ollama(), messages=[], check=False)) == [4096]


def test_no_size_is_sent_where_none_is_known():
    assert OLLAMA.with_context({}, None) == {"truncate": False, "shift": False}


def test_a_raw_prompt_keeps_its_endpoint():
    assert Talk("Hi.", endpoint="ollama_generate", engine=ollama()).endpoints == ["ollama_generate"]


def test_a_parser_failure_is_not_taken_for_a_size_that_will_not_load():
    talk = Talk((500, {"error": "error parsing tool call"}), engine=ollama(), prompt=words(4000), max_tokens=500)
    assert set(sizes(talk)) == {8192}


def serving(loaded=(), **shown):
    """`loaded` holds a name and a size for each model. `m` and `twin` share their weights."""
    sizes_by_name = dict(loaded)

    def show(body):
        digest = "other" if body["model"] == "other" else "own"
        about = {"general.architecture": "a", "a.context_length": 32768}
        return {"modelfile": f"FROM /blobs/sha256-{digest}", "model_info": about} | shown

    def load(body):
        sizes_by_name[f"{body['model']}:latest"] = 2048
        return {}

    def running(_):
        return {"models": [{"name": name, "context_length": size} for name, size in sizes_by_name.items()]}

    return Script({"/api/show": show, "/api/generate": load, "/api/ps": running})


def described(engine):
    return engine.run(OLLAMA.describe_engine(Identity("ollama"), "m", EngineInfo("ollama")))


@pytest.mark.parametrize(
    ("loaded", "parameters", "size", "is_loaded_by_us"),
    [
        ([], "", 2048, True),
        ([("other", 8192)], "", 2048, True),
        ([("twin", 8192)], "", 8192, False),
        ([], "num_ctx 16384", 16384, False),
        ([("twin", 8192)], "num_ctx 4096", 8192, False),
        ([], "num_ctx 99999", 32768, False),
    ],
)
def test_the_size_is_never_below_what_is_loaded_or_the_modelfile_sets(loaded, parameters, size, is_loaded_by_us):
    engine = serving(loaded, parameters=parameters)
    assert described(engine).context_size == size
    assert bool(engine.bodies_at("/api/generate")) == is_loaded_by_us


def test_a_probe_renders_only_and_in_the_present_size():
    engine = serving()
    described(engine)
    (probe, *_) = engine.bodies_at("/api/chat")
    assert probe["_debug_render_only"] is True
    assert probe["options"] == {"num_predict": 1, "num_ctx": 2048}


def test_what_may_load_the_model_is_given_time_and_does_not_stream():
    engine = serving()
    described(engine)
    loading = [question for question in engine.questions if question.path in ("/api/chat", "/api/generate")]
    assert all(question.may_load for question in loading)
    assert {question.body["stream"] for question in loading} == {False}


@pytest.mark.parametrize("engine", [serving(remote_host="https://host.example"), Script({})])
def test_a_hosted_or_missing_model_is_not_probed(engine):
    described(engine)
    assert [question.path for question in engine.questions] == ["/api/show"]


def test_a_capability_that_is_not_listed_is_a_limitation():
    assert described(serving(capabilities=["tools", "thinking"])).limitations == {Quirk.NO_IMAGES}


def test_the_vocabulary_is_asked_for_in_full():
    engine = serving()
    engine.run(OLLAMA.describe_model(Identity("ollama"), "m", ollama()))
    assert engine.bodies_at("/api/show") == [{"model": "m", "verbose": True}]
