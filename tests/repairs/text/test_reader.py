"""What is held back, what goes on at once, and what a rule leaves unread."""

import pytest

from tests.repairs.text.samples import CALL, PREFILLED, TOOLS
from tests.support import speech
from tests.support.offline import mend, say, says, sent_so_far
from tests.support.transcripts import call


def test_raw_endpoints_leave_reasoning_and_markup_to_the_client():
    for model, text in (("qwen3", f"<think>a</think>{CALL}"), ("gpt-oss", "<|channel|>final<|message|>a")):
        assert says(text, ["completions", "llamacpp", "ollama_generate"], model=model).text == text


def test_choices_are_mended_apart():
    said = [(0, "a<|im_"), (1, "b<|im_"), (1, "no"), (0, "end|>x")]
    body = b"".join(speech.chat_chunk({"content": text}, index=index) for index, text in said)
    body += speech.chat_chunk({}, "length", 1) + speech.chat_chunk({}, "length", 0) + speech.DONE
    answers = [mend(body, n=2, choice=index) for index in (0, 1)]
    assert [(answer.text, answer.finish) for answer in answers] == [("a", "stop"), ("b<|im_no", "length")]


@pytest.mark.parametrize(
    ("repair", "text"), [("tool_markup", CALL), ("markers", "a<|im_start|>b"), ("reasoning", "<think>a</think>b")]
)
def test_a_rule_turns_a_repair_off(repair, text):
    answer = says(text, ["chat"], tools=TOOLS, rule={"repairs": {repair: False}})
    assert answer.text == text
    assert answer.finish == "stop"


def test_a_fence_is_remembered_after_its_text_is_forgotten():
    lines = ["```\n", *["x" * 999 + "\n"] * 5000, "a<|im_end|>b\n```\n"]
    assert say([*lines, "<|im_end|>"]).text == "".join(lines)


@pytest.mark.parametrize(
    ("pieces", "sent"),
    [
        (["One", " two"], "One two"),
        (["One", " <"], "One "),
        (["One", " <", "b"], "One <b"),
        (["One", " <|im", "_e"], "One "),
        (["One", " <|im", "_x"], "One <|im_x"),
        (["One {", "a"], "One {a"),
        (["One\n", CALL[:30]], "One\n"),
        (["One", " \udcc3"], "One "),
        (["One", " \udcc3", "\udca9"], "One é"),
        (["{"], ""),
        (["{a b"], "{a b"),
    ],
)
def test_only_what_may_yet_be_a_mark_is_held(pieces, sent):
    assert sent_so_far(pieces, tools=TOOLS).text == sent


@pytest.mark.parametrize("fields", [{}, {"tools": TOOLS, "tool_choice": "none"}])
def test_where_no_call_is_possible_nothing_waits_for_one(fields):
    assert sent_so_far(["{", '"name"'], **fields).text == '{"name"'


def test_undecided_text_goes_out_with_its_closer():
    pieces = ["Hm", *[" so"] * 100, ".", "</think>", "Yes"]
    assert sent_so_far(pieces, model=PREFILLED).reasoning == f"Hm{' so' * 100}."


def test_a_long_call_goes_out_as_its_arguments_close():
    pieces = ['<tool_call>\n{"name": "f", "arguments": {"x": "', *["ab"] * 100, '"}}']
    assert sent_so_far(pieces, tools=TOOLS).calls == [("f", {"x": "ab" * 100})]


@pytest.mark.parametrize("model", ["qwen3", PREFILLED])
def test_half_a_character_is_joined_inside_held_text(model):
    pieces = ['<tool_call>\n{"name": "f", "arguments": {"x": "', "a", "\udcc3", "\udca9", '"}}']
    assert say(pieces, model=model, tools=TOOLS).calls == [("f", {"x": "aé"})]


def test_the_start_of_an_answer_is_read_as_such_only_once():
    stream = speech.chat_stream({"content": "Hi."}, call("{}", "f", "a"), {"content": "More.</think>Yes."})
    assert mend(stream, model=PREFILLED, tools=TOOLS).text == "Hi.More.</think>Yes."


def test_a_token_is_judged_alike_after_a_long_answer():
    line = "It is `" + "word " * 8000
    assert say([line[:20000], line[20000:], "<|im_end|>` and more."]).text.endswith("<|im_end|>` and more.")


def test_the_longest_of_two_marks_that_begin_alike_is_read():
    assert says("Hi.<END>!More", ["chat"], rule={"strip": ["<END>", "<END>!"]}).text == "Hi.More"
