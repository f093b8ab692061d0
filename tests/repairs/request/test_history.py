"""The calls of earlier turns."""

import pytest

from proxy.repairs.request.history import mend_arguments, mend_ids
from proxy.repairs.request.limitations import Quirk


def turn(**call):
    return [{"role": "assistant", "tool_calls": [call]}]


@pytest.mark.parametrize(
    ("given", "is_kept"), [("abcDEF123", True), ("abc", False), ("abc_ef123", False), ("abcdéf123", False)]
)
def test_an_id_of_the_right_form_is_kept(given, is_kept):
    messages = turn(id=given)
    assert (mend_ids(messages, frozenset([Quirk.NINE_CHARACTER_IDS])) == messages) == is_kept


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ('{"a":  1}', '{"a":  1}'),
        ({"a": 1}, {"a": 1}),
        ("", "{}"),
        ("[1]", '{"unparsed_arguments":"[1]"}'),
        ("{", '{"unparsed_arguments":"{"}'),
    ],
)
def test_arguments_become_an_object(given, sent):
    mended = mend_arguments(turn(function={"arguments": given}), frozenset([Quirk.PARSES_ARGUMENTS]))
    assert mended == turn(function={"arguments": sent})


def test_a_custom_call_has_no_arguments_to_mend():
    messages = turn(custom={"input": "ls"})
    assert mend_arguments(messages, frozenset([Quirk.PARSES_ARGUMENTS])) == messages
