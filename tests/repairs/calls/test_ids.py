"""Ids in the form that the model's template needs."""

import re

import pytest

from proxy.repairs.calls.ids import CallIds
from proxy.repairs.request_info import RequestInfo
from tests.support.markup import hermes
from tests.support.offline import say


@pytest.mark.parametrize(
    ("style", "written", "is_kept"),
    [
        ("nine_characters", "abcDEF123", True),
        ("nine_characters", "abc", False),
        ("name_and_count", "functions.f:7", True),
        ("name_and_count", "abcDEF123", False),
        ("random", "abcDEF123", False),
    ],
)
def test_the_models_own_id_is_kept_where_its_template_shows_it_again(style, written, is_kept):
    assert (CallIds(RequestInfo()).for_markup(written, "f", style) == written) == is_kept


def test_an_id_is_given_once():
    ids = CallIds(RequestInfo())
    given = [ids.for_markup("functions.f:0", "f", "name_and_count") for _ in range(2)]
    assert given == ["functions.f:0", "functions.f:1"]


def test_the_count_goes_on_from_the_history():
    ids = CallIds(RequestInfo(body=b'{"id": "functions.g:4"}'))
    assert ids.new("f", "name_and_count") == "functions.f:5"


def test_a_call_in_another_familys_markup_gets_the_models_own_form_of_id():
    (call_id,) = say([hermes("f")], model="mistral", tools={"f": {}}).ids
    assert re.fullmatch(r"[A-Za-z0-9]{9}", call_id)


def test_an_unknown_model_gets_the_form_of_id_that_goes_with_its_markup():
    (call_id,) = say(['[TOOL_CALLS][{"name": "f", "arguments": {}}]'], model="unknown", tools={"f": {}}).ids
    assert re.fullmatch(r"[A-Za-z0-9]{9}", call_id)
