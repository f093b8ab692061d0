"""Estimates of token counts, for an engine that can't count."""

import re

from proxy.repairs.answer import Answer

_BYTES_PER_TOKEN = 4
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{2048,}+")
_PICTURE = b" " * (1000 * _BYTES_PER_TOKEN)


def estimate(data: bytes) -> int:
    if b"base64" in data or b'"images"' in data:
        data = _BASE64.sub(_PICTURE, data)
    return (len(data) + _BYTES_PER_TOKEN - 1) // _BYTES_PER_TOKEN


def estimate_output(answer: Answer) -> int:
    return estimate(written_text(answer).encode(errors="replace"))


def written_text(answer: Answer) -> str:
    texts = []
    for turn in answer.turns.values():
        texts += [turn.written_reasoning or "", turn.written_content or ""]
        if turn.has_native_calls:
            texts += [f"{call.name} {call.arguments}" for call in turn.whole_calls]
    return "".join(texts)
