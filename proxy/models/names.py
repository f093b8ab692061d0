"""What a model's name alone tells."""

import re

# Those that only their makers serve. Open ones, such as gpt-oss, gpt-2 and grok-2, are not among them.
_HOSTED = re.compile(
    r"(?:(?:anthropic|openai|google|models|x-ai)/)?"
    r"(?:claude-|gemini-|chatgpt-|codex-mini|gpt-[3-9]|o[134](?:-(?:mini|pro|preview|deep|20)|\Z)|grok-[3-9])",
    re.I,
)


def is_hosted(name: str) -> bool:
    return _HOSTED.match(name) is not None


def can_chat(name: str) -> bool:
    return not any(word in name.lower() for word in ("embed", "rerank"))
