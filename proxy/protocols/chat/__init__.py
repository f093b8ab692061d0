"""OpenAI's `/v1/chat/completions`, which every engine serves."""

from proxy.wire.codec import JsonObject

REASONING_KEYS = ("reasoning_content", "reasoning")


def call_keys(call: JsonObject) -> tuple[str, str]:
    """Return the key of a call's body, and that of the text in it."""
    return ("custom", "input") if "custom" in call and not call.get("function") else ("function", "arguments")
