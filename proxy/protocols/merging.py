"""Folds the chunks of a stream into one object, for a client that asked for a whole response."""

from proxy.wire.codec import JsonObject

_GROWING_TEXT = frozenset(
    "content text response refusal reasoning reasoning_content thinking signature arguments partial_json input".split()  # noqa: SIM905
)


def merge(whole: JsonObject, chunk: JsonObject) -> None:
    for key, item in chunk.items():
        before = whole.get(key)
        if isinstance(item, dict) and isinstance(before, dict):
            merge(before, item)
        elif isinstance(item, list) and isinstance(before, list):
            before += item
        elif isinstance(item, str) and isinstance(before, str) and key in _GROWING_TEXT:
            del whole[key]  # with one reference left, CPython grows the string in place
            before += item
            whole[key] = before
        elif item is not None or key not in whole:
            whole[key] = item
