import pytest

from proxy.exchange import conversations
from proxy.exchange.conversations import Conversations, Outline, first_difference


def outline(*turns, system="Rules", tools="ab"):
    messages = [{"role": "system", "content": system}, *({"role": "user", "content": turn} for turn in turns)]
    return Outline.of({"messages": messages, "tools": [{"name": name} for name in tools]})


def number_of(known, request, key="key"):
    return known.note(key, request, known.find(key, request)).number


def test_requests_that_take_turns_keep_their_conversations():
    known = Conversations()
    title = outline("task", system="Give a title", tools="")
    requests = [outline("task"), title, outline("other"), outline("task", "a", "b"), outline("other", "a", "b")]
    assert [number_of(known, request) for request in requests] == [1, 2, 3, 1, 3]


def test_another_key_has_other_conversations():
    known = Conversations()
    assert [number_of(known, outline("task"), key) for key in "aba"] == [1, 2, 1]


@pytest.mark.parametrize(
    ("later", "place"),
    [
        (outline(*"1234"), None),
        (outline(*"123"), None),
        (outline(*"1234", system="New"), "the system text changed"),
        (outline(*"1234", tools="abc"), "a tool was added"),
        (outline(*"1234", tools="a"), "a tool was removed"),
        (outline(*"1234", tools="ac"), "a tool changed"),
        (outline(*"1234", tools="ba"), "the tools changed their order"),
        (outline(*"12x4"), "message 4 changed"),
        (outline(*"12"), "messages were taken back"),
    ],
)
def test_a_changed_request_is_still_of_its_conversation_and_the_place_is_named(later, place):
    known = Conversations()
    number_of(known, outline(*"123"))
    assert first_difference(known.find("key", later).outline, later) == place


@pytest.mark.parametrize(("limit", "value"), [("MOST_CONVERSATIONS", 2), ("MOST_HASHES", 8)])
def test_the_least_recent_is_forgotten(monkeypatch, limit, value):
    monkeypatch.setattr(conversations, limit, value)
    known = Conversations()
    assert [number_of(known, outline(task)) for task in "abacab"] == [1, 2, 1, 3, 1, 4]


def test_an_outline_counts_the_users_turns():
    messages = [{"role": role} for role in ("system", "user", "assistant", "tool", "assistant")]
    assert Outline.of({"messages": messages}).user_turns == 1


@pytest.mark.parametrize(("later", "number"), [("12xy", 1), ("1xyz", 2)])
def test_a_question_and_its_first_answer_tell_a_conversation(later, number):
    known = Conversations()
    number_of(known, outline(*"1234"))
    assert number_of(known, outline(*later)) == number
