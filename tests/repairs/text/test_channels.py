"""Markup that is held until what follows shows whether it is a call."""

import pytest

from tests.repairs.text.samples import CALL, ONE_LINE, PREFILLED, TOOLS, F
from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import mend, say, says, sent_so_far
from tests.support.transcripts import call


def test_a_call_in_reasoning_counts_only_as_the_last_thing_of_a_finished_turn():
    assert says(f"<think>So: {CALL}</think>\n", tools=TOOLS).calls == F
    for text, cut in ((f"<think>{CALL}</think>No.", False), (f"<think>{CALL} or not", False), (f"<think>{CALL}", True)):
        answer = says(text, tools=TOOLS, cut=cut)
        assert answer.calls == []
        assert CALL in answer.reasoning
    in_field = mend(speech.chat_stream({"reasoning_content": "So:"}, {"reasoning_content": CALL}), tools=TOOLS)
    assert in_field.reasoning == "So:"
    assert in_field.calls == F


def test_a_call_in_what_may_be_reasoning_does_not_run_when_the_limit_falls():
    answer = says(f"I could send {CALL} but", model=PREFILLED, tools=TOOLS, cut=True)
    assert answer.text == f"I could send {CALL} but"
    assert answer.calls == []


def test_a_call_in_reasoning_that_is_cut_off_stays_reasoning():
    answer = say([f"<think>I could do this:\n{hermes('f', x='1')}"], cut=True, tools=TOOLS)
    assert answer.calls == []
    assert hermes("f", x="1") in answer.reasoning


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (f"First:\n{CALL}\nAnd then:\n{CALL}", 2),
        (f"First:\n{CALL}\nAnd then.\n{CALL}\nDone.", 0),
        (f"First:\n{CALL}\n{'A long story. ' * 30}\n{CALL}", 1),
        (f"First:\n{CALL}{' ' * 400}Then.\n{CALL}", 2),
        (f"Well\n  {CALL}\nAnd then.\n{CALL}", 1),
        (f"{ONE_LINE}\nand more", 1),
        (f"{ONE_LINE} Done.", 1),
        (f"{ONE_LINE}and more", 1),
        (f"{ONE_LINE} is one", 0),
        (f"{ONE_LINE} {ONE_LINE} is one", 1),
        (f"Done.{ONE_LINE} and more", 1),
        (f"Done. {ONE_LINE} and more", 0),
        (f"<think>{CALL}</think>{CALL}", 1),
        (f"<think>{CALL}\n{CALL}\n</think>", 2),
    ],
)
def test_what_follows_settles_a_doubt(text, count):
    assert says(text, ["chat"], tools=TOOLS).calls == F * count


def test_prose_between_introduced_calls_is_kept():
    assert says(f"First:\n{CALL}Then:\n{CALL}", ["chat"], tools=TOOLS).text == "First:\nThen:\n"


def test_white_space_between_calls_in_reasoning_is_no_content():
    answer = says(f"<think>{CALL}\n{CALL}", ["chat"], tools=TOOLS)
    assert answer.text == ""


def test_a_failed_call_behind_a_doubtful_one_keeps_its_place():
    text = f"Well\n  {CALL}\n{hermes('g')}"
    assert says(text, ["chat"], tools=TOOLS).text == text


@pytest.mark.parametrize(("before", "count"), [("Now:\n", 1), ("Well\n  ", 0), ("<think>", 0)])
def test_a_call_that_needs_a_natural_end_does_not_run_at_the_limit(before, count):
    assert says(before + CALL, ["chat"], tools=TOOLS, cut=True).calls == F * count


@pytest.mark.parametrize(("before", "count"), [("", 1), ("\n", 1), ("Hm.\n", 0)])
def test_at_the_limit_undecided_text_makes_a_draft_of_the_call_behind_it(before, count):
    assert says(before + CALL, ["chat"], model=PREFILLED, tools=TOOLS, cut=True).calls == F * count


@pytest.mark.parametrize(
    ("text", "is_call"),
    [(f"Now:\n{CALL}", True), (f"Now:\n{CALL}\nOr so.", False), (f"Well\n  {CALL}", False), (f"<think>{CALL}", False)],
)
def test_a_native_call_settles_the_markup_before_it(text, is_call):
    stream = speech.chat_stream({"content": text}, call("{}", "g", "a"))
    names = [name for name, _ in mend(stream, tools=TOOLS | {"g": {}}).calls]
    assert names == (["f", "g"] if is_call else ["g"])


@pytest.mark.parametrize(
    ("text", "fields", "content"),
    [
        ("<think>Only this.", {}, "Only this."),
        ("<think>Only this.", {"cut": True}, ""),
        (f"<think>Hm.\n{CALL}", {}, ""),
    ],
)
def test_reasoning_that_never_closes_is_the_answer_if_there_is_no_other(text, fields, content):
    assert says(text, ["chat"], tools=TOOLS, **fields).text == content


def test_nor_is_it_the_answer_beside_a_native_call():
    assert mend(speech.chat_stream({"content": "<think>Hm."}, call("{}", "f", "a")), tools=TOOLS).text == ""


def test_white_space_after_a_call_waits_for_words():
    assert sent_so_far([CALL, "\n", " "], tools=TOOLS).text == ""
    assert sent_so_far([CALL, "\n", " ", "Done."], tools=TOOLS).text == "\n Done."


def test_line_ends_after_a_tag_are_layout_however_they_come():
    assert say(["<think>", "\n", "\n", "Hm.", "\n", "</think>", "\n", "\n", "Yes."]).reasoning == "Hm.\n"


def test_an_answers_first_line_ends_are_text():
    assert says("\n\n<b>", ["chat"]).text == "\n\n<b>"


def test_an_end_token_after_undecided_words_ends_the_turn():
    assert says("Plain.<|im_end|>More", ["chat"], model=PREFILLED).text == "Plain."


def test_an_end_token_after_an_undecided_call_ends_the_turn():
    answer = says(f"{CALL}<|im_end|>More", ["chat"], model=PREFILLED, tools=TOOLS)
    assert answer.calls == F
    assert answer.text == ""


def test_an_end_token_after_an_undecided_failed_call_ends_the_turn():
    assert says(f"{hermes('g')}<|im_end|>More", ["chat"], model=PREFILLED, tools=TOOLS).text == hermes("g")


def test_an_end_token_right_after_the_reasoning_ends_nothing():
    assert says("Hm.</think><|im_end|>Yes.", ["chat"], model=PREFILLED).text == "Yes."


@pytest.mark.parametrize("cut", [len("<tool_call>\n{"), -len("call>"), -len("\n</tool_call>")])
def test_markup_goes_on_behind_the_native_call_that_repeats_it(cut):
    stream = speech.chat_stream({"content": CALL[:cut]}, call('{"x": "1"}', "f", "a"), {"content": CALL[cut:]})
    answer = mend(stream, tools=TOOLS)
    assert answer.calls == F
    assert answer.text == ""


@pytest.mark.parametrize(
    ("later", "count"), [({"content": "\n"}, 1), ({"content": "No."}, 0), (call("{}", "g", "a"), 0)]
)
def test_a_call_in_the_engines_reasoning_field_is_a_draft_if_anything_follows(later, count):
    stream = speech.chat_stream({"reasoning_content": CALL}, later)
    assert mend(stream, tools=TOOLS | {"g": {}}).calls.count(F[0]) == count


def test_a_doubtful_call_does_not_run_when_the_stream_breaks_off():
    answer = mend(b"".join(speech.events("chat", [f"Well\n  {CALL}"])[:-1]), tools=TOOLS)
    assert answer.calls == []
    assert answer.text == f"Well\n  {CALL}"
