"""Who may come in: the Host check against DNS rebinding, and client keys."""

import base64
import hashlib
import hmac
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from aiohttp import web

from proxy.config.settings import Settings, is_loopback, split_address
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

    def check_key(self, request: web.BaseRequest) -> None:
        if self._digests and not is_preflight(request):
            offered = [_digest(key) for key in _offered_keys(request)]
            if not sum(hmac.compare_digest(one, other) for one in offered for other in self._digests):
                raise client_failure("invalid_api_key", "Send a valid API key, as a Bearer token or in x-api-key.", 401)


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
    yield request.headers.get("x-api-key", "")


def _digest(key: str) -> bytes:
    """Digests are all as long, so comparing them reveals nothing about a key's length."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()
