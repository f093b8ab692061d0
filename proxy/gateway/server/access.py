"""Who may come in: the Host check against DNS rebinding, and client keys."""

import base64
import hashlib
import hmac
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from aiohttp import web

from proxy.config.settings import Settings, is_loopback, split_address
from proxy.gateway.upstream.headers import KEY_HEADERS, key_of
from proxy.protocols.gemini import urls as gemini_urls
from proxy.wire.failure import client_failure


class Access:
    def __init__(self, settings: Settings) -> None:
        self._hosts = tuple(host.lower() for host in settings.allowed_hosts)
        self.is_on_loopback = is_loopback(split_address(settings.listen)[0])
        self._checks_host = bool(self._hosts) or self.is_on_loopback
        self._digests = list(map(_digest, settings.client_keys))

    def check_host(self, request: web.BaseRequest) -> None:
        if self._checks_host and not _is_allowed(request.headers.get("Host", "localhost"), self._hosts):
            message = "This Host header is not allowed. Add the name to allowed_hosts (or WIREMEND_ALLOWED_HOSTS)."
            raise client_failure("foreign_host", message, 403)

    def check_key(self, request: web.BaseRequest) -> str:
        """Return the key that the request counts under."""
        if not self._digests or is_preflight(request):
            return key_of(request)
        for key in _offered_keys(request):
            digest = _digest(key)
            if sum(hmac.compare_digest(digest, known) for known in self._digests):
                return key
        message = "Send a valid API key, as a Bearer token, in x-api-key or in x-goog-api-key."
        raise client_failure("invalid_api_key", message, 401)


def with_key_in_header(request: web.BaseRequest, path: str) -> web.BaseRequest:
    """Gemini's clients may put their key into the URL, which goes to places where a key must not."""
    if "key" not in request.query or not gemini_urls.may_hold_key(path):
        return request
    headers = request.headers.copy()
    if (key := request.query["key"]).isprintable():
        headers.setdefault(gemini_urls.KEY_HEADER, key)
    return request.clone(rel_url=request.rel_url.without_query_params("key"), headers=headers)


def is_preflight(request: web.BaseRequest) -> bool:
    """Browsers never put credentials on a CORS preflight."""
    headers = request.headers
    is_cors = request.method == "OPTIONS" and "Origin" in headers and "Access-Control-Request-Method" in headers
    return is_cors and not request.body_exists and "Upgrade" not in headers


@lru_cache(maxsize=64)
def _is_allowed(header: str, listed: tuple[str, ...]) -> bool:
    header = header.lower()
    name, _, port = header.rpartition(":")
    host = (name if port.isdigit() and name else header).strip("[]").removesuffix(".")
    return is_loopback(host) or any(header == entry or fnmatchcase(host, entry) for entry in listed)


def _offered_keys(request: web.BaseRequest) -> Iterator[str]:
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield value.strip()
    elif scheme.lower() == "basic" and request.raw_path.startswith("/_wiremend/"):
        # The inspector's login. A browser repeats it unasked, so it must not open the engine's paths.
        try:
            yield base64.b64decode(value).decode().partition(":")[2]
        except ValueError:
            return
    for name in KEY_HEADERS:
        yield request.headers.get(name, "")


def _digest(key: str) -> bytes:
    """Digests are all as long, so comparing them reveals nothing about a key's length."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()
