"""Conversations of the shapes that agents send, with marked words, in every protocol."""

import json

from proxy.backends.ollama.wire_form import from_chat
from proxy.diagnosis.agents import AGENTS

ID = "call_a1b2c3d4e5f6"
SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "description": "A path"}}, "required": ["path"]}
FUNCTION = {"name": "read", "description": "WMTOOL", "parameters": SCHEMA}
PLACE = {"type": "object", "description": "A place", "properties": {"name": {"type": "string", "pattern": "[a-z]+"}}}
UNANCHORED = FUNCTION | {"parameters": {"type": "object", "properties": {"where": PLACE}}}


def say(role, word):
    return {"role": role, "content": word}


def called(arguments='{"path": "WMARGUMENT"}'):
    call = {"id": ID, "type": "function", "function": {"name": "read", "arguments": arguments}}
    return [say("assistant", "") | {"tool_calls": [call]}, say("tool", "WMRESULT") | {"tool_call_id": ID}]


OPENING = [say("system", "WMRULES"), say("user", "WMTASK")]
MORE = say("user", "WMMORE")
IN_CHAT_FORM = {
    "plain": ([*OPENING, say("assistant", "WMANSWER"), MORE], []),
    "tool loop": (OPENING + called(), [FUNCTION]),
    "two system messages": ([say("system", "WMFIRST"), *OPENING], []),
    "two user messages": ([*OPENING, MORE], []),
    "late system message": ([*OPENING, say("assistant", "WMANSWER"), say("system", "WMNOTE"), MORE], []),
    "user after a result": ([*OPENING, *called(), MORE], [FUNCTION]),
    "cut-off call": (OPENING + called('{"path": "WMARGUMENT and the'), [FUNCTION]),
    "unanchored pattern": (OPENING, [UNANCHORED]),
}


def as_object(arguments):
    """Some protocols can carry only an object."""
    return json.loads(arguments if arguments.endswith("}") else arguments + '"}')


def chat(messages, functions):
    tools = {"tools": [{"type": "function", "function": it} for it in functions]} if functions else {}
    return {"messages": messages, "max_tokens": 1} | tools


def messages(turns, functions):
    def turn(message):
        if message["role"] == "tool":
            return say("user", [{"type": "tool_result", "tool_use_id": ID, "content": message["content"]}])
        if calls := message.get("tool_calls"):
            given = as_object(calls[0]["function"]["arguments"])
            return say("assistant", [{"type": "tool_use", "id": ID, "name": "read", "input": given}])
        return message

    tools = [
        {"name": it["name"], "description": it["description"], "input_schema": it["parameters"]} for it in functions
    ]
    return {"system": turns[0]["content"], "messages": list(map(turn, turns[1:])), "tools": tools, "max_tokens": 1}


def responses(turns, functions):
    def item(message):
        if message["role"] == "tool":
            return {"type": "function_call_output", "call_id": ID, "output": message["content"]}
        if calls := message.get("tool_calls"):
            return {"type": "function_call", "call_id": ID, **calls[0]["function"]}
        return message

    tools = [{"type": "function", **it} for it in functions]
    return {"input": list(map(item, turns)), "tools": tools, "max_output_tokens": 1, "store": False}


def ollama_chat(turns, functions):
    return from_chat(chat(turns, functions))


def requests():
    """Yield each one's name, its endpoint and its body."""
    for name, (turns, functions) in IN_CHAT_FORM.items():
        for form in (chat, messages, responses, ollama_chat):
            yield name, form.__name__, form(turns, functions)
    for agent in AGENTS.values():
        limit = {"max_output_tokens": 1} if agent.api.name == "responses" else {}
        yield agent.title, agent.api.name, agent.sample | limit
    patch = [
        {"type": "custom_tool_call", "call_id": ID, "name": "apply_patch", "input": "WMARGUMENT"},
        {"type": "custom_tool_call_output", "call_id": ID, "output": "WMRESULT"},
    ]
    tools = [{"type": "custom", "name": "apply_patch", "description": "WMTOOL"}, {"type": "web_search"}]
    yield "custom tool", "responses", responses(OPENING, []) | {"input": OPENING + patch, "tools": tools}
