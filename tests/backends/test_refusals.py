"""What an engine's words say about a request, or about the engine."""

import pytest

from proxy.backends.errors import says_endpoint_is_missing, says_it_died
from proxy.backends.overflow import Overflow, overflow_failure
from proxy.backends.refusals import limitations_in, refused_value, without_quotes
from proxy.repairs.request.limitations import Quirk, RefusedKeyword, RefusedValue
from proxy.wire.failure import engine_failure

HIGH = {"reasoning_effort": "high"}
XHIGH = {"reasoning_effort": "xhigh"}


@pytest.mark.parametrize(
    ("words", "sent", "guesses"),
    [
        ("Bad effort", HIGH, [RefusedValue("reasoning_effort", "high", None)]),
        ("Bad effort", XHIGH, [RefusedValue("reasoning_effort", "xhigh", "high")]),
        ("Bad effort; use low", XHIGH, [RefusedValue("reasoning_effort", "xhigh", "low")]),
        ("Bad effort", {}, []),
        ("Bad", HIGH, []),
        ("The schema has a format", {}, [RefusedKeyword("format")]),
        ("Format in a grammar", {}, [RefusedKeyword("format")]),
        ("Bad format", {}, []),
    ],
)
def test_guesses(words, sent, guesses):
    assert list(limitations_in(words, sent, frozenset())) == guesses


@pytest.mark.parametrize(
    ("words", "rest"),
    [("Bad: one two three four five", "Bad:"), ("Bad: two three four five", "Bad: two three four five")],
)
def test_five_words_of_the_conversation_are_a_quote(words, rest):
    assert without_quotes(words, "one two three four five".__contains__) == rest


@pytest.mark.parametrize("limitation", [RefusedKeyword("format"), Quirk.NO_TOOLS])
def test_a_refusal_of_tools_holds_for_those_very_tools(limitation):
    digest = refused_value(limitation, {"tools": [1], "seed": 1})
    assert refused_value(limitation, {"tools": [1], "seed": 2}) == digest
    assert refused_value(limitation, {"tools": [2], "seed": 1}) != digest


def test_a_refusal_of_the_messages_holds_for_no_other_request():
    assert refused_value(Quirk.ALTERNATES, {"messages": []}) is None


@pytest.mark.parametrize(
    ("words", "status", "is_missing"),
    [
        ("Unexpected endpoint or method", 200, True),
        ("No /v1/models here", 404, True),
        ("No such model", 404, False),
        ("No", 400, False),
        ("No", 403, False),
        ("No", 405, True),
        ("No", 500, False),
        ("No", 501, True),
        ("No", 502, False),
    ],
)
def test_a_missing_endpoint(words, status, is_missing):
    assert says_endpoint_is_missing(engine_failure("", words, status)) == is_missing


@pytest.mark.parametrize(
    ("words", "status", "has_died"),
    [("Loading model", 503, True), ("LOADING MODEL", 503, True), ("EngineCore", 500, True), ("EngineCore", 400, False)],
)
def test_a_death(words, status, has_died):
    assert says_it_died(engine_failure("", words, status)) == has_died


@pytest.mark.parametrize(
    ("overflow", "has_figures"),
    [(Overflow(10, 11), True), (Overflow(10, 9), False), (Overflow(None, 11), False), (Overflow(10, None), False)],
)
def test_an_overflow_gives_both_figures_only_if_they_show_it(overflow, has_figures):
    assert ("tokens >" in overflow_failure(overflow).message) == has_figures
