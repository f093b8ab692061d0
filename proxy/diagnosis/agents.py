"""Coding agents: how much context each needs, and a small request of the shape that it sends."""

from dataclasses import dataclass

from proxy.protocols.apis import CHAT, MESSAGES, RESPONSES, Api
from proxy.wire.codec import JsonObject

_PARAMETERS = {
    "type": "object",
    "properties": {"path": {"type": "string", "description": "A path"}},
    "required": ["path"],
}
_FUNCTION = {"name": "read", "description": "WMTOOL", "parameters": _PARAMETERS}
_CALL_ID = "call_0123456789abcdef"
_ARGUMENTS = '{"path": "WMARGUMENT"}'


@dataclass(frozen=True)
class Agent:
    title: str
    first_request_tokens: int  # about; its request's bytes over four
    api: Api
    sample: JsonObject  # a second turn, with marked words

    def too_small(self, context_size: int | None, *, can_grow: bool) -> str | None:
        if context_size is None or context_size > self.first_request_tokens:
            return None
        if can_grow:
            remedy = "Use a model with a longer one, or raise the rule max_context"
        else:
            remedy = "Start the engine with a larger one"
        return (
            f"The context of {context_size} tokens is too small for {self.title}'s first request, which takes about "
            f"{self.first_request_tokens}. {remedy}: 32768 or more."
        )


def _item(role: str, text: str) -> JsonObject:
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


_CODEX: JsonObject = {
    "input": [
        *(
            _item("developer", "WMRULES"),
            _item("developer", "WMSKILLS"),
            _item("user", "WMPLACE"),
            _item("user", "WMTASK"),
        ),
        {
            "type": "function_call",
            "call_id": _CALL_ID,
            "namespace": "mcp__files",
            "name": "read",
            "arguments": _ARGUMENTS,
        },
        {"type": "function_call_output", "call_id": _CALL_ID, "output": "WMRESULT"},
    ],
    "tools": [
        {
            "type": "namespace",
            "name": "mcp__files",
            "description": "Files",
            "tools": [{"type": "function", **_FUNCTION}],
        }
    ],
    "store": False,
    "max_output_tokens": 16,
}
_CLAUDE: JsonObject = {
    "system": [{"type": "text", "text": "WMRULES"}, {"type": "text", "text": "WMSKILLS"}],
    "messages": [
        {"role": "user", "content": "WMTASK"},
        {"role": "system", "content": "WMPLACE"},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": _CALL_ID, "name": "read", "input": {"path": "WMARGUMENT"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": _CALL_ID, "content": "WMRESULT"}]},
    ],
    "tools": [{"name": "read", "description": "WMTOOL", "input_schema": _PARAMETERS}],
    "max_tokens": 1,
}
_OPENCODE: JsonObject = {
    "messages": [
        *(
            {"role": "system", "content": "WMRULES"},
            {"role": "user", "content": "WMPLACE"},
            {"role": "user", "content": "WMTASK"},
        ),
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": _CALL_ID, "type": "function", "function": {"name": "read", "arguments": _ARGUMENTS}}],
        },
        {"role": "tool", "tool_call_id": _CALL_ID, "content": "WMRESULT"},
    ],
    "tools": [{"type": "function", "function": _FUNCTION}],
    "max_tokens": 1,
}

AGENTS = {
    "claude": Agent("Claude Code", 12_500, MESSAGES, _CLAUDE),
    "codex": Agent("Codex", 9_500, RESPONSES, _CODEX),
    "opencode": Agent("opencode", 8_000, CHAT, _OPENCODE),
}
