"""Compaction, where a hosted service would do it: the model writes a summary, which later stands for the history."""

import base64
import binascii

REQUEST = (
    "Write a summary of the conversation so far, for someone who must go on with it and will see nothing else. "
    "Keep the task, the decisions, what was found and done, exact names, paths and values, and what is left to do. "
    "Answer with the summary alone."
)

_MARK = "wiremend-summary-1:"


def as_turn(summary: str) -> str:
    return f"The earlier conversation, in summary:\n\n{summary}"


def sealed(summary: str) -> str:
    """Return it for a field that clients treat as opaque. It is not encrypted, and holds nothing that they lack."""
    return _MARK + base64.b64encode(summary.encode(errors="replace")).decode()


def unsealed(content: str) -> str | None:
    """Return None for a hosted service's, which only that service can read."""
    try:
        return base64.b64decode(content.removeprefix(_MARK)).decode() if content.startswith(_MARK) else None
    except (binascii.Error, ValueError):
        return None
