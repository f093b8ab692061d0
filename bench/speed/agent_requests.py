"""Requests of the size and shape that coding agents send, in each protocol."""

import json

from tests.support import speech

_LINE = 'def handle(self, request):  # a "naïve" line\n'
_TOOLS = {f"tool_{n}": {f"p{k}": {"type": "string", "description": _LINE * 5} for k in range(6)} for n in range(20)}
_SYSTEM = _LINE * 550


def agent_request(endpoint, turns):
    """About 60 kB with 20 tools, and 2.7 kB more for each turn of a call and its result."""
    history = [{"role": "system", "content": "A note."}] * (endpoint != "messages")
    for number in range(turns):
        history += _turn(endpoint, f"call_{number:024}", {"p0": f"src/file_{number}.py"}, _LINE * 50)
    request = speech.request(endpoint, tools=_TOOLS)
    messages = [{"role": "user", "content": "Hello"}, *history]
    if endpoint == "messages":
        return request | {"system": _SYSTEM, "messages": messages, "max_tokens": 32000}
    return request | {
        "input" if endpoint == "responses" else "messages": [{"role": "system", "content": _SYSTEM}, *messages]
    }


def _turn(endpoint, call_id, arguments, result):
    if endpoint == "messages":
        return [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": call_id, "name": "tool_1", "input": arguments}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
        ]
    if endpoint == "responses":
        return [
            {"type": "function_call", "call_id": call_id, "name": "tool_1", "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ]
    function = {"name": "tool_1", "arguments": json.dumps(arguments) if endpoint == "chat" else arguments}
    return [
        {"role": "assistant", "content": "", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]
