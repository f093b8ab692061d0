import json

import jsonschema
import pytest

from proxy.exchange.engine_info import EngineInfo
from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import TRANSLATED, Talk, meaning
from tests.support.transcripts import call

TOOLS = {"tides": {"port": "string"}, "wipe": {}}
GOOD, UNKNOWN = hermes("tides", port="Brest"), hermes("sea", port="Brest")
TIDES = [("tides", {"port": "Brest"})]
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
STRICT = [{"type": "function", "function": {"name": "tides", "parameters": SCHEMA, "strict": True}}]

everywhere = pytest.mark.parametrize(
    "way",
    [
        {"endpoint": endpoint, "stream": streams, "rule": rule}
        for endpoint in speech.CHAT_STYLE
        for streams in (True, False)
        for rule in (None, TRANSLATED)
    ],
    ids=str,
)


def strict_talk(*responses, **fields):
    request = speech.request("chat") | {"tools": STRICT}
    return Talk(*responses, request=request, **fields)


@everywhere
@pytest.mark.parametrize(
    "wrong", [UNKNOWN, '<tool_call>{"name": "tides", "arguments": {"port": "a"b"}}</tool_call>', GOOD[:-18]]
)
def test_a_failed_call_is_replaced_within_one_response(way, wrong):
    talk = Talk(f"Looking.\n{wrong}", f"Sorry.\n{GOOD}", tools=TOOLS, **way)
    assert meaning(talk.answer) == ("Looking.\n", "", TIDES, "tool_calls", None)
    assert (len(talk.answer.response_ids) <= 1, "second_try" in talk.repairs) == (True, True)
    first, second = (request.get("messages") or request["input"] for request in talk.requests)
    assert second[:1] == ([{"role": "user", "content": first}] if isinstance(first, str) else first)
    assert (len(second), json.dumps(wrong)[1:-1] in json.dumps(second[1])) == (3, True)


@everywhere
def test_if_no_try_helps_the_first_answer_stands(way):
    talk = Talk(f"Looking.\n{UNKNOWN}", hermes("ocean"), tools=TOOLS, **way)
    alone = Talk(f"Looking.\n{UNKNOWN}", tools=TOOLS, **way | {"rule": (way["rule"] or {}) | {"retries": 0}})
    assert (talk.body, len(talk.requests), len(alone.requests)) == (alone.body, 3, 1)


@everywhere
def test_an_empty_turn_gets_its_answer(way):
    assert meaning(Talk("", "It is 42.", **way).answer) == ("It is 42.", "", [], "stop", None)


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE[1:3])
def test_output_tokens_are_summed_and_input_tokens_are_the_first_requests(endpoint):
    assert Talk(UNKNOWN, UNKNOWN, GOOD, endpoint=endpoint, tools=TOOLS).answer.usage == (3, 15)


@pytest.mark.parametrize("failure", [(500, {"error": {"message": "Boom"}}), b"data: {"])
def test_a_second_try_that_fails_leaves_the_first_answer(failure):
    assert meaning(Talk(UNKNOWN, failure, tools=TOOLS).answer) == (UNKNOWN, "", [], "stop", None)


@pytest.mark.parametrize(
    ("said", "fields"),
    [
        ("Which port?", {}),
        (f"Like this:\n```\n{UNKNOWN}\n```", {}),
        (f"{UNKNOWN}\nBut there is no such tool.", {}),
        (f"{GOOD}\n{UNKNOWN}", {}),
        (b"".join(speech.events("chat", [UNKNOWN], cut=True)), {}),
        (UNKNOWN, {"n": 2}),
        (UNKNOWN, {"logprobs": True}),
        (UNKNOWN, {"rule": {"repairs": {"second_try": False}}}),
        ("", {"endpoint": "completions"}),
        ("", {"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "All said."}]}),
        (speech.chat_stream({"refusal": "No."}), {}),
    ],
)
def test_there_is_no_second_try(said, fields):
    assert len(Talk(said, GOOD, tools=TOOLS, **fields).requests) == 1


def test_reasoning_in_a_loop_is_cut_short_and_asked_again():
    loop = speech.chat_stream(*[{"reasoning_content": "Wait, let me check that again. "}] * 2000, finish="length")
    answer = Talk(loop, "It is 42.").answer
    assert (answer.text, answer.finish, 4000 < len(answer.reasoning) < 10_000) == ("It is 42.", "stop", True)
    assert Talk(loop).answer.finish == "length"
    assert len(Talk(loop, rule={"retries": 0}).answer.reasoning) == 62_000


@pytest.mark.parametrize("streams", [True, False])
def test_the_engines_own_parser_may_fail(streams):
    refusal = 500, {"error": "error parsing tool call: raw='{', err=unexpected end"}
    assert Talk(refusal, GOOD, endpoint="ollama_chat", stream=streams, tools=TOOLS).answer.calls == TIDES
    assert Talk(refusal, endpoint="ollama_chat", stream=streams, tools=TOOLS).status == 500


@pytest.mark.parametrize(
    ("endpoint", "choice"),
    [
        *(("chat", "required"), ("chat", {"type": "function", "function": {"name": "tides"}})),
        *(("messages", {"type": "any"}), ("responses", {"type": "function", "name": "tides"})),
    ],
)
@pytest.mark.parametrize("kind", ["unknown", "ollama", "llama-server"])
def test_a_required_call_is_asked_for_and_forced_where_the_engine_can(endpoint, choice, kind):
    bare = json.dumps({"name": "tides", "arguments": {"port": "Brest"}})
    talk = Talk("At noon.", bare, endpoint=endpoint, engine=EngineInfo(kind), tools=TOOLS, tool_choice=choice)
    assert (talk.answer.text, talk.answer.calls, "contract" in talk.repairs) == ("At noon.", TIDES, True)
    assert ("response_format" in talk.requests[1]) == (kind != "unknown")


def test_a_call_that_tool_choice_rules_out_never_reaches_the_client():
    wrong = speech.chat_stream(call("{}", "wipe", "a", type="function"), finish="tool_calls")
    talk = Talk(wrong, GOOD, tools=TOOLS, tool_choice={"type": "function", "function": {"name": "tides"}})
    assert (talk.answer.calls, b"wipe" in talk.body) == (TIDES, False)


def test_of_several_strict_calls_only_the_wrong_one_is_replaced():
    talk = strict_talk(f"{GOOD}\n{hermes('tides')}", f"{GOOD}\n{hermes('tides', port='Oslo')}")
    assert talk.answer.calls == [*TIDES, ("tides", {"port": "Oslo"})]
    assert "required" in talk.requests[1]["messages"][-1]["content"]


def test_a_right_strict_call_goes_on_in_its_own_bytes_and_a_wrong_one_with_the_repair_off():
    for arguments, rule in (('{"port": "a"}', None), ("{ }", {"repairs": {"contract": False}})):
        body = speech.chat_stream(call("", "tides", "a", type="function"), call(arguments), finish="tool_calls")
        assert strict_talk(body, GOOD, rule=rule).body == body


def test_requested_json_is_checked_when_it_is_not_streamed():
    form = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
    texts = [
        Talk('{"a": 1}', '{"port": "a"}', stream=streams, response_format=form).answer.text for streams in (False, True)
    ]
    assert texts == ['{"port": "a"}', '{"a": 1}']


def test_a_llama_server_that_ignores_the_format_gets_a_grammar_next():
    def engine(request):
        return (
            json.dumps({"name": "tides", "arguments": {"port": "Brest"}}) if "grammar" in request else hermes("tides")
        )

    talk = strict_talk(
        engine, engine=EngineInfo("llama-server"), questions=lambda *_: {"generation_settings/grammar": "root ::= x"}
    )
    assert (talk.answer.calls, ["response_format" in request for request in talk.requests]) == (
        TIDES,
        [False, True, False],
    )


def test_an_apology_in_place_of_a_strict_call_is_no_cure():
    assert strict_talk(hermes("tides"), "Sorry, which port?", GOOD).answer.calls == TIDES


def test_there_is_none_after_a_delivered_call():
    parser_error = speech.sse({"error": {"message": "error parsing tool call"}})
    called = speech.chat_chunk({"role": "assistant"} | call('{"port": "Brest"}', "tides", "a", type="function"))
    assert len(Talk(called + parser_error, GOOD, tools=TOOLS).requests) == 1


def test_a_second_answer_that_is_cut_off_is_not_taken():
    cut_off = b"".join(speech.events("chat", ["It is 4"], cut=True))
    assert Talk("", cut_off).answer.text == ""


def test_a_refused_constraint_is_tried_without():
    def engine(request):
        if "response_format" in request:
            return 400, {"error": {"message": "No."}}
        return GOOD if request["messages"][1:] else hermes("tides")

    assert strict_talk(engine, engine=EngineInfo("vllm")).answer.calls == TIDES


def test_a_contract_is_kept_with_second_try_off():
    assert strict_talk(hermes("tides"), GOOD, rule={"repairs": {"second_try": False}}).answer.calls == TIDES


def test_a_strict_tools_reference_resolves_in_the_constraint():
    schema = SCHEMA | {"properties": {"port": {"$ref": "#/$defs/Port"}}, "$defs": {"Port": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "tides", "parameters": schema, "strict": True}}]
    talk = Talk(hermes("tides"), GOOD, request=speech.request("chat") | {"tools": tools}, engine=EngineInfo("vllm"))
    constraint = jsonschema.Draft202012Validator(talk.requests[1]["response_format"]["json_schema"]["schema"])
    assert constraint.is_valid({"name": "tides", "arguments": {"port": "Brest"}})
    assert not constraint.is_valid({"name": "tides", "arguments": {"port": 1}})


def test_reasoning_that_loops_after_content_is_not_cut():
    loop = [{"reasoning_content": "Wait, let me check that again. "}] * 400
    talk = Talk(speech.chat_stream({"content": "So."}, *loop, {"content": " Yes."}))
    assert talk.answer.text == "So. Yes."
    assert len(talk.requests) == 1


def test_a_whole_answer_that_loops_keeps_its_usage():
    looping = json.loads(speech.whole("chat", "", cut=True))
    looping["choices"][0]["message"]["reasoning_content"] = "Wait, let me check that again. " * 400
    assert Talk(looping, "It is 42.", stream=False).answer.usage == (3, 10)


def test_a_call_that_was_drafted_in_cut_off_reasoning_stays_text():
    draft = b"".join(speech.events("chat", [f"I might do this.\n{GOOD}"], cut=True))
    answer = Talk(draft, model="deepseek-ai/DeepSeek-R1", tools=TOOLS).answer
    assert answer.calls == []
    assert GOOD in answer.text + answer.reasoning
