"""Checks against a client's schema."""

from proxy.repairs.calls.schemas import breaches, violation

SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {}},
    "required": ["b"],
    "additionalProperties": False,
}


def test_a_violation_names_its_place():
    assert violation({"a": "x", "b": 1}, SCHEMA).startswith("a: ")


def test_one_at_the_root_has_none():
    assert violation({}, SCHEMA).startswith('"b"')


def test_a_format_is_only_a_hint():
    assert violation("no date", {"type": "string", "format": "date"}) is None


def test_breaches_tell_refused_values_from_missing_keys():
    found = breaches({"a": "x", "c": 1}, SCHEMA)
    assert found.refused == {("a",), ("c",)}
    assert found.missing == {("b",)}


async def test_a_remote_reference_is_never_fetched(engine):
    assert violation(1, {"$ref": f"{engine.url}/schema"}) is None
    assert engine.received == []
