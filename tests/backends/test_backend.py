"""What backends share: probes by one-token requests, and the prefill of a last message."""

import json

import pytest

from proxy.backends.backend import Prefill
from proxy.backends.engine_info import EngineInfo
from proxy.backends.identity import Identity
from proxy.backends.questions import Question, with_changes
from proxy.backends.registry import BACKENDS, UNKNOWN
from proxy.repairs.request.limitations import Quirk
from tests.support.asking import Script
from tests.support.speech import said

CHAT = "/v1/chat/completions"


def counting_only_content():
    def count(body):
        contents = json.dumps([message["content"] for message in body["messages"]])
        return {"usage": {"prompt_tokens": len(contents.split())}}

    return Script({CHAT: count})


def described(kind, engine, **facts):
    return engine.run(BACKENDS[kind].describe_engine(Identity(kind, facts=facts), "m", EngineInfo(kind)))


def test_an_engine_that_renders_nothing_is_probed_by_requests_for_one_token():
    engine = counting_only_content()
    assert Quirk.NO_TOOLS in described("mlx-lm", engine).limitations
    assert {body["max_tokens"] for body in engine.bodies_at(CHAT)} == {1}
    assert {body["stream"] for body in engine.bodies_at(CHAT)} == {False}
    assert all(question.may_load for question in engine.questions)


def test_an_unknown_engine_is_never_probed():
    engine = counting_only_content()
    described("unknown", engine)
    assert engine.questions == []


def test_nor_is_it_asked_to_recall():
    assert Script({}).run(UNKNOWN.recall("m")) is False


@pytest.mark.parametrize(
    ("capabilities", "is_blind"), [({"vision": False}, True), ({"vision": True}, False), ({}, False)]
)
def test_lm_studios_model_is_blind_only_if_it_says_so(capabilities, is_blind):
    assert (Quirk.NO_IMAGES in described("LM Studio", Script({}), capabilities=capabilities).limitations) == is_blind


def test_a_prefill_is_the_assistants_last_message():
    chat = UNKNOWN.prefilled({"messages": [said("user", "Go")]}, Prefill("So", "Hm"))
    assert chat["messages"] == [said("user", "Go"), said("assistant", "So", reasoning_content="Hm")]


def test_only_the_first_question_waits_for_a_restart():
    def asking():
        yield Question("/a")
        yield Question("/b")

    engine = Script({})
    engine.run(with_changes(asking(), prefix="/p", after_restart=True))
    assert engine.questions == [Question("/p/a", after_restart=True), Question("/p/b")]
