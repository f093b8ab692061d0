"""Markup that becomes a call, and markup that stays text."""

import pytest

from tests.repairs.text.samples import CALL, ONE_LINE, PREFILLED, TOOLS, F
from tests.support import speech
from tests.support.markup import FORMATS, hermes
from tests.support.offline import exchange_for, run, says, spans_of


def test_prose_around_calls_survives():
    answer = says(f"One.{CALL}\n{CALL} Two.", tools=TOOLS)
    assert answer.text == "One. Two."
    assert answer.calls == F * 2
    assert answer.finish == "tool_calls"


@pytest.mark.parametrize(
    ("choice", "calls"),
    [
        ("auto", F),
        ("required", F),
        ("none", []),
        ({"type": "function", "function": {"name": "g"}}, []),
        ({"type": "tool", "name": "f"}, F),
    ],
)
def test_tool_choice_limits_markup(choice, calls):
    assert says(CALL, ["chat"], tools=TOOLS | {"g": {}}, tool_choice=choice).calls == calls


def test_an_unfinished_draft_does_not_swallow_the_real_call():
    real = FORMATS["qwen3_xml"][1]("f", {"x": "1"})
    answer = says(f"<tool_call><function=f><parameter=x>no, wait</think>{real}", model=PREFILLED, tools=TOOLS)
    assert answer.calls == F


def test_a_call_is_released_as_soon_as_its_arguments_close():
    opening, first, _ = speech.events("chat", [CALL.removesuffix("\n</tool_call>")])
    assert b"tool_calls" in exchange_for(tools=TOOLS).feed(opening + first)


@pytest.mark.parametrize("text", [CALL.replace("}}", "}"), CALL.replace("}}", "}}}")])
def test_whole_arguments_count_whatever_the_envelopes_brace(text):
    answer = says(text, tools=TOOLS)
    assert answer.text == ""
    assert answer.calls == F


def test_an_end_token_inside_a_call_leaves_it_cut():
    answer = says('<tool_call>{"name":"f","arguments":{"x":12<|im_end|>', tools=TOOLS)
    assert answer.text == '<tool_call>{"name":"f","arguments":{"x":12'
    assert answer.calls == []
    assert answer.finish == "length"


def failed_calls(text, **fields):
    """Return the markup that a second try would be asked about."""
    exchange = exchange_for(**{"tools": TOOLS} | fields)
    run(exchange, speech.events("chat", list(text)))
    return [failed.raw for failed in exchange.answer.sole_turn.failed_calls]


BROKEN = '<tool_call>\n{"name": "f", "arguments": {"x": "say "hi" now"}}\n</tool_call>'
CUT = '<tool_call>\n{"name": "f", "arguments": {"x": "rm -r bu'
UNKNOWN = hermes("g")


@pytest.mark.parametrize(
    "markup", [BROKEN, CUT, UNKNOWN, "<tool_call>\nf, please\n</tool_call>", "<tool_call>[?]</tool_call>"]
)
def test_markup_that_fails_where_a_call_stands_is_kept_and_noted(markup):
    assert says(f"Now. {markup}", ["chat"], tools=TOOLS).text == f"Now. {markup}"
    assert "".join(failed_calls(f"Now. {markup}")) == markup


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (f"{BROKEN}\nThat was it.", {}),
        (f"> {BROKEN}", {}),
        (f"Well\n  {UNKNOWN}", {}),
        (f"<think>{BROKEN}", {}),
        (f"<think>{UNKNOWN}", {}),
        (f"Now.\n{CALL}\n", {}),
        (f"{UNKNOWN}\n{CALL}", {}),
        ("<tool_call> is the tag.", {}),
        ("<tool_call>\n", {}),
        ("<tools>\nA hammer\n</tools>", {"model": "qwen2.5-coder"}),
        (UNKNOWN, {"tool_choice": "none"}),
        (UNKNOWN, {"tools": None}),
        (UNKNOWN, {"rule": {"repairs": {"tool_markup": False}}}),
    ],
)
def test_other_markup_is_no_failed_call(text, fields):
    assert failed_calls(text, **fields) == []


def test_a_closer_within_a_broken_calls_line_does_not_end_it():
    text = f'<tool_call>{{"name": "f", "arguments": {{"x": "a "b</tool_call>".\n{CALL}'
    assert says(text, ["chat"], tools=TOOLS).calls == []


def test_a_call_on_the_line_after_a_broken_one_is_read():
    answer = says(f"{BROKEN}\n{CALL}", ["chat"], tools=TOOLS)
    assert answer.text == f"{BROKEN}\n"
    assert answer.calls == F


@pytest.mark.parametrize(
    ("text", "finish"),
    [
        (CUT, "length"),
        ('<tool_call>\n{"na', "length"),
        (CUT.replace('"f"', '"g"'), "stop"),
        (f"{CUT}}}}}\n</tool_call>", "stop"),
        ("It is <tool_call>", "stop"),
        ("<tool_call>\n", "stop"),
        (f"> {CUT}", "stop"),
        (f"```\nx\n{CUT}", "stop"),
        (f"Well\n  {CUT}", "length"),
        ('Well\n  <tool_call>{"na', "stop"),
    ],
)
def test_only_a_call_that_was_meant_and_never_closed_makes_the_answer_a_cut_one(text, finish):
    answer = says(text, ["chat"], tools=TOOLS)
    assert answer.text == text
    assert answer.finish == finish


def test_a_cut_call_loses_the_end_token_behind_it():
    assert says(f"{CUT}<|im_end|>\n", ["chat"], tools=TOOLS).text == CUT


def test_a_whole_call_stands_before_one_that_is_cut():
    text = '[TOOL_CALLS][{"name": "f", "arguments": {"x": "1"}}, {"name": "f", "arguments": {"x": "r'
    answer = says(text, ["chat"], model="mistral", tools=TOOLS)
    assert answer.calls == F
    assert answer.finish == "length"


@pytest.mark.parametrize("draft", [CUT, '<tool_call>{"name": "f", "arguments": {oops', "<tool_call>"])
@pytest.mark.parametrize(("model", "opener"), [("qwen3", "<think>"), (PREFILLED, "")])
def test_a_draft_does_not_hide_the_end_of_the_reasoning(draft, model, opener):
    answer = says(f"{opener}{draft}\n</think>Yes.", ["chat"], model=model, tools=TOOLS)
    assert answer.reasoning == f"{draft}\n"
    assert answer.text == "Yes."


def test_a_broken_example_does_not_hide_the_end_of_its_fence():
    example = '```\n<tool_call>{"name": "f", "arguments": {oops\n```\n'
    assert says(f"{example}Done.<|im_end|>More", ["chat"], tools=TOOLS).text == f"{example}Done."


def test_a_bare_opener_does_not_make_later_calls_doubtful():
    assert says(f"The tag is <tool_call>.\n{CALL}\nDone.", ["chat"], tools=TOOLS).calls == F


def test_in_reasoning_a_call_on_one_line_needs_no_sentence_before_it():
    assert says(f"<think>So I send {ONE_LINE}", ["chat"], tools=TOOLS).calls == F


@pytest.mark.parametrize(("is_asked_to_think", "reasoning"), [(True, "Hm.\n"), (None, "")])
def test_a_call_ends_reasoning_that_the_request_turned_on(is_asked_to_think, reasoning):
    switch = {"enable_thinking": is_asked_to_think}
    answer = says(f"Hm.\n{CALL}", ["chat"], model=PREFILLED, tools=TOOLS, chat_template_kwargs=switch)
    assert answer.reasoning == reasoning
    assert answer.calls == F


def test_content_stays_content_before_a_call_where_the_template_opens_no_tag():
    answer = says(f"Now.\n{CALL}", ["chat"], tools=TOOLS, chat_template_kwargs={"enable_thinking": True})
    assert answer.text == "Now.\n"


BARE = '{"name": "f", "parameters": {"x": "1"}}'
PYTHON = '[f(x="1")]'


@pytest.mark.parametrize(
    ("model", "text", "rest"),
    [
        ("unknown", f" {BARE}\n", " "),
        ("llama-3.1", f"{BARE}<|eot_id|>More", ""),
        ("llama-3.2", f"Now.\n{PYTHON}\nDone.", "Now.\n\nDone."),
        ("llama-3.2", f"[{BARE}]", ""),
        ("functionary-small-v3.2", 'f\n{"x": "1"}', ""),
        ("lfm2", f"<|tool_call_start|>{PYTHON}<|tool_call_end|>", ""),
    ],
)
def test_markup_with_no_opener_is_a_call_where_it_stands_alone(model, text, rest):
    answer = says(text, ["chat"], model=model, tools=TOOLS)
    assert answer.calls == F
    assert answer.text == rest


@pytest.mark.parametrize(
    ("model", "text", "fields"),
    [
        ("unknown", f"Now.\n{BARE}", {}),
        ("unknown", f"{BARE}\nIs the call.", {}),
        ("unknown", BARE, {"response_format": {"type": "json_object"}}),
        ("unknown", BARE, {"rule": {"repairs": {"tool_markup": False}}}),
        ("unknown", PYTHON, {}),
        ("llama-3.2", f"Now.\n{BARE}", {}),
        ("llama-3.2", f"Now. {PYTHON}", {}),
        ("llama-3.2", f"```\n{PYTHON}", {}),
        ("functionary-small-v3.2", 'f\n{"x": "1"}', {"response_format": {"type": "json_object"}}),
        ("mistral-small-3.2", 'f[ARGS]{"x": "1"}', {}),
    ],
)
def test_markup_with_no_opener_is_text_elsewhere(model, text, fields):
    answer = says(text, ["chat"], model=model, tools=TOOLS, **fields)
    assert answer.calls == []
    assert answer.text == text


@pytest.mark.parametrize(("text", "finish"), [(BARE[:-4], "length"), ('{"na', "stop")])
def test_a_bare_call_is_cut_once_it_has_named_its_tool(text, finish):
    assert says(text, ["chat"], model="llama-3.1", tools=TOOLS).finish == finish


def test_the_inspector_is_told_which_characters_became_each_call():
    spans = spans_of([{"content": f"{BARE};{BARE}"}], model="llama-3.1", tools=TOOLS)
    assert "".join(text for _, text in spans) == f"{BARE};{BARE}"


def test_it_is_told_so_of_the_engines_reasoning_field_too():
    spans = spans_of([{"reasoning_content": f"So. {CALL}"}], tools=TOOLS)
    assert "".join(text for _, text in spans) == CALL


def test_short_markup_is_read_again_however_often_it_is_shown():
    shown = '> <tool_call>{"name": "f", "arguments": {oops\n' * 20
    assert says(f"{shown}Done.<|im_end|>More", ["chat"], tools=TOOLS).text == f"{shown}Done."
