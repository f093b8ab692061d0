import pytest

from proxy.backends.aborts import NO_PARSER
from proxy.backends.engine_info import EngineInfo
from proxy.backends.identity import Identity
from proxy.backends.questions import LIST
from proxy.backends.registry import BACKENDS
from proxy.repairs.request.limitations import Quirk
from tests.support import speech
from tests.support.asking import Script
from tests.support.offline import Talk

LLAMA_SERVER = EngineInfo("llama-server", limitations=BACKENDS["llama-server"].limitations | {Quirk.NO_IMAGES})
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
READ = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "read", "input": {}}]}


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
def test_it_is_always_asked_in_chat_form(endpoint):
    assert Talk("Hi.", endpoint=endpoint, engine=LLAMA_SERVER).endpoints == ["chat"]


def test_the_effort_and_bare_json_are_said_as_it_reads_them():
    fields = {"reasoning": {"effort": "high"}, "text": {"format": {"type": "json_object"}}}
    (sent,) = Talk("{}", endpoint="responses", engine=LLAMA_SERVER, **fields).requests
    assert sent["chat_template_kwargs"]["reasoning_effort"] == "high"
    assert sent["response_format"]["schema"] == {"type": "object"}


def test_an_image_in_a_result_becomes_a_note_in_that_result():
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [IMAGE]}]}
    talk = Talk("Hi.", endpoint="messages", engine=LLAMA_SERVER, tools={"read": {}}, messages=[READ, result])
    last = talk.requests[0]["messages"][-1]
    assert last["role"] == "tool"
    assert "can't see images" in last["content"]


@pytest.mark.parametrize(
    ("fields", "later", "status"),
    [
        ({}, [], 400),
        ({"tools": {"read": {}}, "tool_choice": {"type": "any"}}, [], 400),
        ({"tools": {"read": {}}}, [], 200),
        ({}, [{"role": "assistant", "content": "No."}, {"role": "user", "content": "Fine."}], 200),
    ],
)
def test_an_image_is_refused_only_where_the_answer_would_be_made_up(fields, later, status):
    messages = [{"role": "user", "content": [IMAGE]}, *later]
    assert Talk("Hi.", endpoint="messages", engine=LLAMA_SERVER, messages=messages, **fields).status == status


BACKEND = BACKENDS["llama-server"]
PROPS = {"default_generation_settings": {"n_ctx": 4096}, "model_path": "/models/a.gguf"}
IDLE = {LIST: [{"is_processing": False}] * 2}
GO = {"model": "m", "messages": [speech.said("user", "Go")]}


def identity_of(props, meta=None):
    listing = {"data": [{"id": "alias", "meta": meta}]}
    return Script({"/props": props, "/v1/models": listing}).run(BACKEND.identify("m"))


def test_it_tells_its_context():
    assert identity_of(PROPS).context_size == 4096


def test_a_sleeping_one_has_no_fingerprint():
    assert identity_of(PROPS | {"is_sleeping": True}).fingerprint is None


@pytest.mark.parametrize(("meta", "names"), [(None, {"a.gguf"}), ({"n_vocab": 9}, {"a.gguf", "alias"})])
def test_an_alias_names_the_model_only_beside_its_shape(meta, names):
    assert identity_of(PROPS, meta).fingerprint.names == names


@pytest.mark.parametrize(("props", "is_loaded"), [(PROPS, True), ({}, False)])
def test_a_router_is_asked_about_the_model_without_loading_it(props, is_loaded):
    engine = Script({"/props": {"role": "router"}, "/props?model=m&autoload=false": props})
    assert (engine.run(BACKEND.identify("m")).fingerprint is not None) == is_loaded


@pytest.mark.parametrize(("query", "paths"), [("", ["/tokenize"]), ("?model=m", ["/props?model=m", "/tokenize"])])
def test_a_model_is_given_time_to_load_or_wake(query, paths):
    engine = Script({})
    engine.run(BACKEND.load(Identity("llama-server", query=query), "m"))
    assert [question.path for question in engine.questions if question.may_load] == paths


@pytest.mark.parametrize(
    ("facts", "quirk", "holds"),
    [
        ({"modalities": {"vision": False}}, Quirk.NO_IMAGES, True),
        ({"modalities": {"vision": True}}, Quirk.NO_IMAGES, False),
        ({}, Quirk.NO_IMAGES, False),
        ({"chat_template": "{{ reasoning_effort }}"}, Quirk.EFFORT_IN_TEMPLATE_OPTIONS, True),
        ({"chat_template": "{{ messages }}"}, Quirk.EFFORT_IN_TEMPLATE_OPTIONS, False),
        ({}, Quirk.EFFORT_IN_TEMPLATE_OPTIONS, True),
    ],
)
def test_its_properties_tell_what_the_model_takes(facts, quirk, holds):
    engine = EngineInfo("llama-server", limitations=BACKEND.limitations)
    described = Script({}).run(BACKEND.describe_engine(Identity("llama-server", facts=facts), "m", engine))
    assert (quirk in described.limitations) == holds


def test_special_tokens_are_those_that_are_one_piece_only_when_parsed():
    vocabulary = {0: "<|first|>", 1: "<b>", 2: "word", 3: "<>", 20000: "[LAST]"}
    special = ["<|first|>", "word", "<>", "[LAST]", "<|in_template|>"]

    def tokenize(body):
        if not body.get("with_pieces"):
            return {}
        whole = ["<b>", *special] if body.get("parse_special") else ["<b>"]
        pieces = [vocabulary.get(item) or (item if item in whole else "a") for item in body["content"]]
        return {"tokens": [{"piece": piece} for piece in pieces]}

    facts = {"meta": {"n_vocab": 20001}, "chat_template": "<|in_template|> <i>"}
    info = Script({"/tokenize": tokenize}).run(BACKEND.describe_model(Identity("", facts=facts), "m", LLAMA_SERVER))
    assert info.special == {"<|first|>", "[LAST]", "<|in_template|>"}


def rendering(slots):
    def render(body):
        return {"prompt": "|".join(str(message["content"]) for message in body["messages"])}

    return Script({"/slots": slots, "/apply-template": render, "/completion": {"content": ""}})


def test_a_prompt_is_counted_with_its_start_token():
    engine = rendering(IDLE)
    engine.run(BACKEND.count_prompt(GO, LLAMA_SERVER))
    assert engine.bodies_at("/tokenize") == [{"model": "m", "content": "Go", "add_special": True}]


def test_it_reads_ahead_up_to_the_next_user_message_and_tells_its_progress():
    body = rendering(IDLE).run(BACKEND.reading_ahead(GO, LLAMA_SERVER)).body
    assert body.items() >= {"prompt": "Go|", "n_predict": 0, "stream": True, "return_progress": True}.items()


def test_an_idle_one_is_asked_to_recall():
    assert rendering(IDLE).run(BACKEND.recall("m")) is True


@pytest.mark.parametrize("slots", [{}, {LIST: [{"is_processing": False}, {"is_processing": True}]}, {LIST: [{}]}])
def test_one_that_may_be_busy_gets_no_request_of_ours(slots):
    engine = rendering(slots)
    assert engine.run(BACKEND.recall("m")) is False
    assert engine.run(BACKEND.reading_ahead(GO, LLAMA_SERVER)) is None
    assert engine.bodies_at("/completion") == []


@pytest.mark.parametrize("fields", [{"lora": []}, {"messages": [speech.said("user", [{"type": "image_url"}])]}])
def test_a_prompt_that_text_alone_does_not_give_is_not_read_ahead(fields):
    assert rendering(IDLE).run(BACKEND.reading_ahead(GO | fields, LLAMA_SERVER)) is None


def test_nor_is_one_that_the_template_refuses():
    assert Script({"/slots": IDLE}).run(BACKEND.reading_ahead(GO, LLAMA_SERVER)) is None


@pytest.mark.parametrize(
    ("endpoint", "fields", "is_verbose"),
    [
        ("messages", {"stop_sequences": ["a"]}, True),
        ("messages", {}, False),
        ("ollama_chat", {"options": {"stop": ["a"]}}, False),
    ],
)
def test_it_is_asked_for_the_stop_sequence_where_the_client_will_be_told(endpoint, fields, is_verbose):
    (sent,) = Talk("Hi.", endpoint=endpoint, engine=LLAMA_SERVER, **fields).requests
    assert sent.get("verbose", False) == is_verbose


@pytest.mark.parametrize(("last", "streams"), [("assistant", True), ("user", False)])
def test_a_prefill_is_asked_for_as_a_stream_since_a_whole_response_would_repeat_it(last, streams):
    messages = [speech.said("user", "Go"), speech.said(last, "So")]
    (sent,) = Talk("on", endpoint="messages", engine=LLAMA_SERVER, messages=messages, stream=False).requests
    assert sent["stream"] == streams


@pytest.mark.parametrize(
    ("endpoint", "fields", "parser"),
    [
        ("completions", {}, NO_PARSER["chat_parser"]),
        ("completions", {"chat_parser": "own"}, "own"),
        ("completions", {"rule": {"repairs": {"rescue": False}}}, None),
        ("chat", {}, None),
    ],
)
def test_a_raw_prompt_gets_a_parser_that_never_fails(endpoint, fields, parser):
    (sent,) = Talk("Hi.", endpoint=endpoint, engine=LLAMA_SERVER, **fields).requests
    assert sent.get("chat_parser") == parser
