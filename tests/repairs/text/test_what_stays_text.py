"""Markup and fences that a repair could take, and must leave."""

import pytest

from tests.support.markup import hermes
from tests.support.offline import say, says

TOOLS = {"f": {"x": "integer"}}
JSON = {"response_format": {"type": "json_object"}}
FENCED = '```json\n{"a": 1}\n```'


def test_a_fence_is_taken_off_only_if_it_is_the_whole_answer():
    assert say([FENCED], **JSON).text == '{"a": 1}'
    assert say([f"Here:\n{FENCED}"], **JSON).text == f"Here:\n{FENCED}"


@pytest.mark.parametrize(("given", "value"), [("'on'", "on"), ("'on\"", "'on\"")])
def test_quotes_are_taken_off_a_value_only_if_they_match(given, value):
    assert says(hermes("f", x=given), tools={"f": {"x": {"enum": ["on"]}}}).calls == [("f", {"x": value})]


def test_a_call_in_reasoning_that_is_cut_off_stays_reasoning():
    answer = say([f"<think>I could do this:\n{hermes('f', x=1)}"], cut=True, tools=TOOLS)
    assert answer.calls == []
    assert hermes("f", x=1) in answer.reasoning
