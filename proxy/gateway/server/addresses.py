"""Paths as they come out when people type a base URL: with `/v1` twice or not at all, or with a slash too many."""

import re
from functools import lru_cache

from aiohttp import web
from yarl import URL

_SLASHES = re.compile(r"/{2,}")
_SURPLUS_VERSION = re.compile(r"\A(?:/v1)+(?=/(?:v1|v1beta|api)/)")
_UNDER_V1 = r"(?:chat/completions|completions|embeddings|(?:messages|responses|conversations|models)(?:/.+)?)"
_IS_KNOWN = re.compile(
    rf"(?:/v1|/v1beta)?/{_UNDER_V1}|/api/(?:chat|generate|tags|show|ps|version|embed|embeddings)"
).fullmatch
_LACKS_VERSION = re.compile(rf"/{_UNDER_V1}").fullmatch


def tidied(request: web.BaseRequest) -> web.BaseRequest:
    """A path that we don't know is left as it is, since it may mean just that to the engine."""
    path, mark, query = request.raw_path.partition("?")
    tidy = _tidy(path)
    return request if tidy == path else _at(request, tidy + mark + query)


def with_version(request: web.BaseRequest) -> web.BaseRequest | None:
    """Return what to try if the engine has no such path. Its own comes first, as llama-server's `/completions` does."""
    if _LACKS_VERSION(request.raw_path.partition("?")[0]):
        return _at(request, f"/v1{request.raw_path}")
    return None


@lru_cache(maxsize=64)
def _tidy(path: str) -> str:
    tidy = _SURPLUS_VERSION.sub("", _SLASHES.sub("/", path)).removesuffix("/")
    return tidy if _IS_KNOWN(tidy) else path


def _at(request: web.BaseRequest, raw_path: str) -> web.BaseRequest:
    return request.clone(rel_url=URL(raw_path, encoded=True))
