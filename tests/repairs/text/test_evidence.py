"""Text is cut, and a call is made, only where position shows that the model meant it."""

import pytest

from proxy.models.info import ModelInfo
from tests.support.markup import hermes
from tests.support.offline import says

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


@pytest.mark.parametrize("element", ["td", "th", "li", "kbd", 'td class="token"'])
def test_a_token_in_an_html_element_is_text(element):
    text = f"<table>\n<{element}><|im_end|></{element.split()[0]}>\n</table>\n\nThat is it."
    assert says(text).text == text


END = "<|im_end|>"


@pytest.mark.parametrize(
    "text",
    [
        f"It is {END}Next",
        f"It is ({END}Next",
        f"stop={END}Next",
        f"a\\n{END}Next",
        f"It is **{END}**Next",
        f"Word{END} and more",
        f"Word{END}, Next",
        f"Done. {END} is the token",
        f"> Done.{END}Next",
        f"> Done. {END}Next",
        f"1. {END}Next",
        f"Like this:\n  Done.{END}Next",
        f"Like this:\nDone. {END}\nNext",
        f"Like this:\n{END}\nuser\nNext",
        f"No stop\n{END}\nNext",
        f"No stop\n{END}\nusers\n",
        f"{{{{ message }}}} Done. {END}Next",
        f"{END} ends a turn",
        f"{END}\n{{{{ message }}}}",
        f"{END}<|im_start|>\n{{% if x %}}",
        f"<|im_start|>user\nHi.{END}\nNext",
        f"It said 'Done.{END}Next' to me",
        f"It said ‘Done.{END}Next’ to me",
        f"It said „Done.{END}Next“ to me",
        f'It said "Done.{END}\nNext" to me',
        f'It said "Done.{END}{"x" * 5000}\n\nNext',
        f"It is `{END}\n\nNext",
        f"<pre>Done.{END}\n\nNext",
        f"```\nDone.{END}\n\nNext",
        f"ใช้{END}เพื่อ",
        f"ប្រើ{END}ដើម្បី",
    ],
)
def test_an_end_token_that_stands_as_a_word_or_a_value_cuts_nothing(text):
    assert says(text, ["chat"]).text == text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Word", "Next"),
        ("Word", "next"),
        ("Word", " Next"),
        ("Word", "\nand more"),
        ("Word", "# Title"),
        ("Word", "Жук"),
        ("Word", "Ḁ"),
        ("Word", "Ⴀ"),
        ("**Word**", "Next"),
        ("Done. ", "Next"),
        ("Done.\n", "Next"),
        ("# Done!", "Next"),
        ("- It is done. ", "Next"),
        ("Like this:\nDone.", "Next"),
        ("Well\n  Done.", "Next"),
        ("Like this:\none\n", "\nuser\nNext"),
        ("Like this:\none\n", "\n<|im_start|>user"),
        ("No stop\n", "user"),
        ("It said 'Done.", "It's\nNext' one"),
        ("It said ‘Done.", "Next “one”\n"),
        ("It said “Done.", "Next\n\nMore”"),
        ('It said "Done.', "Next"),
        ("A ` tick.", "Next\n\n`More`"),
    ],
)
def test_an_end_token_after_the_last_words_ends_the_turn(before, after):
    assert says(f"{before}{END}{after}", ["chat"]).text == before


def test_residue_is_never_proven_by_a_header_behind_it():
    text = "No stop\n<|image_pad|>\nuser\nNext"
    assert says(text, ["chat"], model="qwen2.5").text == text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Hm", "Yes."),
        ("Hm", ", yes."),
        ("Hm", "是的。"),
        ("好", "Yes."),
        ("Hm ", "\nyes."),
        ("Hm\n", "yes."),
        ("Hm\n", " Yes."),
        ("Hm. ", " Yes."),
        ("Hm ", "Yes."),
        ("Hm (", "Yes."),
        ("**Hm**", "Yes."),
        ('A stray " mark.', '\nSay "yes".'),
        ("<pre>Hm.", "\n\nYes."),
        ("```\nHm.", "Yes.\n```py\nx\n```"),
    ],
)
def test_a_closer_ends_reasoning_that_stops_anywhere(before, after):
    answer = says(f"<think>{before}</think>{after}", ["chat"])
    assert answer.reasoning == before
    assert answer.text == after.lstrip("\n")


@pytest.mark.parametrize(
    "reasoning",
    [
        "The tag </think> ends it.",
        "The tag </think> Ends it.",
        "The tag </think>, I think.",
        "Hm. </think> is the tag.",
        "Hm\n</think> is the tag.",
        "The tag (</think>) ends it.",
        "The tag *</think>* ends it.",
        "So end=</think>, then.",
        "用</think>结束。",
        'It said "Done.</think>Yes" to me.',
        "```\nHm.</think>Yes.\n```\n",
        "<pre>Hm.</think>\nYes.</pre>",
    ],
)
def test_a_closer_that_the_reasoning_writes_about_ends_nothing(reasoning):
    answer = says(f"<think>{reasoning}</think>Yes.", ["chat"])
    assert answer.reasoning == reasoning
    assert answer.text == "Yes."


def fate(before, markup=CALL):
    """Say what becomes of markup after this text: as the last thing, and with prose behind it."""
    is_call_if_last = bool(says(before + markup, ["chat"], tools=TOOLS).calls)
    is_call_before_prose = bool(says(f"{before}{markup}\nThat was it.", ["chat"], tools=TOOLS).calls)
    if is_call_before_prose:
        return "a call"
    return "a call if last" if is_call_if_last else "text"


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("", "a call"),
        ("    ", "a call"),
        ("Done.", "a call"),
        ("No stop\n", "a call"),
        ("Well\n ", "a call"),
        ("Now:\n", "a call if last"),
        ("Well\n  ", "a call if last"),
        ("Now:\n  ", "text"),
        ("Well\n    ", "text"),
        ("Let me look ", "a call if last"),
        ("Let me look", "a call if last"),
        ("Let me look (", "text"),
        ("Let me look *", "text"),
        ('Let me "look ', "text"),
        ("- Let me look ", "text"),
        ("- Let me look. ", "a call if last"),
        ("- Let me look: ", "text"),
        ("```\n", "text"),
        ("```\nx\n", "a call if last"),
        ("{{ x }}\n", "a call if last"),
        (f"> {ONE_LINE}\n\n", "text"),
        (f"> {ONE_LINE}\n\nWell.\n", "a call if last"),
        (f"A {ONE_LINE} here.\n", "a call if last"),
    ],
)
def test_the_place_of_markup_decides(before, expected):
    assert fate(before) == expected


@pytest.mark.parametrize(
    ("before", "expected"), [("Let me look ", "text"), ("我看看", "text"), ("Let me look", "a call if last")]
)
def test_markup_on_one_line_may_be_a_part_of_its_sentence(before, expected):
    assert fate(before, ONE_LINE) == expected


def test_markup_in_a_string_of_requested_json_is_no_call():
    text = f'{{"a": "Done. {ONE_LINE}'
    assert says(text, ["chat"], tools=TOOLS, response_format={"type": "json_object"}).calls == []
