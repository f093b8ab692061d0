"""A fence around requested JSON is taken off only if it is the whole answer."""

import pytest

from tests.support import speech
from tests.support.offline import mend, says, spans_of

JSON = {"response_format": {"type": "json_object"}}
VALUE = '{"a": 1}'
FENCED = f"```json\n{VALUE}\n```"


@pytest.mark.parametrize("text", [FENCED, f"```\n{VALUE}```\n", f"{FENCED}<|im_end|>", f"<think>Hm.</think>{FENCED}"])
def test_the_fence_goes(text):
    assert says(text, ["chat"], **JSON).text == VALUE


@pytest.mark.parametrize(
    "text", [f"Here:\n{FENCED}", f"{FENCED}\nThat is it.", "```json\n{a}\n```", f"```json\n{VALUE}", "``", "`a`"]
)
def test_the_fence_stays(text):
    assert says(text, ["chat"], **JSON).text == text


def test_it_stays_where_no_json_was_requested():
    assert says(FENCED, ["chat"]).text == FENCED


def test_the_inspector_is_told_of_both_ends():
    assert spans_of([{"content": FENCED}], **JSON) == [("requested_json", "```json\n"), ("requested_json", "\n```")]


@pytest.mark.parametrize(
    ("reasoning", "fields", "finish", "content"),
    [
        (VALUE, JSON, "stop", VALUE),
        (VALUE, {}, "stop", ""),
        (VALUE, JSON, "length", ""),
        (VALUE, JSON | {"rule": {"repairs": {"requested_json": False}}}, "stop", ""),
        ("{a}", JSON, "stop", ""),
        ("42", JSON, "stop", ""),
    ],
)
def test_json_that_the_engine_took_for_reasoning_is_the_content(reasoning, fields, finish, content):
    assert mend(speech.chat_stream({"reasoning_content": reasoning}, finish=finish), **fields).text == content


def test_but_not_beside_content():
    assert mend(speech.chat_stream({"reasoning_content": VALUE}, {"content": "[]"}), **JSON).text == "[]"


def test_a_fence_in_the_reasoning_stays():
    answer = says(f"<think>{FENCED}</think>{VALUE}", ["chat"], **JSON)
    assert answer.reasoning == FENCED
    assert answer.text == VALUE
