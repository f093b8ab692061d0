"""Whatever stands in a request's fields, the client gets an answer or an error that names a cause, and no crash."""

import copy

import pytest

from proxy.backends.engine_info import EngineInfo
from proxy.protocols.apis import APIS
from proxy.repairs.request.limitations import Quirk
from proxy.wire.failure import Failure
from tests.support import speech
from tests.support.offline import TRANSLATED, Talk

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}
REQUESTS = {
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Rules"}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Go"}, {"inlineData": {"mimeType": "text/plain", "data": "aGk"}}]},
            {
                "role": "model",
                "parts": [{"functionCall": {"name": "f", "args": {}}}, {"executableCode": {"code": "1"}}],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"output": "1"}}}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "f", "parameters": SCHEMA}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "AUTO", "allowedFunctionNames": ["f"]}},
        "generationConfig": {"topK": 1.0, "responseMimeType": "text/plain", "thinkingConfig": {"thinkingBudget": 1}},
    },
    "responses": {
        "input": [
            {"role": "user", "content": [{"type": "input_file", "file_data": "data:text/plain;base64,aGk="}]},
            {"type": "computer_call", "call_id": "a", "actions": [{"type": "click"}]},
            {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "1", "outcome": {"type": "exit"}}]},
            {"type": "configuration_update", "tools": {"add": [{"type": "shell"}], "remove": [{"name": "f"}]}},
            {"type": "web_search_call", "action": {"query": "q"}},
            {"type": "function_call_output", "call_id": "b", "output": "1", "status": "failed"},
        ],
        "tools": [{"type": "function", "name": "f", "parameters": SCHEMA}, {"type": "apply_patch"}],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "shell"}]},
        "text": {"format": {"type": "text"}},
    },
    "messages": {
        "messages": [
            {"role": "user", "content": [{"type": "document", "source": {"type": "text", "data": "Hi"}}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "bash", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "1"}]},
            {"role": "system", "content": [{"type": "tool_addition", "tool": {"definition": {"name": "f"}}}]},
        ],
        "tools": [{"type": "bash_20250124", "name": "bash", "input_examples": [{"command": "ls"}]}],
        "thinking": {"type": "adaptive"},
    },
    "ollama_chat": {
        "messages": [
            {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]},
            {"role": "tool", "content": "1"},
        ],
        "options": {"num_predict": 9},
    },
}
ODD_VALUES = (None, 7, "x", [], [[]], {"x": {}})
STRICT = frozenset([Quirk.NO_TOOLS, Quirk.NO_FILES, Quirk.NO_LATE_SYSTEM, Quirk.DROPS_REASONING, Quirk.ALTERNATES])


def places(value, place=()):
    if not isinstance(value, dict | list):
        return
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield (*place, key)
        yield from places(value[key], (*place, key))


def with_value(request, place, value):
    changed = holder = copy.deepcopy(request)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    return changed


def status_of(endpoint, request, **options):
    request = request | {"model": speech.QWEN, "stream": False}
    try:
        return Talk("Hi.", endpoint=endpoint, rule=TRANSLATED, request=request, check=False, **options).status
    except Failure as failure:
        return failure.status


@pytest.mark.parametrize("limitations", [frozenset(), STRICT], ids=["lenient", "strict"])
@pytest.mark.parametrize("endpoint", REQUESTS)
def test_an_odd_value_in_any_place(endpoint, limitations):
    engine = EngineInfo(limitations=limitations)
    assert status_of(endpoint, REQUESTS[endpoint], engine=engine) == 200
    for place in places(REQUESTS[endpoint]):
        for value in ODD_VALUES:
            assert status_of(endpoint, with_value(REQUESTS[endpoint], place, value), engine=engine) in (200, 400, 404)


def test_results_that_name_no_call_answer_the_calls_in_order():
    calls = {"role": "assistant", "tool_calls": [{"function": {"name": name}} for name in "fg"]}
    results = [{"role": "tool", "content": name} for name in "fg"]
    turn, *answers = APIS["ollama_chat"].form.to_chat({"messages": [calls, *results]}).finished()["messages"]
    assert [answer["tool_call_id"] for answer in answers] == [call["id"] for call in turn["tool_calls"]]
