import json

import jsonschema
import pytest

from proxy.backends.engine_info import EngineInfo
from proxy.repairs.request.limitations import Quirk
from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import TRANSLATED, Broken, Meaning, Talk, exchange_for, meaning, run
from tests.support.transcripts import MESSAGE_START, block_delta, block_start, block_stop, call, message_end

TOOLS = {"tides": {"port": "string"}, "wipe": {}, "read_file": {"path": "string"}}
GOOD = hermes("tides", port="Brest")
UNREADABLE = '<tool_call>{"name": "tides", "arguments": {"port": "Brest"" }}</tool_call>'
TIDES = [("tides", {"port": "Brest"})]
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
STRICT = [{"type": "function", "function": {"name": "tides", "parameters": SCHEMA, "strict": True}}]
ONLY_TIDES = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [speech.tool("chat", "tides", {})]}}
LOCAL = EngineInfo(is_local=True)
CAN_GO_ON = EngineInfo("llama-server", continuation="exact")
ONLY_REASONING = speech.chat_stream({"reasoning_content": "Six sevens."})
PARSER_FAILED = 500, {"error": {"message": "error parsing tool call"}}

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
@pytest.mark.parametrize("wrong", [UNREADABLE, GOOD[:-15]])
def test_a_failed_call_is_replaced_within_one_response(way, wrong):
    talk = Talk(f"Looking.\n{wrong}", f"Sorry.\n{GOOD}", tools=TOOLS, **way)
    assert meaning(talk.answer) == Meaning("Looking.\n", calls=TIDES, finish="tool_calls")
    assert len(talk.answer.response_ids) <= 1
    assert "second_try" in talk.repairs
    first, second = (request.get("messages") or request["input"] for request in talk.requests)
    assert second[:1] == ([{"role": "user", "content": first}] if isinstance(first, str) else first)
    assert len(second) == 3
    assert json.dumps(wrong)[1:-1] in json.dumps(second[1])


@everywhere
def test_if_no_try_helps_the_first_answer_stands(way):
    talk = Talk(f"Looking.\n{UNREADABLE}", hermes("wipe"), tools=TOOLS, **way)
    assert meaning(talk.answer) == Meaning(f"Looking.\n{UNREADABLE}")
    assert len(talk.requests) == 3
    assert talk.exchange.findings.stayed_useless


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
def test_the_usage_of_tries_that_did_not_help_is_summed(endpoint):
    assert Talk(UNREADABLE, endpoint=endpoint, stream=False, tools=TOOLS).answer.usage[1] == 15


def test_the_model_is_not_asked_where_no_offered_tool_does_the_same():
    assert len(Talk(hermes("get_size", path="a"), hermes("wipe"), tools=TOOLS).requests) == 1


def test_our_words_name_no_other_act_and_leave_a_way_out():
    talk = Talk(hermes("view", path="a"), hermes("read_file", path="a"), tools=TOOLS)
    complaint = talk.requests[1]["messages"][-1]["content"]
    assert talk.answer.calls == [("read_file", {"path": "a"})]
    assert "wipe" not in complaint
    assert complaint.endswith("Otherwise, say so.")


@everywhere
def test_an_empty_turn_gets_its_answer(way):
    assert meaning(Talk("", "It is 42.", **way).answer) == Meaning("It is 42.")


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE[1:3])
def test_output_tokens_are_summed_and_input_tokens_are_the_first_requests(endpoint):
    assert Talk(UNREADABLE, UNREADABLE, GOOD, endpoint=endpoint, tools=TOOLS).answer.usage == (3, 15)


@pytest.mark.parametrize("failure", [(500, {"error": {"message": "Boom"}}), b"data: {"])
def test_a_second_try_that_fails_leaves_the_first_answer(failure):
    assert meaning(Talk(UNREADABLE, failure, tools=TOOLS).answer) == Meaning(UNREADABLE)


@pytest.mark.parametrize(
    ("said", "fields"),
    [
        ("Which port?", {}),
        (f"Like this:\n```\n{UNREADABLE}\n```", {}),
        (f"{hermes('view', path='a')}\nBut there is no such tool.", {}),
        (f"{GOOD}\n{UNREADABLE}", {}),
        (b"".join(speech.events("chat", [UNREADABLE], cut=True)), {}),
        (UNREADABLE, {"n": 2}),
        (UNREADABLE, {"logprobs": True}),
        (UNREADABLE, {"rule": {"repairs": {"second_try": False}}}),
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
    assert answer.text == "It is 42."
    assert answer.finish == "stop"
    assert 4000 < len(answer.reasoning) < 10_000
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
    assert talk.answer.text == "At noon."
    assert talk.answer.calls == TIDES
    assert "contract" in talk.repairs
    assert bool(talk.requests[1].keys() & {"response_format", "format"}) == (kind != "unknown")


def test_a_call_that_tool_choice_rules_out_never_reaches_the_client():
    wrong = speech.chat_stream(call("{}", "wipe", "a", type="function"), finish="tool_calls")
    talk = Talk(wrong, GOOD, tools=TOOLS, tool_choice={"type": "function", "function": {"name": "tides"}})
    assert talk.answer.calls == TIDES
    assert b"wipe" not in talk.body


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
        return json.dumps({"name": "tides", "arguments": {"port": "Brest"}}) if "grammar" in request else "At noon."

    talk = Talk(
        engine,
        tools=TOOLS,
        tool_choice="required",
        engine=EngineInfo("llama-server"),
        questions=lambda *_: {"generation_settings/grammar": "root ::= x"},
    )
    assert talk.answer.calls == TIDES
    assert ["response_format" in request for request in talk.requests] == [False, True, False]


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
        return GOOD if request["messages"][1:] else "At noon."

    assert Talk(engine, engine=EngineInfo("vllm"), tools=TOOLS, tool_choice="required").answer.calls == TIDES


def test_a_strict_call_is_constrained_only_once_the_model_has_shown_that_it_wants_it():
    wrong_twice = strict_talk(hermes("tides"), engine=EngineInfo("vllm"))
    declined = strict_talk(hermes("tides"), "Which port?", engine=EngineInfo("vllm"))
    assert ["response_format" in request for request in wrong_twice.requests] == [False, False, True]
    assert ["response_format" in request for request in declined.requests] == [False, False, False]


def test_a_contract_is_kept_with_second_try_off():
    assert strict_talk(hermes("tides"), GOOD, rule={"repairs": {"second_try": False}}).answer.calls == TIDES


def test_a_strict_tools_reference_resolves_in_the_constraint():
    schema = SCHEMA | {"properties": {"port": {"$ref": "#/$defs/Port"}}, "$defs": {"Port": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "tides", "parameters": schema, "strict": True}}]
    talk = Talk(hermes("tides"), request=speech.request("chat") | {"tools": tools}, engine=EngineInfo("vllm"))
    constraint = jsonschema.Draft202012Validator(talk.requests[2]["response_format"]["json_schema"]["schema"])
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


SENT_MAIL = [
    {"role": "user", "content": "Mail Ann."},
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "a", "type": "function", "function": {"name": "mail", "arguments": '{"to": "Ann"}'}}],
    },
    {"role": "tool", "tool_call_id": "a", "content": "Sent."},
]
MAIL = {"mail": {"to": "string"}}


def test_an_empty_turn_is_sent_again_with_no_word_of_ours():
    talk = Talk("", "Done.", tools=MAIL, messages=SENT_MAIL)
    assert talk.answer.text == "Done."
    assert talk.requests[1] == talk.requests[0]


def test_an_empty_turn_after_a_result_is_asked_for_once_and_never_repeats_that_call():
    talk = Talk("", hermes("mail", to="Ann"), "Done.", tools=MAIL, messages=SENT_MAIL)
    assert meaning(talk.answer) == Meaning("")
    assert len(talk.requests) == 2


def test_an_empty_turn_may_become_another_call():
    assert Talk("", hermes("mail", to="Bo"), tools=MAIL, messages=SENT_MAIL).answer.calls == [("mail", {"to": "Bo"})]


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"seed": 1}, {"top_k": 1}])
def test_it_is_not_sent_again_where_it_would_come_out_the_same(sampling):
    assert len(Talk("", "Done.", **sampling).requests) == 1


def test_the_model_goes_on_after_its_reasoning_where_it_would_come_out_the_same():
    talk = Talk(ONLY_REASONING, "42.", temperature=0, engine=EngineInfo("llama-server", continuation="exact"))
    assert talk.answer.text == "42."
    assert talk.requests[1]["messages"][-1]["reasoning_content"] == "Six sevens."


@pytest.mark.parametrize("words", ["Unheard-of trouble", "does not match the expected peg format"])
def test_an_engine_that_fails_after_the_model_has_begun_is_asked_again_whatever_its_words(words):
    failed = speech.chat_chunk({"role": "assistant", "content": "Looking."}) + speech.sse({"error": {"message": words}})
    local = EngineInfo(is_local=True)
    assert meaning(Talk(failed, GOOD, tools=TOOLS, engine=local).answer) == Meaning(
        "Looking.", calls=TIDES, finish="tool_calls"
    )
    assert Talk(failed, "Other words.", tools=TOOLS, engine=local).answer.error == words


def test_a_custom_call_keeps_its_input():
    custom = {"tool_calls": [{"index": 0, "id": "a", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}]}
    talk = Talk("", speech.chat_stream(custom, finish="tool_calls"), tools=TOOLS, stream=False, check=False)
    (delivered,) = json.loads(talk.body)["choices"][0]["message"]["tool_calls"]
    assert delivered["custom"] == {"name": "sql", "input": "SELECT 1"}


def custom_response():
    item = {"type": "custom_tool_call", "id": "ctc_1", "call_id": "a", "name": "sql", "input": "SELECT 1"}
    return json.loads(speech.whole("responses", "")) | {"output": [item]}


@pytest.mark.parametrize("earlier", [[], ["At noon."]])
def test_a_custom_call_meets_a_demand_for_a_call(earlier):
    request = speech.request("responses", stream=False) | {"tools": [{"type": "custom", "name": "sql"}]}
    talk = Talk(*earlier, custom_response(), endpoint="responses", request=request | {"tool_choice": "required"})
    assert json.loads(talk.body)["output"][-1]["input"] == "SELECT 1"
    assert len(talk.requests) == len(earlier) + 1


@pytest.mark.parametrize(
    "effect", [{"store": True}, {"conversation": "conv_1"}, {"previous_response_id": "resp_0"}, {"background": True}]
)
def test_a_request_that_the_engine_keeps_is_never_sent_twice(effect):
    assert len(Talk(UNREADABLE, GOOD, endpoint="responses", tools=TOOLS, **effect).requests) == 1


def test_a_call_that_is_ruled_out_is_never_replaced_by_one_that_was_not_demanded():
    wrong = speech.chat_stream(call("{}", "wipe", "a", type="function"), finish="tool_calls")
    assert Talk(wrong, GOOD, tools=TOOLS, tool_choice=ONLY_TIDES).answer.calls == [("wipe", {})]
    assert meaning(Talk(wrong, "I can't.", tools=TOOLS, tool_choice=ONLY_TIDES).answer) == Meaning("I can't.")


def test_a_demand_that_the_engine_was_not_told_of_never_ends_in_prose():
    def engine(request):
        needs_parser = 400, {"error": {"message": "tool_choice requires --tool-call-parser to be set"}}
        return "At noon." if request["tool_choice"] == "none" else needs_parser

    talk = Talk(engine, tools=TOOLS, tool_choice="required", stream=False)
    assert talk.status == 502
    assert "tool_choice" in talk.answer.error


def native(*calls):
    deltas = [
        call(arguments, name, f"id{index}", index, type="function") for index, (name, arguments) in enumerate(calls)
    ]
    return speech.chat_stream(*deltas, finish="tool_calls")


@pytest.mark.parametrize(("second", "names"), [(GOOD, ["tides"]), (hermes("tides", port="Oslo"), ["wipe", "tides"])])
def test_an_allowed_call_beside_a_forbidden_one_stands_alone_only_if_it_is_made_again(second, names):
    first = native(("wipe", "{}"), ("tides", '{"port": "Brest"}'))
    assert [name for name, _ in Talk(first, second, tools=TOOLS, tool_choice=ONLY_TIDES).answer.calls] == names


def test_the_model_is_shown_its_own_native_call():
    talk = strict_talk(native(("tides", "{}")), GOOD)
    assert talk.requests[1]["messages"][-2]["content"] == hermes("tides")


def test_a_call_that_had_no_arguments_at_all_gets_its_new_ones():
    first = MESSAGE_START + block_start(0, "tool_use", id="a", name="tides", input={}) + block_stop(0)
    request = speech.request("messages") | {"tools": [{"name": "tides", "input_schema": SCHEMA, "strict": True}]}
    assert Talk(first + message_end("tool_use"), GOOD, endpoint="messages", request=request).answer.calls == TIDES


@pytest.mark.parametrize(
    ("wrong", "words"), [(UNREADABLE, "could not be parsed"), (hermes("cat", path="a"), "no tool cat")]
)
def test_the_complaint_says_what_was_wrong(wrong, words):
    assert words in Talk(wrong, tools=TOOLS).requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(("count", "ending"), [(2, "t1."), (65, "t63, and more.")])
def test_a_long_list_of_tools_is_cut_short(count, ending):
    talk = Talk("No.", tools={f"t{number}": {} for number in range(count)}, tool_choice="required")
    assert talk.requests[1]["messages"][-1]["content"].endswith(ending)


def test_an_empty_turn_is_not_quoted():
    assert len(Talk("", tools=TOOLS, tool_choice="required").requests[1]["messages"]) == 2


def test_tries_end_with_the_one_that_helps():
    assert len(strict_talk(hermes("tides"), GOOD).requests) == 2


@pytest.mark.parametrize(
    ("responses", "fields", "count"),
    [
        ([""], {}, 3),
        ([UNREADABLE], {"messages": SENT_MAIL}, 3),
        ([PARSER_FAILED], {}, 3),
        (["", (500, {"error": {"message": "Boom"}})], {"engine": LOCAL}, 2),
        (["", b"".join(speech.events("chat", ["It is"], cut=True))], {}, 2),
        ([(502, {"error": {"message": "Boom"}})], {"engine": LOCAL}, 2),
        ([(502, {"error": {"message": "Boom"}})], {}, 1),
        ([(504, {"error": {"message": "Boom"}})], {"engine": LOCAL}, 1),
        ([(400, {"error": {"message": "prompt is too long"}})], {"engine": LOCAL}, 1),
        ([PARSER_FAILED], {"tools": None}, 1),
        ([""], {"n": 2}, 1),
        ([""], {"stop": ["a"]}, 1),
    ],
)
def test_how_often_each_fault_is_tried(responses, fields, count):
    assert len(Talk(*responses, **{"tools": TOOLS} | fields).requests) == count


def test_each_try_is_counted_once_whatever_it_took():
    talk = Talk("", Broken(b""), "Hi.")
    assert talk.exchange.tally["second_try"] == 1


def test_the_repairs_that_only_the_second_request_needed_are_told():
    engine = EngineInfo(limitations=frozenset([Quirk.ALTERNATES]))
    assert Talk("", GOOD, tools=TOOLS, tool_choice="required", engine=engine).repairs == {"contract", "role_order"}


def test_those_that_both_needed_are_counted_once():
    assert Talk("", "Hi.", endpoint="messages", rule=TRANSLATED).exchange.tally["translation"] == 1


def test_the_inspector_is_told_which_markup_was_replaced():
    exchange = exchange_for(tools=TOOLS, rule={"retries": 1})
    exchange.tally.spans = []
    exchange.feed(speech.chat_stream({"content": f"So.\n{UNREADABLE}"}))
    second = exchange.step
    run(exchange, [speech.chat_stream({"content": GOOD})])
    assert second.is_second_try
    assert [span.repair for span in second.context.tally.spans] == ["tool_markup"] * 2
    assert exchange.tally.spans == [("second_try", "content", len("So.\n"), len(f"So.\n{UNREADABLE}"))]


NAMELESS = "<tool_call>[?]</tool_call>"


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        (NAMELESS, f"Now.\n{GOOD}", "Now.\n"),
        (f"So.\n{NAMELESS}", f"Now.\n{GOOD}", "So.\n"),
        (f"So.\n{NAMELESS}", "I can't.", "So.\nI can't."),
        ("", f"\n{GOOD}", ""),
    ],
)
def test_the_client_gets_prose_before_a_call_once(first, second, text):
    assert Talk(first, second, tools=TOOLS).answer.text == text


def test_looping_reasoning_is_closed_for_the_model_to_go_on_from():
    loop = speech.chat_stream({"content": "<think>"}, *[{"content": "Again and again. "}] * 400)
    prefill = Talk(loop, "42.", engine=CAN_GO_ON).requests[1]["messages"][-1]
    assert prefill["content"].endswith("\n</think>\n\n")


@pytest.mark.parametrize(
    ("first", "engine"),
    [(ONLY_REASONING, EngineInfo()), (" ", CAN_GO_ON), ("<think>Hm.</think>", CAN_GO_ON), (NAMELESS, CAN_GO_ON)],
)
def test_with_no_open_reasoning_to_go_on_from_it_would_come_out_the_same(first, engine):
    assert len(Talk(first, "42.", temperature=0, engine=engine, tools=TOOLS).requests) == 1


def constraint_in(request):
    return jsonschema.Draft202012Validator(request["response_format"]["json_schema"]["schema"])


@pytest.mark.parametrize(("first", "allows_wipe"), [("At noon.", True), (UNREADABLE, False)])
def test_a_demanded_call_is_constrained_to_the_tool_that_the_model_meant(first, allows_wipe):
    second = Talk(first, tools=TOOLS, tool_choice="required", engine=EngineInfo("vllm")).requests[1]
    constraint = constraint_in(second)
    assert second["tool_choice"] == "none"
    assert constraint.is_valid({"name": "tides", "arguments": {}})
    assert not constraint.is_valid({"name": "tides", "arguments": {}, "more": 1})
    assert constraint.is_valid({"name": "wipe", "arguments": {}}) == allows_wipe


def test_a_call_that_nobody_demanded_is_not_forced():
    assert "response_format" not in Talk(UNREADABLE, tools=TOOLS, engine=EngineInfo("vllm")).requests[1]


def test_wrong_json_is_constrained_by_the_clients_schema():
    form = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
    second = Talk("{}", stream=False, response_format=form, engine=EngineInfo("vllm")).requests[1]
    assert second["response_format"]["json_schema"]["schema"] == SCHEMA
    assert "tool_choice" not in second


def test_json_that_goes_on_from_a_prefill_is_not_checked():
    messages = [speech.said("user", "Go"), speech.said("assistant", "{")]
    assert len(Talk("}", stream=False, response_format={"type": "json_object"}, messages=messages).requests) == 1


def test_a_constraint_that_made_the_engine_fail_is_not_used_again():
    talk = Talk("At noon.", PARSER_FAILED, GOOD, tools=TOOLS, tool_choice="required", engine=EngineInfo("vllm"))
    assert ["response_format" in request for request in talk.requests] == [False, True, False]


def test_a_hosted_or_custom_call_after_a_result_may_be_a_repeat_and_is_not_taken():
    history = [{"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "SELECT 1"}]
    history += [{"type": "custom_tool_call_output", "call_id": "a", "output": "1"}]
    request = speech.request("responses", stream=False, input=history) | {"tools": [{"type": "custom", "name": "sql"}]}
    assert b"SELECT" not in Talk("", custom_response(), endpoint="responses", request=request).body


def test_a_second_try_that_loops_is_hung_up_on_too():
    loop = speech.chat_stream(*[{"reasoning_content": "Wait, let me check that again. "}] * 2000, {"content": "42."})
    assert Talk("", loop).answer.text == ""


def test_a_second_answer_that_breaks_off_after_its_call_is_not_taken():
    failed = b"".join(speech.events("chat", [GOOD])[:-1]) + speech.sse({"error": {"message": "Boom"}})
    assert Talk(UNREADABLE, failed, tools=TOOLS).answer.calls == []


def test_nor_is_one_that_ends_inside_a_further_call():
    assert Talk(UNREADABLE, f"{GOOD}\n{GOOD[:-15]}", tools=TOOLS).answer.calls == []


@pytest.mark.parametrize("status", [400, 401, 421, 422, 423, 499, 500, 501, 502, 503])
def test_an_error_in_unknown_words_gets_a_second_try_if_its_status_can_mean_a_bad_answer(status):
    talk = Talk((status, {"error": {"message": "Odd."}}), GOOD, tools=TOOLS, engine=LOCAL)
    assert ("second_try" in talk.repairs) == (status in (400, 422, 500, 502))


def test_a_failed_call_that_a_colon_introduces_is_replaced_too():
    assert Talk(f"Looking it up:\n{UNREADABLE}", GOOD, tools=TOOLS).answer.calls == TIDES


def test_a_call_that_waited_behind_markup_and_had_no_arguments_gets_its_new_ones():
    text = block_start(0, "text", text="") + block_delta(0, "text", text=GOOD) + block_stop(0)
    blank_call = block_start(1, "tool_use", id="a", name="tides", input={}) + block_stop(1)
    first = MESSAGE_START + text + blank_call + message_end("tool_use")
    request = speech.request("messages") | {"tools": [{"name": "tides", "input_schema": SCHEMA, "strict": True}]}
    talk = Talk(first, hermes("tides", port="Oslo"), endpoint="messages", request=request)
    assert talk.answer.calls == [*TIDES, ("tides", {"port": "Oslo"})]
