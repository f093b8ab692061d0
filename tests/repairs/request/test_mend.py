import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.backends.engine_info import EngineInfo
from proxy.backends.probing import tool_round
from proxy.repairs.request.limitations import Quirk
from proxy.repairs.request.mend import mend_request
from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import Talk, exchange_for
from tests.support.speech import said

TOOLS = {"read": {"path": {"type": "string", "pattern": "[a-z]+"}}}
BILLING = "x-anthropic-billing-header: cc_version=2;"


def roles(request):
    return " ".join(message["role"] for message in request["messages"])


@st.composite
def conversations(draw):
    """Turns, each a list of messages, with a marked word in every text."""
    turns = []
    kinds = draw(st.lists(st.sampled_from(["system", "developer", "user", "assistant", "calls"]), max_size=8))
    for number, kind in enumerate(kinds):
        word = chr(ord("A") + number)
        if kind == "calls":
            words = [word + letter for letter in "XY"[: draw(st.integers(1, 2))]]
            turns.append(tool_round(*words, content=draw(st.sampled_from([None, f"WMSAID{word}"]))))
        else:
            turns.append([said(kind, draw(st.sampled_from([f"WM{word}", [{"type": "text", "text": f"WM{word}"}]])))])
    return [[said("system", "WMRULES"), said("user", "WMTASK")], *turns]


quirks = st.frozensets(st.sampled_from(Quirk))


@given(conversations(), quirks)
def test_no_text_is_dropped_and_the_request_is_not_touched(turns, limitations):
    request = speech.request("chat", messages=[message for turn in turns for message in turn], tools=TOOLS)
    before = json.dumps(request)
    mended = json.dumps(mend_request(request, limitations)[0])
    assert sorted(re.findall("WM[A-Z]+", mended)) == sorted(re.findall("WM[A-Z]+", before))
    assert json.dumps(request) == before
    assert "[a-z]+" in mended


@given(conversations(), quirks)
def test_a_longer_history_begins_the_same_way(turns, limitations):
    def mended(count):
        request = speech.request("chat", messages=[message for turn in turns[:count] for message in turn], tools=TOOLS)
        return mend_request(request, limitations)[0]["messages"]

    shorter = mended(len(turns) - 1 or 1)[:-1]  # its last message may be joined with the next
    assert mended(len(turns))[: len(shorter)] == shorter


def broken_call():
    messages = tool_round("A")
    messages[0]["tool_calls"][0]["function"]["arguments"] = '{"path": "cut'
    return [said("user", "a"), *messages]


REFUSALS = [
    (
        "system_messages",
        "System message must be at the beginning.",
        {"messages": [said("user", "a"), said("system", "b")]},
        lambda it: roles(it) == "user user",
    ),
    (
        "system_messages",
        "System role not supported",
        {"messages": [said("system", "b"), said("user", "a")]},
        lambda it: "system" not in roles(it),
    ),
    (
        "role_order",
        "Conversation roles must alternate user/assistant",
        {"messages": [said("user", "a"), said("user", "b")]},
        lambda it: it["messages"] == [said("user", "a\n\nb")],
    ),
    (
        "role_order",
        "No user query found in messages.",
        {"messages": [said("system", "b")]},
        lambda it: roles(it) == "system user",
    ),
    (
        "history_ids",
        "Tool call IDs should be alphanumeric strings with length 9!",
        {"messages": [said("user", "a"), *tool_round("A", id_prefix="call_")]},
        lambda it: (
            re.fullmatch(r"[^\W_]{9}", it["messages"][2]["tool_call_id"])
            and it["messages"][1]["tool_calls"][0]["id"] == it["messages"][2]["tool_call_id"]
        ),
    ),
    (
        "history_arguments",
        "Failed to parse tool call arguments as JSON",
        {"messages": broken_call()},
        lambda it: "unparsed" in json.dumps(it),
    ),
    (
        "refused_field",
        "Pattern must start with '^' and end with '$'",
        {"tools": TOOLS},
        lambda it: '"pattern"' not in json.dumps(it),
    ),
    ("refused_field", "Unexpected fields in the request: {'store'}", {"store": False}, lambda it: "store" not in it),
    (
        "refused_field",
        "reasoning_effort: Input should be 'low', 'medium' or 'high'",
        {"reasoning_effort": "xhigh"},
        lambda it: it.get("reasoning_effort") == "high",
    ),
    (
        "refused_field",
        '"auto" tool choice requires --enable-auto-tool-choice',
        {"tools": TOOLS},
        lambda it: it.get("tool_choice") == "none",
    ),
    (
        "tools_as_text",
        "gemma3 does not support tools",
        {"tools": TOOLS},
        lambda it: "tools" not in it and "<tools>" in it["messages"][0]["content"],
    ),
]


@pytest.mark.parametrize(("repair", "words", "fields", "is_taken"), REFUSALS, ids=[row[1] for row in REFUSALS])
def test_a_refusal_is_mended_unless_its_repair_is_off(repair, words, fields, is_taken):
    def engine(request):
        return "Hi." if is_taken(request) else (400, {"error": {"message": words}})

    assert Talk(engine, rule={"repairs": {repair: False}}, **fields).answer.error == words
    talk = Talk(engine, **fields)
    assert talk.answer.text == "Hi."
    assert talk.repairs == {repair}


@pytest.mark.parametrize("key", ["response_format", "stop", "n", "logit_bias"])
def test_a_constraint_is_never_left_out(key):
    assert len(Talk((400, {"error": {"message": f"Unsupported parameter: {key}"}}), **{key: 1}).requests) == 1


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
def test_a_request_that_needs_nothing_goes_byte_for_byte(endpoint):
    known = EngineInfo(
        is_local=True, limitations=frozenset((Quirk.NO_LATE_SYSTEM, Quirk.ALTERNATES, Quirk.PARSES_ARGUMENTS))
    )
    exchange = exchange_for(endpoint, engine=known, tools=TOOLS)
    assert exchange.step.request.body is exchange.request.body


def test_a_call_to_a_tool_that_was_offered_as_text_is_read():
    talk = Talk(
        hermes("read", path="a"),
        model="gemma3",
        engine=EngineInfo(limitations=frozenset([Quirk.NO_TOOLS])),
        tools=TOOLS,
    )
    assert "tools" not in talk.requests[0]
    assert talk.answer.calls == [("read", {"path": "a"})]


@pytest.mark.parametrize(
    ("is_local", "is_on", "is_kept"), [(True, True, False), (False, True, True), (True, False, True)]
)
def test_the_billing_line_is_left_out_for_a_local_engine(is_local, is_on, is_kept):
    system = [{"type": "text", "text": text} for text in (BILLING, "Rules")]
    talk = Talk(
        "Hi.",
        endpoint="messages",
        engine=EngineInfo(is_local=is_local),
        rule={"repairs": {"billing_line": is_on}},
        system=system,
    )
    assert talk.requests[0]["system"] == system[not is_kept :]
