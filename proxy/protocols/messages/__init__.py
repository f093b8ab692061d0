"""Anthropic's `/v1/messages`."""

from proxy.repairs.pieces import BlockKind

# For each kind of block: the type of its deltas, and the key of their text.
DELTAS: dict[BlockKind, tuple[str, str]] = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}
