"""Messages, Responses and Ollama clients on an engine that serves only chat."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.backends.engine_info import EngineInfo
from tests.exchange.test_properties import hostile
from tests.support import speech
from tests.support.hearing import sse_events
from tests.support.markup import hermes
from tests.support.offline import TRANSLATED, Meaning, Talk, meaning, say, say_whole
from tests.support.transcripts import call

OTHERS = ("messages", "responses", "ollama_chat")
NOT_FOUND = 404, {"detail": "Not Found"}
SCHEMA = {"type": "object", "properties": {"x": {"type": "string"}}}
PICTURE = "data:image/png;base64,AAAA"
USAGE = {"prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 20}}


def chat_form(endpoint, **fields):
    return Talk("Hi.", endpoint=endpoint, rule=TRANSLATED, **fields).requests[0]


def history(call_id):
    function = {"name": "f", "arguments": '{"x":"1"}'}
    return [
        {"role": "system", "content": "Rules"},
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": PICTURE}}, {"type": "text", "text": "Look"}],
        },
        {
            "role": "assistant",
            "content": "So.",
            "reasoning_content": "Hm.",
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": call_id, "content": "Done"},
    ]


@given(hostile(), st.sampled_from(OTHERS))
def test_a_translated_answer_means_what_the_chat_answer_does(case, endpoint):
    text, fields = case
    expected = meaning(say([text], "chat", **fields))
    assert meaning(say(list(text), endpoint, rule=TRANSLATED, **fields)) == expected
    assert meaning(say_whole(text, endpoint, rule=TRANSLATED, **fields)) == expected


def test_a_messages_request():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    turn = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "So."}]
    messages = [
        {"role": "user", "content": [image, {"type": "text", "text": "Look"}]},
        {"role": "assistant", "content": [*turn, {"type": "tool_use", "id": "a", "name": "f", "input": {"x": "1"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "Done"}]},
    ]
    options = {"max_tokens": 9, "top_k": 3, "stop_sequences": ["END"], "thinking": {"type": "disabled"}}
    choice = {"type": "tool", "name": "f", "disable_parallel_tool_use": True}
    sent = chat_form(
        "messages", system="Rules", messages=messages, tools={"f": {"x": "string"}}, tool_choice=choice, **options
    )
    assert sent["messages"] == history("a")
    assert sent["tools"][0]["function"]["parameters"] == SCHEMA
    assert sent["tool_choice"]["function"] == {"name": "f"}
    assert [sent[key] for key in ("max_tokens", "top_k", "stop", "parallel_tool_calls")] == [9, 3, ["END"], False]
    assert sent["chat_template_kwargs"]["enable_thinking"] is False


def test_a_responses_request():
    items = [
        {
            "role": "user",
            "content": [{"type": "input_image", "image_url": PICTURE}, {"type": "input_text", "text": "Look"}],
        },
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "So."}]},
        {"type": "function_call", "call_id": "a", "name": "f", "arguments": '{"x":"1"}'},
        {"type": "function_call_output", "call_id": "a", "output": "Done"},
    ]
    text = {"format": {"type": "json_schema", "name": "s", "schema": SCHEMA}}
    sent = chat_form(
        "responses", instructions="Rules", input=items, max_output_tokens=9, reasoning={"effort": "high"}, text=text
    )
    assert sent["messages"] == history("a")
    assert sent["max_tokens"] == 9
    assert sent["reasoning_effort"] == "high"
    assert sent["response_format"] == {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}


def test_ollamas_requests():
    messages = [
        {"role": "system", "content": "Rules"},
        {"role": "user", "content": "Look", "images": ["AAAA"]},
        {
            "role": "assistant",
            "content": "So.",
            "thinking": "Hm.",
            "tool_calls": [{"function": {"name": "f", "arguments": {"x": "1"}}}],
        },
        {"role": "tool", "tool_name": "f", "content": "Done"},
    ]
    sent = chat_form(
        "ollama_chat", messages=messages, options={"num_predict": 9, "seed": 1, "stop": ["END"]}, format="json"
    )
    assert sent["messages"] == history("call_2_0")
    assert [sent[key] for key in ("max_tokens", "seed", "stop", "response_format")] == [
        9,
        1,
        ["END"],
        {"type": "json_object"},
    ]
    talk = Talk("Hi.", endpoint="ollama_generate", rule=TRANSLATED, system="Rules")
    assert [message["content"] for message in talk.requests[0]["messages"]] == ["Rules", "Hello"]
    assert talk.answer.text == "Hi."


@pytest.mark.parametrize("endpoint", ["ollama_chat", "ollama_generate"])
def test_ollamas_request_to_load_a_model_generates_nothing(endpoint):
    talk = Talk("Hi.", endpoint=endpoint, rule=TRANSLATED, messages=[], prompt="", stream=False)
    assert talk.requests == []
    assert talk.answer.text == ""
    assert talk.answer.finish == "load"


@pytest.mark.parametrize("endpoint", OTHERS)
@pytest.mark.parametrize("streams", [True, False])
def test_reasoning_calls_and_usage_come_back(endpoint, streams):
    deltas = [{"reasoning": "Hm."}, {"content": "So."}, call('{"x":', "f", "a", type="function"), call('"1"}')]
    body = speech.chat_stream(*deltas, finish="tool_calls")
    body = body.replace(speech.DONE, speech.sse({"id": "c1", "choices": [], "usage": USAGE}) + speech.DONE)
    talk = Talk(body, endpoint=endpoint, rule=TRANSLATED, stream=streams, tools={"f": {"x": "string"}})
    assert meaning(talk.answer) == Meaning("So.", "Hm.", [("f", {"x": "1"})], "tool_calls")
    assert talk.answer.usage == (30, 5)


@pytest.mark.parametrize("endpoint", OTHERS)
def test_a_request_to_a_missing_endpoint_is_translated(endpoint):
    talk = Talk(NOT_FOUND, "Hi.", endpoint=endpoint)
    assert talk.endpoints == [endpoint, "chat"]
    assert talk.exchange.findings.lacked_endpoint
    assert Talk(NOT_FOUND, endpoint=endpoint, rule={"protocol": "native"}).endpoints == [endpoint]


@pytest.mark.parametrize("words", ["model 'x' not found", "Item with id 'msg_1' not found."])
def test_a_404_for_something_else_stands(words):
    talk = Talk((404, {"error": {"message": words}}), endpoint="responses")
    assert talk.status == 404
    assert talk.endpoints == ["responses"]


@pytest.mark.parametrize(
    ("endpoint", "tool"),
    [("messages", {"type": "web_search_20250305", "name": "web_search"}), ("responses", {"type": "web_search"})],
)
def test_a_request_whose_only_tool_is_hosted_is_refused(endpoint, tool):
    talk = Talk("Made up.", endpoint=endpoint, rule=TRANSLATED, request=speech.request(endpoint) | {"tools": [tool]})
    assert talk.status == 400
    assert "web_search" in talk.answer.error


@pytest.mark.parametrize("endpoint", OTHERS)
def test_an_engines_error_comes_in_the_clients_shape(endpoint):
    talk = Talk((429, {"error": {"message": "Slow down"}}), endpoint=endpoint, rule=TRANSLATED)
    assert talk.status == 429
    assert talk.answer.error == "Slow down"


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "file_1"}]}]}, "file_id"),
    ],
)
def test_what_cannot_be_left_out_is_a_400_that_names_it(fields, place):
    talk = Talk("Hi.", endpoint="responses", rule=TRANSLATED, **fields)
    assert talk.status == 400
    assert place in talk.answer.error
    assert talk.requests == []


def test_a_huge_integer_survives_translation():
    assert chat_form("messages", seed=10**30)["seed"] == 10**30


CODEX_TOOLS = [
    {"type": "namespace", "name": "mcp__files", "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}]},
    {"type": "custom", "name": "apply_patch"},
    {"type": "tool_search", "execution": "client", "parameters": SCHEMA},
    {"type": "web_search"},
]


@pytest.mark.parametrize("is_leaked", [True, False])
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("mcp__files__read", {"x": "1"}, {"type": "function_call", "namespace": "mcp__files", "name": "read"}),
        ("apply_patch", {"input": 'a "b"\n'}, {"type": "custom_tool_call", "name": "apply_patch", "input": 'a "b"\n'}),
        ("tool_search", {"x": "1"}, {"type": "tool_search_call", "execution": "client", "arguments": {"x": "1"}}),
    ],
)
def test_each_kind_of_tool_is_offered_as_a_function_and_comes_back_as_itself(is_leaked, name, arguments, expected):
    items = [{"type": "additional_tools", "tools": CODEX_TOOLS}, {"role": "user", "content": "Go"}]
    if is_leaked:
        said = hermes(name, **arguments)
    else:
        said = speech.chat_stream(call(json.dumps(arguments), name, "a"), finish="tool_calls")
    talk = Talk(said, endpoint="responses", engine=EngineInfo("llama-server"), input=items)
    assert [tool["function"]["name"] for tool in talk.requests[0]["tools"]] == [
        "mcp__files__read",
        "apply_patch",
        "tool_search",
    ]
    assert {"tool_kinds", "untranslated"} <= talk.repairs
    (item,) = [json.loads(data)["item"] for kind, data in sse_events(talk.body) if kind == "response.output_item.done"]
    assert item.items() >= expected.items()
    output = {
        "type": f"{item['type']}_output".replace("search_call", "search"),
        "call_id": item["call_id"],
        "output": "Done",
    }
    *_, turn, result = chat_form("responses", input=[*items, item, output])["messages"]
    assert turn["tool_calls"][0]["function"]["name"] == name
    assert result["tool_call_id"] == item["call_id"]
