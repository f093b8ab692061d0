"""The headers that cross the proxy. A key goes only to the engine that it was given for."""

from aiohttp import web
from multidict import CIMultiDict, MultiMapping

from proxy.gateway.routing import Target
from proxy.protocols.gemini import urls as gemini_urls

KEY_HEADERS = ("x-api-key", gemini_urls.KEY_HEADER)
CREDENTIALS = ("authorization", *KEY_HEADERS)

_HOP_BY_HOP = (
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
)
_CURLS_DEFAULT = "application/x-www-form-urlencoded"
_ABOUT_THE_BODY = ("content-encoding", "content-md5", "content-digest", "digest", "idempotency-key")


def end_to_end(headers: MultiMapping[str], *dropped: str) -> CIMultiDict[str]:
    kept = CIMultiDict(headers)
    for listed in kept.getall("Connection", ()):
        dropped += tuple(map(str.strip, listed.split(",")))
    for name in filter(kept.__contains__, _HOP_BY_HOP + dropped):
        del kept[name]
    return kept


def for_engine(request: web.BaseRequest, target: Target, *dropped: str, passes_key: bool) -> CIMultiDict[str]:
    """`passes_key` tells whether the client's key may be meant for this engine."""
    headers = end_to_end(
        request.headers, "Host", "Expect", *dropped, *(() if passes_key and not target.key else CREDENTIALS)
    )
    if target.key:
        headers["Authorization"] = f"Bearer {target.key}"
    return headers


def for_generation(
    request: web.BaseRequest, target: Target, *, passes_key: bool, is_as_sent: bool, is_translated: bool
) -> CIMultiDict[str]:
    headers = for_engine(request, target, *(() if is_as_sent else _ABOUT_THE_BODY), passes_key=passes_key)
    headers["Accept-Encoding"] = "identity"
    if is_translated:
        add_bearer(headers)
    if headers.get("Content-Type", _CURLS_DEFAULT) == _CURLS_DEFAULT and "Origin" not in headers:
        headers["Content-Type"] = "application/json"  # as the gate found it to be; FastAPI engines go by the label
    return headers


def key_of(request: web.BaseRequest) -> str:
    """Return the client's key, in whichever form it came, or nothing."""
    headers = request.headers
    scheme, _, token = headers.get("Authorization", "").partition(" ")
    bearer = token.strip() if scheme.lower() == "bearer" else headers.get("Authorization", "")
    return bearer or headers.get("x-api-key") or headers.get(gemini_urls.KEY_HEADER, "")


def add_bearer(headers: CIMultiDict[str]) -> None:
    """Give the key of a Messages or Gemini client also in the form that the engine's other endpoints want."""
    if key := headers.popone(gemini_urls.KEY_HEADER, None) or headers.get("x-api-key"):
        headers.setdefault("Authorization", f"Bearer {key}")


def for_client(headers: MultiMapping[str], base: str) -> CIMultiDict[str]:
    """Return those of a generation response that still hold for the mended one."""
    kept = end_to_end(headers, "content-length", "content-encoding", "etag", "content-md5")
    hide_address(kept, base)
    return kept


def hide_address(headers: CIMultiDict[str], base: str) -> None:
    """Make a redirect to the engine itself lead through us."""
    if location := headers.get("Location"):
        origin = "/".join(base.split("/")[:3])
        for prefix in (base, origin, base.removeprefix(origin)):
            if prefix and location.startswith(f"{prefix}/"):
                headers["Location"] = "/" + location.removeprefix(prefix).lstrip("/\\")
                return
