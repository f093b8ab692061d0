"""Answers that are made of messages with headers."""

import pytest

from tests.repairs.text.samples import TOOLS, F
from tests.support.offline import says

THOUGHT = "<|channel|>analysis<|message|>"
FINAL = "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"
CALL = '<|channel|>commentary to=functions.f<|message|>{"x": "1"}<|call|>'


@pytest.mark.parametrize(
    ("text", "reasoning", "content"),
    [
        (f"{THOUGHT}No stop{NEXT}{FINAL}Yes.", "No stop", "Yes."),
        (f"{THOUGHT}Hm.{FINAL}Yes.", "Hm.", "Yes."),
        (f"{THOUGHT}Hm.<|end|>Yes.", "Hm.", "Yes."),
        (f"{THOUGHT}As in:\n{NEXT}{FINAL}Yes.", "As in:\n", "Yes."),
        (f"{FINAL}One, {NEXT}{THOUGHT}Hm.{NEXT}{FINAL}two.", "Hm.", "One, two."),
        (f"{THOUGHT}The <|end|> token.{NEXT}{FINAL}Yes.", "The <|end|> token.", "Yes."),
        (f"{THOUGHT}The `{FINAL}` header.{NEXT}{FINAL}Yes.", f"The `{FINAL}` header.", "Yes."),
        (f"{FINAL}As in:\n{THOUGHT}Hm.", "", f"As in:\n{THOUGHT}Hm."),
        (f"{FINAL}Yes.\n{THOUGHT}Hm.", "Hm.", "Yes.\n"),
        (f"Yes.{THOUGHT}Hm.", "Hm.", "Yes."),
        (f"Yes.<|end|>{THOUGHT}hm", "hm", "Yes."),
        (f"It is {THOUGHT} here.", "", f"It is {THOUGHT} here."),
        (f"It is <|end|> here.{THOUGHT}Hm.", "", f"It is <|end|> here.{THOUGHT}Hm."),
        ("It is x=<|end|>Next", "", "It is x=<|end|>Next"),
    ],
)
def test_each_message_goes_to_its_channel(text, reasoning, content):
    answer = says(text, ["chat"], model="gpt-oss", tools=TOOLS)
    assert answer.reasoning == reasoning
    assert answer.text == content


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f"{THOUGHT}Hm{NEXT}{CALL}", 1),
        (f"{THOUGHT}Hm{CALL}", 1),
        (f"{CALL}<|start|>assistant{CALL}", 2),
        (f"{CALL}<|start|>assistant{FINAL}It said 1.", 1),
        (' to=functions.f<|channel|>commentary<|message|>{"x": "1"}<|call|>', 1),
        (f"{FINAL}As in:\n{CALL}", 0),
        (f"> {CALL}", 0),
        (f"It is {CALL} here.", 0),
    ],
)
def test_a_message_to_a_tool_is_a_call(text, count):
    assert says(text, ["chat"], model="gpt-oss", tools=TOOLS).calls == F * count


def test_what_the_model_makes_up_after_its_call_is_cut():
    assert says(f"{CALL}<|start|>assistant{FINAL}It said 1.", ["chat"], model="gpt-oss", tools=TOOLS).text == ""


def test_an_unknown_models_headers_count_only_from_the_start():
    text = f"Yes.\n{THOUGHT}Hm.<|end|>"
    assert says(text, ["chat"], model="qwen3").text == text


def test_after_a_call_an_unknown_models_headers_are_known():
    text = f"{CALL.removesuffix('<|call|>')}{NEXT}{THOUGHT}Hm."
    assert says(text, ["chat"], model="unknown", tools=TOOLS).reasoning == "Hm."


def test_with_reasoning_off_the_headers_stay_and_calls_are_still_read():
    text = f"{THOUGHT}Hm.<|end|>"
    answer = says(text + CALL, ["chat"], model="gpt-oss", tools=TOOLS, rule={"repairs": {"reasoning": False}})
    assert answer.text == text
    assert answer.calls == F


def test_a_header_that_names_its_own_kind_needs_no_opener():
    answer = says("<|content_thinking|>Hm.<|end_message|><|content_text|>Yes.", ["chat"], model="inkling")
    assert answer.reasoning == "Hm."
    assert answer.text == "Yes."


def test_a_call_may_follow_a_colon_where_the_last_message_has_ended():
    assert says(f"{FINAL}Now:{NEXT}{CALL}", ["chat"], model="gpt-oss", tools=TOOLS).calls == F


def test_a_call_in_a_message_needs_no_sentence_before_it():
    assert (
        says(f"{FINAL}Now{CALL.removesuffix('<|call|>')}", ["chat"], model="gpt-oss", tools=TOOLS, cut=True).calls == F
    )


def test_a_header_that_stays_text_keeps_each_character():
    text = f"Yes.\n{THOUGHT}Hm."
    assert says(text, ["chat"], model="qwen3", tools=TOOLS).text == text
