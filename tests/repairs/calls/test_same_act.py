"""Whether two calls are one act. `tests/exchange/test_same_act.py` has whole second tries."""

import pytest

from proxy.repairs.calls.same_act import Act, is_equal, is_same_act, is_same_tool

PROPERTIES = {
    "path": {"type": "string"},
    "days": {"type": "integer"},
    "force": {"type": ["boolean", "null"]},
    "list": {"type": "array", "items": {"type": "integer"}},
    "inner": {"type": "object", "properties": {"days": {"type": "integer"}}},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["path"], "additionalProperties": False}


@pytest.mark.parametrize(
    ("written", "offered", "is_same"),
    [
        ("readFile", "read_file", True),
        ("file_read", "read_file", True),
        ("bash", "shell", True),
        ("copy_a_b", "b_a_copy", False),
        ("read_dir", "read_file", False),
        ("bash", "read", False),
        ("-", "+", False),
    ],
)
def test_tools(written, offered, is_same):
    assert is_same_tool(written, offered) == is_same


@pytest.mark.parametrize(
    ("first", "second", "if_strict", "otherwise"),
    [
        ({"path": "a", "days": "7"}, {"path": "a", "days": 7}, True, True),
        ({"path": 7}, {"path": "7"}, True, True),
        ({"path": "a", "days": "week"}, {"path": "a", "days": 7}, True, False),
        ({"path": "a", "days": "6.5"}, {"path": "a", "days": 7}, True, False),
        ({"path": "a", "days": 6}, {"path": "a", "days": 7}, False, False),
        ({"path": "a", "force": True}, {"path": "a", "force": 1}, False, False),
        ({"path": "a", "list": [1, "x"]}, {"path": "a", "list": [1, 2]}, True, False),
        ({"path": "a", "list": [1, "x"]}, {"path": "a", "list": [3, 2]}, False, False),
        ({"path": "a", "list": [1, "x"]}, {"path": "a", "list": [1]}, False, False),
        ({"path": "a", "list": [1]}, {"path": "a", "list": 1}, False, False),
        ({"path": "a", "inner": {"days": "x"}}, {"path": "a", "inner": {"days": 7}}, True, False),
        ({"path": "a", "inner": {"days": 7}}, {"path": "a", "inner": 7}, False, False),
        ({"path": "a", "other": 1}, {"path": "a"}, True, False),
        ({"file": "a"}, {"path": "a"}, True, True),
        ({"file": "a"}, {"path": "b"}, False, False),
        ({}, {"path": "a"}, True, True),
        ({"path": "a"}, {"path": "a", "days": 7}, False, False),
    ],
)
def test_only_a_value_that_a_strict_schema_refused_may_change(first, second, if_strict, otherwise):
    acts = Act("f", first), Act("f", second)
    assert is_same_act(*acts, SCHEMA, is_strict=True) == if_strict
    assert is_same_act(*acts, SCHEMA, is_strict=False) == otherwise


@pytest.mark.parametrize(
    ("text", "second", "is_same"),
    [
        ("f(path=a, force=True", {"path": "a", "force": True}, True),
        ("f(path=a, force=None", {"path": "a", "force": None}, True),
        ("f(path=a, force=True", {"path": "a", "force": False}, False),
        ("f(a", {"path": "a"}, True),
        ("f(a", {"path": "b"}, False),
        ("f(", {"path": "b"}, False),
        ("f(a, 7", {"path": "a", "days": 7}, False),
        ("f(path=a, inner={x: a b}", {"path": "a", "inner": {"x": "a b"}}, True),
        ("f(inner={x: a b}, path=a", {"path": "a", "inner": {"x": "a b"}}, True),
        ("call f:3> json {path: a", {"path": "a"}, True),
        ("{path: a", {"path": "a"}, True),
        ("f(path=a a", {"path": "a"}, False),
        ('f(path="caf\\u00e9', {"path": "café"}, True),
        ('f(path="a\\tb', {"path": "a\tb"}, True),
        ('{"name": "f", "arguments": {"path": "a"', {"path": "a"}, True),
        ('{"arguments": {"path": "a", "name": "f"', {"path": "b"}, False),
    ],
)
def test_where_the_arguments_cannot_be_read_each_new_value_stands_in_the_old_text(text, second, is_same):
    assert is_same_act(Act("f", None, text), Act("f", second), SCHEMA, is_strict=False) == is_same


@pytest.mark.parametrize(("other", "expected"), [(2**70, True), (2**70 + 1, False)])
def test_huge_integers_are_compared_exactly(other, expected):
    assert is_equal([2**70], [other]) == expected


def test_a_renamed_key_passes_its_value_to_the_key_of_a_like_name():
    properties = {"new_path": {"type": "string"}, "old_name": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    first = Act("f", {"old": "a", "new": "b"})
    assert is_same_act(first, Act("f", {"new_path": "b", "old_name": "a"}), schema, is_strict=False)
    assert not is_same_act(first, Act("f", {"new_path": "a", "old_name": "b"}), schema, is_strict=False)
