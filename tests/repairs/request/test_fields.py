"""Top-level fields that an engine refuses or would ignore."""

import pytest

from proxy.repairs.request.fields import mend_fields
from proxy.repairs.request.limitations import Quirk, RefusedField, RefusedValue

SCHEMA = {"type": "string", "pattern": "a"}
WITH_SCHEMA = {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
ANY_JSON = {"response_format": {"type": "json_object"}}
HIGH = {"reasoning_effort": "high"}


def mended(fields, *limitations):
    request = mend_fields({"messages": []} | fields, frozenset(limitations))
    return {key: value for key, value in request.items() if key != "messages"}


@pytest.mark.parametrize(
    ("limitation", "given", "sent"),
    [
        (Quirk.ONLY_MAX_TOKENS, {"max_completion_tokens": 5}, {"max_tokens": 5}),
        (Quirk.NO_EMPTY_FIELDS, {"tools": [], "tool_choice": "auto", "stop": None, "n": 0}, {"n": 0}),
        (
            Quirk.NO_THINKING,
            HIGH | {"chat_template_kwargs": {"thinking": True, "a": 1}},
            {"chat_template_kwargs": {"a": 1}},
        ),
        (Quirk.EFFORT_IN_TEMPLATE_OPTIONS, HIGH, HIGH | {"chat_template_kwargs": HIGH}),
        (Quirk.JSON_NEEDS_SCHEMA, ANY_JSON, {"response_format": {"type": "json_object", "schema": {"type": "object"}}}),
        (Quirk.SCHEMA_IN_JSON_OBJECT, WITH_SCHEMA, {"response_format": {"type": "json_object", "schema": SCHEMA}}),
        (RefusedValue("reasoning_effort", "high", "low"), HIGH, {"reasoning_effort": "low"}),
        (RefusedValue("reasoning_effort", "high", None), HIGH, {}),
        (RefusedField("a", "b"), {"a": 1}, {"b": 1}),
    ],
)
def test_a_field_changes_only_under_its_own_limitation(limitation, given, sent):
    assert mended(given, limitation) == sent
    assert mended(given, Quirk.NO_SYSTEM) == given


@pytest.mark.parametrize(
    ("limitation", "given"),
    [
        (Quirk.ONLY_MAX_TOKENS, {"max_tokens": 5}),
        (Quirk.NO_TOOL_PARSER, {}),
        (Quirk.EFFORT_IN_TEMPLATE_OPTIONS, {"reasoning_effort": None}),
        (Quirk.JSON_NEEDS_SCHEMA, WITH_SCHEMA),
        (Quirk.SCHEMA_IN_JSON_OBJECT, ANY_JSON),
    ],
)
def test_a_request_that_does_not_run_into_it_stays(limitation, given):
    assert mended(given, limitation) == given


def test_a_messages_empty_fields_go_but_for_its_content():
    message = {"role": "assistant", "content": None, "tool_calls": [], "name": "a"}
    sent = mend_fields({"messages": [message]}, frozenset([Quirk.NO_EMPTY_FIELDS]))
    assert sent["messages"] == [{"role": "assistant", "content": None, "name": "a"}]


@pytest.mark.parametrize(
    ("pattern", "anchored"),
    [
        ("a", "^.*(a).*$"),
        ("^a", "^(a).*$"),
        ("a$", "^.*(a)$"),
        (r"a\$", r"^.*(a\$).*$"),
        ("a|b", "^.*(a|b).*$"),
        ("^a$", "^a$"),
        ("^a|b", "^a|b"),
        ("a|b$", "a|b$"),
    ],
)
def test_a_requested_pattern_gets_anchors_that_change_no_match(pattern, anchored):
    form = {"type": "json_object", "schema": {"pattern": pattern}}
    sent = mended({"response_format": form}, Quirk.ANCHORED_PATTERNS)
    assert sent["response_format"]["schema"] == {"pattern": anchored}
