"""Each field, block and item in the SDKs' request types is carried, refused by name, or listed as without effect."""

import collections.abc
import json
import types
import typing

import ollama
import pytest
import typing_extensions
from anthropic.types import beta
from anthropic.types.beta.message_create_params import MessageCreateParamsBase
from openai.types import responses
from openai.types.responses.response_create_params import ResponseCreateParamsBase

from proxy.protocols.apis import APIS
from proxy.wire.failure import Failure

USER = {"role": "user", "content": "Hello"}
BASES = {
    "messages": {"model": "m", "messages": [USER], "tools": [{"name": "WMname", "input_schema": {}}]},
    "responses": {"model": "m", "input": [USER], "tools": [{"type": "function", "name": "WMname"}]},
    "ollama_chat": {"model": "m", "messages": [USER]},
    "ollama_generate": {"model": "m", "prompt": "Hello"},
}
# Engines know these by the same name.
CHAT_FIELDS = {
    "model",
    "messages",
    "max_tokens",
    "temperature",
    "top_p",
    "user",
    "parallel_tool_calls",
    "logprobs",
    "top_logprobs",
}

WITHOUT_EFFECT = {
    "billing, routing and tracing": """
        billing_policy service_tier speed inference_geo diagnostics fallback_credit_token fallbacks metadata betas
        server_timeout_minutes user_profile_id workspace_id access_programs safety_identifier storage_routing
        background_options image""",
    "a hosted prompt cache": "cache_control prompt_cache_key prompt_cache_options prompt_cache_retention",
    "the form of the response, which we write": "stream stream_options store include",
    "loading a model": "keep_alive",
    "read with the tools or the settings": "configuration_update additional_tools",
}
NO_EFFECT = set(" ".join(WITHOUT_EFFECT.values()).split())
# Of a block or an item: its identity, its bookkeeping, and what only a hosted service can read.
NOT_FOR_A_MODEL = {
    *("type", "id", "call_id", "tool_use_id", "role", "status", "phase", "caller", "cache_control", "toolset_name"),
    *("signature", "encrypted_content", "fingerprint", "citations", "transformations", "execution", "environment"),
    *("pending_safety_checks", "acknowledged_safety_checks"),
}


def hints(kind):
    return typing_extensions.get_type_hints(kind)


def members(kind):
    if typing_extensions.is_typeddict(kind):
        return [kind]
    return list(dict.fromkeys(member for argument in typing.get_args(kind) for member in members(argument)))


def sample(kind, name, depth=0):
    """Each string in it holds the name of its field."""
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if typing_extensions.is_typeddict(kind):
        return {
            key: sample(inner, name if depth else key, depth + 1) for key, inner in hints(kind).items() if depth < 6
        }
    if origin is typing.Literal:
        return arguments[0]
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return [sample(arguments[0], name, depth + 1)]
    if origin in (dict, collections.abc.Mapping) or kind is object:
        return {"key": f"WM{name}"}
    if arguments:
        inner = sample(arguments[0], name, depth)
        is_sequence = origin not in (typing.Union, types.UnionType) and "Sequence" in str(origin)
        return [inner] if is_sequence else inner
    return {int: 7, float: 0.5, bool: True}.get(kind, f"WM{name}")


def translated(endpoint, fields):
    return APIS[endpoint].form.to_chat(BASES[endpoint] | fields)


FIELDS = [
    *(("messages", name, kind) for name, kind in hints(MessageCreateParamsBase).items()),
    *(("responses", name, kind) for name, kind in hints(ResponseCreateParamsBase).items()),
    *(("ollama_chat", name, it.annotation) for name, it in ollama._types.ChatRequest.model_fields.items()),
    *(("ollama_generate", name, it.annotation) for name, it in ollama._types.GenerateRequest.model_fields.items()),
]
VALUES = {
    "format": "json",
    "options": {"seed": 1},
    "images": ["abcd"],
    "tools": [{"name": "f", "function": {"name": "f"}}],
    "messages": [USER, USER],
    "tool_choice": {"type": "tool", "name": "WMname"},
    "thread": {"type": "continue"},
    "reasoning": {"effort": "low"},
    "text": {"format": {"type": "json_object"}},
}


@pytest.mark.parametrize(("endpoint", "name", "kind"), FIELDS, ids=[f"{it[0]}.{it[1]}" for it in FIELDS])
def test_a_field(endpoint, name, kind):
    value = VALUES.get(name) or sample(kind, name, depth=1)
    try:
        chat = translated(endpoint, {name: value})
    except Failure as failure:
        refusal = failure.message
    else:
        sent = chat.finished()
        is_only_copied = sent.get(name) == value and name not in CHAT_FIELDS
        is_carried = sent != translated(endpoint, {}).finished() and not is_only_copied
        assert is_carried or name in chat.left_out or name in NO_EFFECT
        return
    assert name in refusal


def in_history(endpoint, block):
    if endpoint == "responses":
        return {"input": [USER, block]}
    role = "assistant" if block["type"] in ("thinking", "tool_use", "redacted_thinking", "fallback") else "user"
    return {"messages": [USER, {"role": role, "content": [block]}]}


BLOCKS = [
    *(("messages", kind) for kind in members(beta.BetaContentBlockParam)),
    *(("messages", kind) for kind in members(hints(beta.BetaToolResultBlockParam)["content"])),
    *(("responses", kind) for kind in members(responses.ResponseInputItemParam)),
]
# Each has an alternative that is sent in its place.
SHADOWED = {"reasoning.summary", "computer_call.action", "image_generation_call.result", "compaction.tool_changes"}
# The result follows its call, which has said this.
SHADOWED |= {"function_call_output.name", "function_call_output.namespace"}


@pytest.mark.parametrize(("endpoint", "kind"), BLOCKS, ids=[kind.__name__ for _, kind in BLOCKS])
def test_a_block_or_an_item(endpoint, kind):
    block = sample(kind, "")
    try:
        chat = translated(endpoint, in_history(endpoint, block))
    except Failure as failure:
        refusal = failure.message
    else:
        sent = json.dumps(chat.finished())
        said = {key for key, value in block.items() if f"WM{key}" in json.dumps(value)} - NOT_FOR_A_MODEL
        lost = {key for key in said if f"WM{key}" not in sent and f"{block['type']}.{key}" not in SHADOWED}
        assert not lost or block["type"] in chat.left_out or block["type"] in NO_EFFECT
        return
    assert block["type"].removesuffix("_reference") in refusal


TOOLS = [
    *(("messages", kind) for kind in members(beta.BetaToolUnionParam)),
    *(("responses", kind) for kind in members(responses.ToolParam)),
]


@pytest.mark.parametrize(("endpoint", "kind"), TOOLS, ids=[kind.__name__ for _, kind in TOOLS])
def test_a_tool_alone_is_a_function_or_is_refused(endpoint, kind):
    tool = sample(kind, "")
    try:
        sent = translated(endpoint, {"tools": [tool]}).finished()
    except Failure as failure:
        refusal = failure.message
    else:
        assert sent["tools"][0]["function"]["parameters"]
        return
    assert tool["type"] in refusal
