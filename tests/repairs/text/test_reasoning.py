"""Reasoning tags: which are real, and what text is before the first one."""

import pytest

from proxy.models.info import ModelInfo
from tests.repairs.text.samples import PREFILLED
from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import exchange_for, run, say, says, sent_so_far


@pytest.mark.parametrize(
    ("model", "text", "reasoning", "content"),
    [
        ("qwen3", "\n<think>\nHm.\n</think>\n\nYes.", "Hm.\n", "Yes."),
        ("unknown", "<think>Hm.</think>Yes.", "Hm.", "Yes."),
        (
            "qwen3",
            "<think>See `</think>`, a<|im_end|>b.</think>Yes </think>",
            "See `</think>`, a<|im_end|>b.",
            "Yes </think>",
        ),
        ("qwen3", "<think>```\nopen\n</think>Yes.", "```\nopen\n", "Yes."),
        ("qwen3", "<think>Never closed.", "Never closed.", "Never closed."),
        (PREFILLED, "Hm. </think> Yes.", "Hm. ", " Yes."),
        (PREFILLED, "Plain.", "", "Plain."),
        ("gemma4", "<|channel>thought\nHm.<channel|>Yes.", "Hm.", "Yes."),
        ("hunyuan-a13b", "<think>Hm.</think>\n<answer>\nYes.</answer>", "Hm.", "Yes."),
        (
            "gpt-oss",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
            "Hm.",
            "Yes.",
        ),
        (
            "unknown",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
            "Hm.",
            "Yes.",
        ),
        ("gpt-oss", "analysisHm.assistantfinalYes.", "Hm.", "Yes."),
    ],
)
def test_reasoning_moves_to_its_field(model, text, reasoning, content):
    answer = says(text, model=model)
    assert answer.reasoning == reasoning
    assert answer.text == content


def test_rules_pick_the_field_leave_the_tags_or_say_that_the_tag_is_open():
    events = speech.events("chat", ["<think>a</think>b"])
    assert b'"reasoning":"a"' in run(exchange_for(rule={"reasoning_field": "reasoning"}), events)
    assert run(exchange_for(rule={"repairs": {"reasoning": False}}), events) == b"".join(events)
    opening, first, _ = speech.events("chat", ["Hm"])
    assert b'"reasoning_content":"Hm"' in exchange_for(model="x", rule={"reasoning_prefilled": True}).feed(
        opening + first
    )


def test_a_plain_answer_teaches_that_content_is_content_and_a_bare_closer_undoes_it():
    profile = exchange_for(model=PREFILLED).context.profile

    def streams_at_once(text):
        exchange = exchange_for(profile=profile)
        events = speech.events("chat", ["First", text])
        early = exchange.feed(events[0] + events[1])
        run(exchange, events[2:])
        return b"First" in early

    assert [streams_at_once(text) for text in (".", ".", ".</think>b", ".</think>b")] == [False, True, True, False]


def test_content_is_content_once_the_engine_sends_reasoning_or_thinking_is_off():
    opening, first, _ = speech.events("chat", ["First"])
    assert b"First" in exchange_for(model=PREFILLED).feed(opening + speech.chat_chunk({"reasoning": "Hm"}) + first)
    assert b"First" in exchange_for(model=PREFILLED, chat_template_kwargs={"enable_thinking": False}).feed(
        opening + first
    )


def test_asking_for_reasoning_does_not_prove_that_the_template_opened_it():
    facts = ModelInfo(template="</think>", prompts={None: "a", False: "a", True: "a<think>"})
    answer = says("Plain.", ["chat"], model="default", info=facts, reasoning_effort="high")
    assert answer.reasoning == ""
    assert answer.text == "Plain."


def test_a_tag_that_the_reasoning_mentions_is_paired_with_its_own_closer():
    answer = says("<think>It wraps <think>this</think> in tags.</think>Yes.")
    assert answer.reasoning == "It wraps <think>this</think> in tags."
    assert answer.text == "Yes."


def test_one_plain_answer_does_not_let_the_next_ones_reasoning_out():
    exchange = exchange_for(model="DeepSeek-R1")
    run(exchange, speech.events("chat", ["Plain."]))
    answer = say(["Hm.", "</think>", "Yes."], profile=exchange.context.profile)
    assert answer.reasoning == "Hm."
    assert answer.text == "Yes."


def test_discovery_keeps_gemma_4s_reasoning_after_a_tool_result():
    plain = dict.fromkeys((None, True, False), "<|turn>model\n")
    messages = [{"role": "user", "content": "a"}, {"role": "tool", "content": "b"}]
    for after_tool in ({}, plain | {True: "<|channel>thought\n"}):
        info = ModelInfo(prompts=plain, prompts_after_tool=after_tool)
        answer = say(
            ["Hm.<channel|>Yes."],
            model="gemma-4",
            info=info,
            messages=messages,
            chat_template_kwargs={"enable_thinking": True},
        )
        assert answer.reasoning == "Hm."
        assert answer.text == "Yes."


@pytest.mark.parametrize(
    ("model", "text", "reasoning", "content"),
    [
        ("qwen3", "<think><think>Hm.</think>Yes.", "Hm.", "Yes."),
        ("qwen3", "</think>\n\nYes.", "", "Yes."),
        ("qwen3", "</think> is a tag.", "", "</think> is a tag."),
        ("qwen3", "<think>: a tag.", "", "<think>: a tag."),
        ("qwen3", "<think> is a tag.", "", "<think> is a tag."),
        ("qwen3", "<think> well, so.</think>Yes.", " well, so.", "Yes."),
        ("qwen3", "Yes.<think>\n</think>", "", "Yes."),
        ("qwen3", "Yes.<think>\n</think>More.", "", "Yes.More."),
        ("qwen3", "Yes.<think>Hm.</think>", "", "Yes.<think>Hm.</think>"),
        ("qwen3", "Use<think></think>", "", "Use"),
        ("qwen3", "Use <think></think> here.", "", "Use <think></think> here."),
        ("qwen3", "A <|im_end|> one.<think></think>", "", "A <|im_end|> one.<think></think>"),
        ("qwen3", "<think>So <think>...</think>\nis it.</think>Yes.", "So <think>...</think>\nis it.", "Yes."),
        ("qwen3", "<think>So <think>a</think>Is it.</think>Yes.", "So <think>a</think>Is it.", "Yes."),
        ("qwen3", "<think>So <think> </think>, then.</think>Yes.", "So <think> </think>, then.", "Yes."),
        (
            "qwen3",
            "<think>As:\n<think>\na\n</think>\nB.\n\nSo.</think>Yes.",
            "As:\n<think>\na\n</think>\nB.\n\nSo.",
            "Yes.",
        ),
        ("qwen3", "<think>The <think> tag.</think>Yes.", "The <think> tag.", "Yes."),
        (
            "qwen3",
            "<think>The <think>s.\nA line of many more words.</think>Yes.",
            "The <think>s.\nA line of many more words.",
            "Yes.",
        ),
        ("qwen3", "<think>As: <think> it.</think>Yes.", "As: <think> it.", "Yes."),
        ("qwen3", "<think>As:\nThe <think> tag.</think>Yes.", "As:\nThe <think> tag.", "Yes."),
        ("qwen3", "<think>So `<think>a`.</think>Yes.", "So `<think>a`.", "Yes."),
        ("unknown", "</think>Yes.", "", "</think>Yes."),
        ("unknown", "<think>So <think>a</think>B.</think>Yes.", "So <think>a</think>B.", "Yes."),
        ("hunyuan-a13b", "Yes.</answer>", "", "Yes.</answer>"),
        ("hunyuan-a13b", "<think>Hm.</think><answer>A.</answer>B.", "Hm.", "A.</answer>B."),
        ("hunyuan-a13b", "<think>Hm.</think>Yes.</answer>", "Hm.", "Yes.</answer>"),
        ("granite-3.2", "Here is my thought process: So Here is my response: yes", " So ", " yes"),
        ("granite-3.2", "So. Here is my response: Yes.", "", "So. Here is my response: Yes."),
        (PREFILLED, "The </think> tag.", "", "The </think> tag."),
        (PREFILLED, "\n<think>Hm.</think>Yes.", "Hm.", "Yes."),
    ],
)
def test_a_tag_is_real_only_where_one_would_stand(model, text, reasoning, content):
    answer = says(text, ["chat"], model=model)
    assert answer.reasoning == reasoning
    assert answer.text == content


def test_another_familys_tag_is_text_where_the_prompt_mentions_it():
    text = "<think>Hm.</think>Yes."
    assert says(text, ["chat"], model="unknown", prompt="Write <think> tags.").text == text


def test_the_models_own_tag_is_real_even_then():
    assert says("<think>Hm.</think>Yes.", ["chat"], prompt="Write <think> tags.").text == "Yes."


def thinking(is_on):
    return {"chat_template_kwargs": {"enable_thinking": is_on}}


@pytest.mark.parametrize(
    ("fields", "is_held"),
    [
        ({"model": "qwen3"}, False),
        ({"model": PREFILLED}, True),
        ({"model": PREFILLED, **thinking(False)}, False),
        ({"model": PREFILLED, "rule": {"repairs": {"reasoning": False}}}, False),
        ({"model": PREFILLED, "messages": [{"role": "assistant", "content": "So"}]}, False),
        ({"model": "DeepSeek-R1", **thinking(False)}, True),
        ({"model": "glm-4.5"}, False),
        ({"model": "glm-4.5", **thinking(True)}, True),
        ({"model": "nemotron-nano-v2"}, True),
        ({"model": "nemotron-nano-v2", "prompt": "Hi /no_think"}, False),
    ],
)
def test_first_words_wait_only_where_the_template_may_have_opened_the_tag(fields, is_held):
    assert sent_so_far(["First"], **fields).text == ("" if is_held else "First")


@pytest.mark.parametrize(
    ("text", "fields", "is_held"),
    [
        ("{", {"response_format": {"type": "json_object"}}, False),
        ("Hm", {"response_format": {"type": "json_object"}}, True),
        ("{", {}, True),
    ],
)
def test_requested_json_is_no_reasoning(text, fields, is_held):
    assert sent_so_far([text], model=PREFILLED, **fields).text == ("" if is_held else text)


def test_a_raw_answer_never_waits_for_a_closer():
    opening, first, _ = speech.events("completions", ["First"])
    assert b"First" in exchange_for("completions", model=PREFILLED).feed(opening + first)


@pytest.mark.parametrize(
    ("text", "fields", "is_learned"),
    [
        ("Plain.", {}, True),
        ("Plain.", {"cut": True}, False),
        ("Plain.", thinking(False), False),
        ("Hm.</think>Yes.", {}, False),
        (hermes("f"), {"tools": {"f": {}}}, False),
    ],
)
def test_only_a_plain_answer_that_ended_itself_teaches(text, fields, is_learned):
    profile = exchange_for(model=PREFILLED).context.profile
    say([text], profile=profile, **fields)
    assert bool(profile.plain_answers) == is_learned


@pytest.mark.parametrize("text", ["The </think> tag.", "<think>Hm.</think>Yes.</think>\n", "Yes.<think>"])
def test_a_tag_that_is_no_bare_closer_undoes_nothing(text):
    profile = exchange_for(model=PREFILLED).context.profile
    profile.plain_answers.add(None)
    say([text], profile=profile)
    assert profile.plain_answers == {None}


@pytest.mark.parametrize(
    ("reasoning", "content"),
    [
        ("Tags are <think> and </think>, so.", "Yes."),
        ("Tags are <think> and </think> too.", "Yes."),
        ("The <think> tag.", " Yes."),
    ],
)
def test_after_a_mentioned_opener_only_a_closer_inside_a_sentence_is_mentioned_too(reasoning, content):
    answer = says(f"<think>{reasoning}</think>{content}", ["chat"])
    assert answer.reasoning == reasoning
    assert answer.text == content
