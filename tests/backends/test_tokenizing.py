"""vLLM and SGLang, which render a chat by tokenizing it."""

import pytest

from proxy.backends.backend import Prefill
from proxy.backends.engine_info import EngineInfo
from proxy.backends.identity import Identity
from proxy.backends.registry import BACKENDS
from tests.support.asking import Script
from tests.support.speech import said

VLLM = BACKENDS["vllm"]
GO = {"model": "m", "messages": [said("user", "Go")]}
START_TOKEN = "<s>"


def tokenizer(key="prompt"):
    """Its tokens are words. As vLLM does, it adds and hides special ones unless it is told not to."""

    def tokenize(body):
        if "messages" not in body:
            tokens = [body["prompt"]] if body["prompt"] == "<|end|>" else list(body["prompt"])
        else:
            is_thinking = body.get("chat_template_kwargs", {}).get("enable_thinking")
            tokens = ["<b>", body["messages"][0]["content"], "<|end|>", *(["<think>"] if is_thinking else [])]
        return {"tokens": [START_TOKEN, *tokens] if body.get("add_special_tokens", True) else tokens}

    def detokenize(body):
        hidden = ["<|end|>"] if body.get("skip_special_tokens", True) else []
        return {key: "".join(token for token in body["tokens"] if token not in hidden)}

    return Script({"/tokenize": tokenize, "/detokenize": detokenize})


def model_behind(engine):
    return engine.run(VLLM.describe_model(Identity("vllm"), "m", EngineInfo("vllm")))


@pytest.mark.parametrize("key", ["prompt", "text"])
def test_a_prompt_is_rendered_with_its_own_special_tokens_and_no_others(key):
    assert tokenizer(key).run(VLLM.render(GO, EngineInfo())) == "<b>Go<|end|>"


def test_a_text_is_counted_without_a_start_token():
    assert tokenizer().run(VLLM.count_text("m", "abc")) == 3


def test_a_marker_is_special_if_it_is_one_token():
    assert model_behind(tokenizer()).special == {"<|end|>"}


def test_the_prompt_is_rendered_for_each_thinking_switch():
    prompts = model_behind(tokenizer()).prompts
    assert {switch: prompt.endswith("<think>") for switch, prompt in prompts.items()} == {
        None: False,
        True: True,
        False: False,
    }


def test_an_engine_that_renders_nothing_tells_no_prompts():
    assert model_behind(Script({})).prompts == {}


@pytest.mark.parametrize(
    ("prefill", "last", "options"),
    [
        (Prefill("So"), said("assistant", "So"), None),
        (Prefill("", "Hm", "<think>"), said("assistant", "<think>Hm"), None),
        (Prefill("So", "Hm", "<think>"), said("assistant", "So", reasoning_content="Hm"), {"enable_thinking": False}),
    ],
)
def test_they_go_on_only_from_content(prefill, last, options):
    chat = VLLM.prefilled(GO, prefill)
    assert chat["messages"][-1] == last
    assert chat.get("chat_template_kwargs") == options
    assert chat["add_generation_prompt"] is False
