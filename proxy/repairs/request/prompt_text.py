"""The text that a request's user, system and tools have put before the model, in any protocol."""

from proxy.wire import codec
from proxy.wire.codec import as_object

_HOLDERS = ("messages", "input", "contents", "system", "instructions", "systemInstruction")
_MODELS_ROLES = ("assistant", "model")
_MODELS_ITEMS = ("function_call", "custom_tool_call", "reasoning")


def prompt_text(body: bytes) -> str:
    request = as_object(codec.loads_request(body))
    pending = [request.get(key) for key in _HOLDERS]
    texts = []
    while pending:
        item = pending.pop()
        if isinstance(item, str) and not item.startswith("data:"):
            texts.append(item)
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, dict) and item.get("role") not in _MODELS_ROLES and item.get("type") not in _MODELS_ITEMS:
            pending += item.values()
    return "\n".join(texts)
