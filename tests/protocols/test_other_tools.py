"""Tools that the client runs, summaries, refusals and the ban on parallel calls, on a chat-only engine."""

import json

import pydantic
import pytest
from openai.types.responses import ResponseStreamEvent

from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import TRANSLATED, Talk

USER = {"role": "user", "content": "Go."}
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


def talk(endpoint, *responses, **fields):
    request = {"model": speech.QWEN, "messages" if endpoint != "responses" else "input": [USER]} | fields
    return Talk(*responses, endpoint=endpoint, rule=TRANSLATED, request=request, check=False)


@pytest.mark.parametrize(
    ("tool", "name", "arguments", "fields"),
    [
        (
            "apply_patch",
            "apply_patch",
            {"type": "delete_file", "path": "a"},
            {"operation": {"type": "delete_file", "path": "a"}},
        ),
        ("shell", "shell", {"commands": ["ls"]}, {"action": {"commands": ["ls"]}}),
        ("local_shell", "local_shell", {"command": ["ls"]}, {"action": {"type": "exec", "command": ["ls"], "env": {}}}),
        ("computer", "computer", {"type": "screenshot"}, {"actions": [{"type": "screenshot"}]}),
    ],
)
def test_openais_tools_are_functions_and_their_calls_are_turned_back(tool, name, arguments, fields):
    body = talk("responses", hermes(name, **arguments), tools=[{"type": tool}], stream=True).body
    events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith(b"data: ")]
    for event in events:
        EVENT.validate_python(event)
    (item,) = events[-1]["response"]["output"]
    assert item["type"] == f"{tool}_call"
    assert item.items() >= fields.items()
    result = {"type": f"{tool}_call_output", "call_id": item["call_id"], "status": "failed", "output": "No."}
    call, answer = talk("responses", "Oh.", input=[USER, item, result], tools=[{"type": tool}]).requests[0]["messages"][
        1:
    ]
    assert json.loads(call["tool_calls"][0]["function"]["arguments"]) == arguments
    assert answer == {"role": "tool", "tool_call_id": item["call_id"], "content": "Error:\n\nNo."}


def test_anthropics_bash_is_a_function():
    done = talk("messages", hermes("bash", command="ls"), tools=[{"type": "bash_20250124", "name": "bash"}])
    assert "command" in done.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert json.loads(done.body)["content"][0]["input"] == {"command": "ls"}


def test_a_compaction_block_replaces_the_history():
    answer = json.loads(talk("messages", "<think>Hm.</think>The gist.", compaction={"type": "summarize"}).body)
    assert answer["stop_reason"] == "compaction"
    history = [USER, {"role": "assistant", "content": answer["content"]}, {"role": "user", "content": "On."}]
    sent = talk("messages", "Fine.", messages=history).requests[0]["messages"]
    assert [message["content"][-9:] for message in sent] == ["The gist.", "On."]


def test_half_a_summary_replaces_nothing():
    done = talk("messages", speech.whole("chat", "The gi", cut=True), compaction={"type": "summarize"})
    assert json.loads(done.body)["content"][0]["content"] is None


def test_a_removed_tool_is_not_offered():
    removal = {"role": "system", "content": [{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "a"}}]}
    tools = [speech.tool("messages", name, {}) for name in "ab"]
    sent = talk("messages", "Fine.", messages=[USER, removal], tools=tools).requests[0]
    assert [tool["function"]["name"] for tool in sent["tools"]] == ["b"]


@pytest.mark.parametrize("is_native", [True, False])
def test_only_the_first_call_passes_a_ban_on_parallel_calls(is_native):
    calls = [{"index": n, "id": f"c{n}", "function": {"name": "f", "arguments": f'{{"x": {n}}}'}} for n in (0, 1)]
    native = speech.chat_stream(*({"tool_calls": [call]} for call in calls), finish="tool_calls")
    response = native if is_native else f"{hermes('f', x=0)}\n{hermes('f', x=1)}"
    fields = {"tools": {"f": {"x": "integer"}}, "parallel_tool_calls": False}
    assert Talk(response, **fields).answer.calls == [("f", {"x": 0})]
    assert len(Talk(response, rule={"repairs": {"parallel_calls": False}}, **fields).answer.calls) == 2


def test_a_refusal_reaches_a_client_of_another_protocol():
    answer = Talk(speech.chat_stream({"refusal": "I can't."}), endpoint="messages", rule=TRANSLATED).answer
    assert answer.text == "I can't."


def test_ollamas_clients_get_durations_to_divide_by():
    assert json.loads(talk("ollama_chat", "Hi.", stream=False).body)["eval_duration"] > 0
