"""In which protocol, and in what form, a request goes to the engine."""

import pytest

from proxy.backends.engine_info import EngineInfo, Refusal
from proxy.backends.refusals import refused_value
from proxy.protocols.responses.translation import RESOLVED
from proxy.repairs.request.limitations import Quirk, RefusedField
from tests.support import speech
from tests.support.offline import TRANSLATED, Talk, exchange_for
from tests.support.speech import said

LOCAL = EngineInfo(is_local=True)
VLLM = EngineInfo("vllm")
CUSTOM = {"tools": [{"type": "custom", "name": "sql"}]}
MCP = {"tools": [{"type": "mcp"}, {"type": "function", "name": "f"}]}
SEARCH = {"tools": [{"type": "file_search"}, {"type": "function", "name": "f"}]}
NOT_FOUND = 404, {"error": {"message": "Not Found"}}
LATE_SYSTEM = [said("user", "a"), said("system", "b")]
NO_LATE_SYSTEM = frozenset([Quirk.NO_LATE_SYSTEM])


def route_of(fields, engine, rule=None):
    request = speech.request("responses") | fields
    return exchange_for("responses", rule, engine=engine, request=request).step.request.api.name


@pytest.mark.parametrize(
    ("fields", "engine", "route"),
    [
        ({}, LOCAL, "responses"),
        ({}, EngineInfo(missing_apis=frozenset(["responses"])), "chat"),
        ({RESOLVED: True}, LOCAL, "chat"),
        (CUSTOM, LOCAL, "chat"),
        (CUSTOM, EngineInfo(), "responses"),
        (CUSTOM | {"prompt": {"id": "p"}}, LOCAL, "responses"),
        ({}, VLLM, "chat"),
        ({"previous_response_id": "resp_1"}, VLLM, "responses"),
        ({"background": True}, EngineInfo("llama-server"), "chat"),
        (MCP, VLLM, "responses"),
        (SEARCH, VLLM, "chat"),
        ({"input": LATE_SYSTEM}, EngineInfo(limitations=NO_LATE_SYSTEM), "chat"),
        ({"input": LATE_SYSTEM} | MCP, EngineInfo("vllm", limitations=NO_LATE_SYSTEM), "responses"),
        ({"input": LATE_SYSTEM, "prompt": {"id": "p"}}, EngineInfo(limitations=NO_LATE_SYSTEM), "responses"),
    ],
)
def test_a_request_is_translated_where_the_engine_would_lose_a_part(fields, engine, route):
    assert route_of(fields, engine) == route


@pytest.mark.parametrize(("fields", "route"), [(CUSTOM, "responses"), ({}, "chat")])
def test_with_tool_kinds_off_such_tools_stay_in_their_protocol(fields, route):
    assert route_of(fields, VLLM, {"repairs": {"tool_kinds": False}}) == route


def test_a_chat_request_is_mended_where_a_rule_keeps_it_from_the_engines_own_endpoint():
    engine = EngineInfo("ollama", limitations=NO_LATE_SYSTEM)
    talk = Talk("Hi.", engine=engine, rule={"protocol": "native"}, messages=LATE_SYSTEM)
    assert talk.endpoints == ["chat"]
    assert talk.requests[0]["messages"][1] == said("user", "b")


def test_an_engines_own_protocol_is_mended_too():
    engine = EngineInfo("ollama", limitations=NO_LATE_SYSTEM)
    (sent,) = Talk("Hi.", endpoint="ollama_chat", engine=engine, messages=LATE_SYSTEM).requests
    assert sent["messages"][1] == said("user", "b")


@pytest.mark.parametrize(
    ("kind", "rule", "endpoints"),
    [("unknown", {}, ["chat", "responses"]), ("unknown", TRANSLATED, ["chat"]), ("vllm", {}, ["chat"])],
)
def test_an_unknown_engine_that_lacks_chat_is_asked_in_the_clients_protocol(kind, rule, endpoints):
    engine = EngineInfo(kind, is_local=True, limitations=NO_LATE_SYSTEM)
    talk = Talk(NOT_FOUND, "Hi.", endpoint="responses", engine=engine, rule=rule, input=LATE_SYSTEM)
    assert talk.endpoints == endpoints
    assert not talk.exchange.findings.lacked_endpoint


def test_an_engine_that_lacks_both_endpoints_is_asked_at_each_once():
    assert Talk(NOT_FOUND, endpoint="responses").endpoints == ["responses", "chat"]


@pytest.mark.parametrize(("first", "lacked"), [(NOT_FOUND, True), ((400, {"error": {"message": "No."}}), False)])
def test_the_driver_is_told_of_a_missing_endpoint(first, lacked):
    assert Talk(first, "Hi.", endpoint="responses", engine=LOCAL).exchange.findings.lacked_endpoint == lacked


@pytest.mark.parametrize(("seed", "is_sent"), [(1, False), (2, True)])
def test_an_earlier_refusal_reaches_only_the_very_value_that_was_refused(seed, is_sent):
    refusal = Refusal(RefusedField("seed"), refused_value(RefusedField("seed"), {"seed": 1}))
    (sent,) = Talk("Hi.", engine=EngineInfo(refusals=frozenset([refusal])), seed=seed).requests
    assert ("seed" in sent) == is_sent


@pytest.mark.parametrize(("kind", "asked", "limit"), [("mlx-lm", None, 32768), ("mlx-lm", 5, 5), ("vllm", None, None)])
def test_a_translated_request_is_not_cut_by_an_engines_low_default(kind, asked, limit):
    (sent,) = Talk("Hi.", endpoint="responses", engine=EngineInfo(kind), max_output_tokens=asked).requests
    assert sent.get("max_tokens") == limit


def test_a_translated_stream_asks_for_its_usage():
    (sent,) = Talk("Hi.", endpoint="messages", rule=TRANSLATED).requests
    assert sent["stream_options"] == {"include_usage": True}


def test_a_whole_answer_is_asked_for_whole_where_a_prefill_is_not_repeated():
    messages = [said("user", "Go"), said("assistant", "So")]
    (sent,) = Talk("on", endpoint="messages", engine=VLLM, messages=messages, stream=False).requests
    assert sent["stream"] is False
