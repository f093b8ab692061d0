"""Gemini names the model and the method in the path."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

KEY_HEADER = "x-goog-api-key"

# A model's name may hold slashes and colons.
_METHOD = re.compile(r"/models/(.+):(\w+)/*\Z", re.I | re.S)
_MODELS = re.compile(r"/v1(?:beta|alpha)?/models(?:/(.+))?\Z", re.I | re.S)
_METHODS = ("generatecontent", "streamgeneratecontent", "counttokens", "embedcontent", "batchembedcontents")


class Method(NamedTuple):
    model: str
    name: str  # in lower case


def method_at(path: str) -> Method | None:
    found = _METHOD.search(path) if ":" in path else None
    if found is None or found[2].lower() not in _METHODS:
        return None
    return Method(found[1], found[2].lower())


def with_model(raw_path: str, model: str) -> str:
    path, mark, query = raw_path.partition("?")
    found = _METHOD.search(path)
    if found is None or unquote(found[1]) == model:
        return raw_path
    return path[: found.start(1)] + quote(model, "/:") + path[found.end(1) :] + mark + query


def generates_at(path: str) -> bool:
    method = method_at(path)
    return method is not None and method.name.endswith("generatecontent")


def is_own_path(path: str) -> bool:
    """Tell whether no other protocol has this path."""
    return method_at(path) is not None or path.startswith(("/v1beta/", "/v1alpha/"))


def may_hold_key(path: str) -> bool:
    return is_own_path(path) or listed_model(path) is not None


def listed_model(path: str) -> str | None:
    """Return the model whose entry is asked for, or nothing for the whole list. None is any other path."""
    found = _MODELS.match(path)
    return None if found is None else found[1] or ""
