"""A call that misses narrowly is the call that was meant, or text, and never a third thing."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.config.loader import built_in_catalog
from tests.support import speech
from tests.support.markup import FORMATS, hermes
from tests.support.offline import exchange_for, mend, say, says
from tests.support.strategies import cuts
from tests.support.transcripts import call

TOOLS = {"run_it": {"text": "string", "count": "integer", "tags": {"type": "array", "items": {"type": "string"}}}}
ARGUMENTS = {"text": "rm x", "count": 3}


def damaged(name):
    """Yield the call with each of its tags missing or doubled, and with each kind of sloppiness."""
    _, write = FORMATS[name]
    markup = write("run_it", ARGUMENTS)
    tags = sorted({tag for tag in built_in_catalog().formats[name].literals() if len(tag) > 3}, key=len, reverse=True)
    for found in re.finditer("|".join(map(re.escape, tags)) or "$^", markup):
        whole_tag = re.match(r"<(?:parameter|function)=\w+>|<[^<>]* name=[^<>]*>", markup[found.start() :])
        end = found.start() + len(whole_tag[0]) if whole_tag else found.end()
        yield markup[: found.start()] + markup[end:]
        yield markup[:end] + markup[found.start() :]
    yield from (markup.replace('"', "'"), markup.replace("3}", "3,}"), markup.replace("3)", "3,)"))
    yield markup.replace("{", "{{").replace("}", "}}")
    yield from (write(other, ARGUMENTS) for other in ("Run_It", "run-it", "tools.run_it"))
    yield from (
        write("run_it", given)
        for given in (ARGUMENTS | {"count": "3"}, {"arguments": ARGUMENTS})
        if name != "minimax_m3"
    )


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_call_is_the_original_or_text(name):
    mended = 0
    for text in damaged(name):
        answer = says(text, ["chat"], model=FORMATS[name][0], tools=TOOLS)
        assert answer.calls == [("run_it", ARGUMENTS)] or (
            not answer.calls and "rm x" in answer.text + answer.reasoning
        ), text
        mended += bool(answer.calls)
    assert mended >= 4


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=settings().max_examples // 6)
@given(data=st.data())
def test_a_damaged_call_that_is_cut_off_is_never_completed(name, data):
    text = data.draw(st.sampled_from(list(damaged(name))))
    text = text[: text.index("rm x") + data.draw(st.integers(0, 3))]
    assert not say(data.draw(cuts(text)), model=FORMATS[name][0], tools=TOOLS).calls


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"count": "4"}, {"count": 4}),
        ({"tags": '["a"]'}, {"tags": ["a"]}),
        ({"input": {"text": "a"}}, {"text": "a"}),
        ({"count": "4.5"}, {"count": "4.5"}),
        ({"count": "04"}, {"count": "04"}),
        ({"text": "4"}, {"text": "4"}),
        ({"text": '"quoted"'}, {"text": '"quoted"'}),
    ],
)
def test_a_value_gets_the_one_lossless_conversion_in_markup_and_native_calls_alike(given, expected):
    fragments = [call("", "run_it", "a", type="function"), *map(call, json.dumps(given))]
    assert mend(speech.chat_stream(*fragments, finish="tool_calls"), tools=TOOLS).calls == [("run_it", expected)]
    assert says(hermes("run_it", **given), tools=TOOLS).calls == [("run_it", expected)]


def test_native_arguments_keep_streaming_but_for_the_value_in_doubt():
    exchange = exchange_for(tools=TOOLS)
    exchange.feed(speech.chat_chunk({"role": "assistant"} | call('{"text": "a', "run_it", "a", type="function")))
    sent = [exchange.feed(speech.chat_chunk(call(text))) for text in ("bc", '", "count": ', '"4', '2"')]
    assert b"bc" in sent[0]
    assert b"count" in sent[1]
    assert b'4"' not in sent[2]
    assert b'"42"' in sent[3]


def test_markup_in_a_native_name_never_gives_a_call_without_its_arguments():
    name = "run_it<arg_key>text</arg_key><arg_value>rm x</arg_value>"
    answer = mend(
        speech.chat_stream(call("{}", name, "a", type="function"), finish="tool_calls"), model="GLM-4.7", tools=TOOLS
    )
    assert answer.calls == [("run_it", {"text": "rm x"})]


def test_a_name_that_fits_two_tools_is_not_guessed_at():
    assert not says(hermes("Read"), tools={"read": {}, "READ": {}}).calls


@pytest.mark.parametrize(("function", "parameter"), [("run>", "cmd"), ("run", "cmd>")])
def test_an_opening_tag_may_lack_its_bracket(function, parameter):
    text = (
        f"<tool_call>\n<function={function}\n<parameter={parameter}\nls > out\n</parameter>\n</function>\n</tool_call>"
    )
    assert says(text, model="Qwen3-Coder", tools={"run": {"cmd": "string"}}).calls == [("run", {"cmd": "ls > out"})]


def test_but_not_after_a_name_that_the_tool_does_not_have():
    text = "<tool_call>\n<function=run>\n<parameter=cmd ls\n-l\n</parameter>\n</function>\n</tool_call>"
    assert says(text, model="Qwen3-Coder", tools={"run": {"cmd": "string"}}).calls == []
