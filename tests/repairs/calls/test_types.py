"""Values that break the tool's schema, converted while the arguments stream."""

import json

import pytest

from proxy.repairs.calls.types import TypeFitter
from tests.support.offline import exchange_for

PROPERTIES = {
    "text": {"type": "string"},
    "count": {"type": "integer"},
    "either": {"type": ["string", "integer"]},
    "maybe": {"type": ["string", "null"]},
    "mode": {"type": "string", "enum": ["on", "off"]},
    "any": {},
    "inner": {"type": "object", "properties": {"count": {"type": "integer"}}},
    "counts": {"type": "array", "items": {"type": "integer"}},
}


def new_fitter():
    return TypeFitter(exchange_for().context, "f", {"type": "object", "properties": PROPERTIES})


def fitted(text):
    """It must be the same whole and character by character."""
    whole = new_fitter()
    apart = new_fitter()
    result = whole.feed(text) + whole.flush()
    assert "".join(map(apart.feed, text)) + apart.flush() == result
    return json.loads(result)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"text": 4}, {"text": "4"}),
        ({"maybe": True}, {"maybe": "true"}),
        ({"mode": "'on'"}, {"mode": "on"}),
        ({"mode": '"on"'}, {"mode": "on"}),
        ({"inner": {"count": "4"}, "counts": ["1", 2]}, {"inner": {"count": 4}, "counts": [1, 2]}),
        ({"text": 'a"b', "count": "4"}, {"text": 'a"b', "count": 4}),
        ({"args": {"count": "4"}}, {"count": 4}),
        ({"f": '{"count": 4}'}, {"count": 4}),
    ],
)
def test_the_one_lossless_conversion_is_made(given, expected):
    assert fitted(json.dumps(given)) == expected


@pytest.mark.parametrize(
    "given",
    [
        {"text": None},
        {"either": "4"},
        {"any": "4"},
        {"mode": "'on\""},
        {"mode": "'other'"},
        {"count": "four"},
        {"args": {"other": 1}},
        {"args": {}},
        {"args": 4},
        {"args": {"count": 4}, "text": "a"},
        {"text": "a", "args": {"count": 4}},
        {"inner": {"args": {"count": 4}}},
        {"arg": {"count": 4}},
    ],
)
def test_all_else_stays(given):
    assert fitted(json.dumps(given)) == given


@pytest.mark.parametrize(
    ("text", "free"),
    [
        ('{"text": "ab', '{"text": "ab'),
        ('{"count": 12', '{"count": 12'),
        ('{"either": 12', '{"either": 12'),
        ('{"any": "12', '{"any": "12'),
        ('{"mode": "of', '{"mode": "of'),
        ('{"count": "12', '{"count": '),
        ('{"text": 12', '{"text": '),
        ('{"mode": "\'of', '{"mode": '),
        ('{"ar', '{"'),
        ('{"te', '{"te'),
        ('{"inner": {"ar', '{"inner": {"ar'),
        ('{"text": "a", "ar', '{"text": "a", "ar'),
    ],
)
def test_only_what_is_in_doubt_is_held(text, free):
    assert new_fitter().feed(text) == free
