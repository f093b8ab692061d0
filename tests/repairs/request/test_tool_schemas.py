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


def test_references_that_double_at_each_level_are_written_out_only_so_far():
    def level(number):
        deeper = {"$ref": f"#/$defs/{number + 1}"}
        return {"type": "object", "properties": {"a": deeper, "b": deeper}}

    parameters = level(0) | {"$defs": {str(number): level(number) for number in range(1, 14)}}
    request = {"tools": [{"function": {"name": "f", "parameters": parameters}}]}
    written = mend_tool_schemas(request, frozenset([Quirk.PLAIN_SCHEMAS]))
    assert 100 < json.dumps(written).count('"a"') < 300


@pytest.mark.parametrize(
    ("parts", "kind"), [([{"type": "string"}], "string"), ([{"type": "string"}, {"minLength": 1}], None)]
)
def test_only_a_lone_part_of_all_of_stands_for_the_whole(parts, kind):
    assert mended({"allOf": parts}, Quirk.PLAIN_SCHEMAS).get("type") == kind


def test_a_tool_without_parameters_does_not_shield_the_next():
    tools = [{"function": {"name": "f"}}, {"function": {"name": "g", "parameters": {"format": "uri"}}}]
    _, second = mend_tool_schemas({"tools": tools}, frozenset([RefusedKeyword("format")]))["tools"]
    assert second["function"]["parameters"] == {"description": "(format: uri)"}
