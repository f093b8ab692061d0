"""Special tokens: what is dropped, and where a turn ends."""

import pytest

from proxy.models.info import ModelInfo
from tests.repairs.text.samples import CALL, TOOLS, F
from tests.support import speech
from tests.support.hearing import hear
from tests.support.offline import exchange_for, mend, run, say, says, spans_of


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        ("qwen3", "Hi.<|im_end|>\n<|im_start|>user\nMore", "Hi."),
        ("qwen3", "<|im_end|>Hi.<|im_end|>\n<|endoftext|>", "Hi."),
        ("qwen3", "```py\nx\n<|im_end|>\n", "```py\nx\n"),
        ("qwen3", "A stray ` tick.\n\nDone.<|im_end|>user", "A stray ` tick.\n\nDone."),
        ("qwen3", 'A 5" disk.<|im_end|>Say "more"', 'A 5" disk.'),
        ("qwen3", "The <|im_end|> ends it.<|im_end|>", "The <|im_end|> ends it."),
        ("qwen3", "The <|im_end|> ends it.<|im_end|>\nMore", "The <|im_end|> ends it.<|im_end|>\nMore"),
        ("qwen3", "It's done.<|im_end|>It's me", "It's done."),
        ("glm-4.6", "It reads <|begin_of_box|>EXIT<|end_of_box|>.<|user|>Thanks", "It reads EXIT."),
        ("mistral", "Was <s>50</s>, now 42.</s>", "Was <s>50</s>, now 42."),
        ("unknown", "a<|eot_id|>b<|im_end|>", "a<|eot_id|>b"),
    ],
)
def test_residue_goes_and_the_turn_ends(model, text, expected):
    answer = says(text, speech.ALL, model=model)
    assert answer.text == expected
    assert answer.finish == "stop"


def test_the_role_word_goes_with_its_header():
    assert says("<|start_header_id|>assistant<|end_header_id|>\n\nHi.", model="llama3").text == "Hi."
    assert says("<|im_start|>assistants are here").text == "assistants are here"


def test_a_token_that_the_prompt_holds_is_under_discussion():
    assert says("hi<|im_end|>\nis how<|im_end|>", prompt="What is <|im_end|>?").text == "hi<|im_end|>\nis how"


def test_a_string_of_requested_json_is_data():
    text = '{"a": "x\\"<|im_end|>y"}'
    assert says(f"{text}<|im_end|>z", ["chat"], response_format={"type": "json_object"}).text == text


def test_ignore_eos_turns_cutting_off():
    assert says("a<|im_end|>b", ["chat"], ignore_eos=True).text == "ab"


def test_an_echoed_prompt_keeps_its_markers():
    prompt = "<|im_start|>user\nhi<|im_end|>\n"
    assert says(f"{prompt}Hello<|im_end|>more", ["completions"], prompt=prompt, echo=True).text == f"{prompt}Hello"
    assert says(f"{prompt}Hello<|im_end|>", ["completions"], prompt=[1, 2], echo=True).text == f"{prompt}Hello"


def test_discovered_tokens_are_kept_apart_by_kind():
    special = frozenset({"<|open_turn|>", "<|shut|>", "<|pad|>", "<tool_call>", "</tool_call>", "<filename>"})
    facts = ModelInfo(special=special, template="{{ '<|open_turn|>' + m['role'] + m['content'] + '<|shut|>' }}")
    answer = says(
        f"<|open_turn|>assistant\nRun cat <filename>.<|pad|>\n{CALL}<|shut|>more",
        model="default",
        info=facts,
        tools=TOOLS,
    )
    assert answer.text == "Run cat <filename>.\n"
    assert answer.calls == F


def test_usage_still_arrives_after_an_end_token():
    usage = speech.sse(
        {
            "id": "c1",
            "object": "chat.completion.chunk",
            "choices": [],
            "usage": {"prompt_tokens": 3, "completion_tokens": 5},
        }
    )
    sent = run(
        exchange_for(), [speech.chat_stream({"content": "a<|im_end|>"}).replace(speech.DONE, usage + speech.DONE)]
    )
    assert hear("chat", sent).text == "a"
    assert sent.endswith(usage + speech.DONE)


def test_an_echo_is_matched_however_it_is_cut():
    answer = say(["a<|im_", "end|>b.<|im_end|>more"], "completions", prompt="a<|im_end|>", echo=True)
    assert answer.text == "a<|im_end|>b."


def test_an_answer_that_lacks_the_echo_may_be_about_tokens():
    text = "Other.<|im_end|>More"
    assert says(text, ["completions"], prompt="Prompt", echo=True).text == text


def test_each_choice_echoes_its_own_prompt():
    prompts = ["a.<|im_end|>A", "b.<|im_end|>B"]
    choices = [
        {"index": index, "text": f"{prompts[index // 2]} Yes.<|im_end|>More", "finish_reason": "stop"}
        for index in range(4)
    ]
    body = speech.sse({"id": "c", "object": "text_completion", "choices": choices}) + speech.DONE
    assert mend(body, "completions", choice=2, prompt=prompts, n=2, echo=True).text == f"{prompts[1]} Yes."


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        ("qwen3", "<|im_start|>assistant\nHi.", "Hi."),
        ("qwen3", "Hi.<|im_start|>assistant", "Hi."),
        ("qwen3", "Hi.<|im_start|>assistant\n\nMore.", "Hi.\nMore."),
        ("qwen2.5", "<|image_pad|>\nHi.", "Hi."),
        ("qwen2.5", "Hi.<|image_pad|>\nMore.", "Hi.\nMore."),
        ("qwen2.5", "<|vision_start|>a<|image_pad|>, b", "a, b"),
        ("qwen2.5", "A cat<|image_pad|> <|vision_end|>Next", "A cat Next"),
        ("glm-4.6", "It is <|begin_of_box|>42<|end_of_box|> <|user|> and more", "It is 42 <|user|> and more"),
        ("mistral", "<s>Hi.", "Hi."),
        ("mistral", "Hi.<s>More.", "Hi.<s>More."),
        ("mistral", "A <s>b</s> and <s>c</s></s>", "A <s>b</s> and <s>c</s>"),
        ("mistral", "Old <s>price</s>.[INST]More", "Old <s>price</s>.More"),
    ],
)
def test_residue_is_dropped_and_the_text_goes_on(model, text, expected):
    assert says(text, ["chat"], model=model).text == expected


def test_a_raw_answer_keeps_the_line_end_after_its_residue():
    assert says("<|image_pad|>\nHi.", ["completions"], model="qwen2.5").text == "\nHi."


def test_with_markers_off_the_end_token_stays_and_still_ends_the_turn():
    answer = says("<|im_end|>Hi.<|im_end|>More", ["chat"], rule={"repairs": {"markers": False}})
    assert answer.text == "<|im_end|>Hi.<|im_end|>"


def test_a_token_in_the_reasoning_does_not_make_the_answer_one_about_tokens():
    assert says("<think>So <|im_end|> ends it.</think>Yes.<|im_end|>More").text == "Yes."


def test_a_token_in_a_json_string_does_not_either():
    text = '{"a": "<|im_end|> ends it"}'
    assert says(f"{text}<|im_end|>More", ["chat"], response_format={"type": "json_object"}).text == text


@pytest.mark.parametrize(
    ("after", "hangs_up"), [("", False), ("\n<|endoftext|>\n", False), ("\n<|endoftext|>More", True), ("M", True)]
)
def test_we_hang_up_only_on_an_engine_that_goes_on_talking(after, hangs_up):
    exchange = exchange_for()
    for event in speech.events("chat", ["Hi.<|im_end|>", *after])[:-1]:
        if not exchange.is_done:
            exchange.feed(event)
    assert exchange.is_done == hangs_up


def test_the_inspector_is_told_which_characters_went():
    deltas = [{"content": text} for text in ("One", " two", ".<|im_", "end|>", "More")]
    assert spans_of(deltas) == [("markers", "<|im_end|>"), ("end_of_turn", "More")]
