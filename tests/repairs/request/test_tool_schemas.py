"""A keyword that the engine refuses moves into the description, where the model still reads it."""

import json

import pytest

from proxy.repairs.request.limitations import Quirk, RefusedKeyword
from proxy.repairs.request.tool_schemas import mend_tool_schemas
from tests.support import speech


def mended(schema, *limitations):
    request = speech.request("chat", tools={"f": {"x": schema}})
    (tool,) = mend_tool_schemas(request, frozenset(limitations))["tools"]
    return tool["function"]["parameters"]["properties"]["x"]


@pytest.mark.parametrize(
    ("limitation", "given", "sent"),
    [
        (Quirk.NO_SCHEMA_BOUNDS, {"maximum": 3, "description": "A."}, {"description": "A. (maximum: 3)"}),
        (Quirk.ANCHORED_PATTERNS, {"pattern": "^a"}, {"description": "(pattern: ^a)"}),
        (RefusedKeyword("format"), {"format": "uri", "pattern": "a"}, {"pattern": "a", "description": "(format: uri)"}),
        (RefusedKeyword("format"), {"anyOf": [{"format": "uri"}]}, {"anyOf": [{"description": "(format: uri)"}]}),
        (RefusedKeyword("format"), {"items": {"format": "uri"}}, {"items": {"description": "(format: uri)"}}),
    ],
)
def test_a_keyword_moves(limitation, given, sent):
    assert mended(given, limitation) == sent


@pytest.mark.parametrize(
    "given", [{"properties": {"format": {}}}, {"default": {"format": "a"}}, {"properties": "odd"}, {"pattern": "^a$"}]
)
def test_a_name_or_a_value_that_only_looks_like_one_stays(given):
    assert mended(given, RefusedKeyword("format"), Quirk.ANCHORED_PATTERNS) == given


@pytest.mark.parametrize("wrap", [lambda it: [it], lambda it: {"items": it}, lambda it: {"properties": {"a": it}}])
def test_a_schema_is_left_as_it_is_past_a_depth(wrap):
    schema = {"format": "uri"}
    for _ in range(70):
        schema = wrap(schema)
    assert '"format"' in json.dumps(mended(schema, RefusedKeyword("format")))
