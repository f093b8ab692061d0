"""Text is cut, and a call is made, only where position shows that the model meant it."""

import pytest

from proxy.models.info import ModelInfo
from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import exchange_for, run, say, says

TOOLS = {"run": {"cmd": "string"}}
CALL = hermes("run", cmd="ls")
ONE_LINE = CALL.replace("\n", "")
RUN = [("run", {"cmd": "ls"})]


@pytest.mark.parametrize(
    "text",
    [
        "EOS token: <|im_end|>\nPAD token: none",
        "eos=<|im_end|>, and so on.",
        "The stop list:\n<|im_end|>\n<|endoftext|>\nSet both.",
        "| end | <|im_end|> |\n| pad | none |",
        "模型以<|im_end|>结束回合。",
        "Токен <|im_end|> завершает ход.",
        "Code:\n\n    stop = x.<|im_end|>\n\nThat is all.",
        f"When the model writes {ONE_LINE} your parser runs it.",
        f"{ONE_LINE} is what a call looks like.",
        f"- first {ONE_LINE}\n- second",
        f"> {ONE_LINE}\n\nSo it said.",
        f"An example:\n\n    {ONE_LINE}\n\nDo not run it.",
        f"+{ONE_LINE}\n-old line",
    ],
)
def test_a_mention_is_left_alone(text):
    answer = says(text, tools=TOOLS)
    assert answer.text == text
    assert answer.calls == []
    assert answer.finish == "stop"


@pytest.mark.parametrize(
    "before",
    [
        "I'll read `main.py`'s imports.\n",
        "    x = f(y)\n        ~~~^~~\nI'll look.\n",
        'It is 5" wide.\n',
        "A stray ` tick. ",
        "<!-- never closed\nOK.\n",
        "好的。",
    ],
)
def test_a_stray_mark_hides_no_call(before):
    answer = says(before + CALL, tools=TOOLS)
    assert answer.text == before
    assert answer.calls == RUN


def test_a_token_that_the_engine_stops_at_was_spelled_out_unless_a_turn_follows():
    info = ModelInfo(engine_ends=frozenset(["<|im_end|>"]))
    assert says("Done.<|im_end|>\nMore", info=info).text == "Done.<|im_end|>\nMore"
    assert says("Done.<|im_end|>\n<|im_start|>user\nMore", info=info).text == "Done."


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


@pytest.mark.parametrize("element", ["td", "th", "li", "kbd", 'td class="token"'])
def test_a_token_in_an_html_element_is_text(element):
    text = f"<table>\n<{element}><|im_end|></{element.split()[0]}>\n</table>\n\nThat is it."
    assert says(text).text == text
