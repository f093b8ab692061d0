"""The headers that cross the proxy. A key goes only to the engine that it was given for."""

from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy

from proxy.gateway.routing import Target
from proxy.gateway.upstream.connection import Headers

CREDENTIALS = ("authorization", "x-api-key")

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
_NOT_FOR_ENGINE = frozenset(
    name.encode() for name in (*_HOP_BY_HOP, "host", "expect", "content-length", "accept-encoding")
)
_NOR_CREDENTIALS = _NOT_FOR_ENGINE | {name.encode() for name in CREDENTIALS}
_ABOUT_THE_BODY = frozenset((b"content-encoding", b"content-md5", b"content-digest", b"digest", b"idempotency-key"))
_NOT_FOR_CLIENT = frozenset(
    name.encode() for name in (*_HOP_BY_HOP, "content-length", "content-encoding", "etag", "content-md5")
)


def end_to_end(headers: CIMultiDictProxy[str], *dropped: str) -> CIMultiDict[str]:
    kept = headers.copy()
    for name in (*_HOP_BY_HOP, *dropped, *_listed(",".join(headers.getall("Connection", ())))):
        kept.popall(name, None)
    return kept


def for_engine(request: web.BaseRequest, target: Target, *dropped: str, passes_key: bool) -> CIMultiDict[str]:
    """`passes_key` tells whether the client's key may be meant for this engine."""
    headers = end_to_end(
        request.headers, "Host", "Expect", *dropped, *(() if passes_key and not target.key else CREDENTIALS)
    )
    if target.key:
        headers["Authorization"] = f"Bearer {target.key}"
    return headers


def generation_lines(
    request: web.BaseRequest, target: Target, *, passes_key: bool, is_as_sent: bool, is_translated: bool
) -> bytes:
    """The same as `for_engine`, as the bytes of a generation request's head."""
    headers, own = request.headers, b"Accept-Encoding: identity\r\n"
    dropped = _NOT_FOR_ENGINE if passes_key and not target.key else _NOR_CREDENTIALS
    if target.key:
        own += b"Authorization: Bearer %b\r\n" % target.key.encode()
    elif is_translated and passes_key and "Authorization" not in headers and (key := headers.get("x-api-key")):
        own += b"Authorization: Bearer %b\r\n" % key.encode(errors="surrogateescape")  # as chat endpoints want it
    if not is_as_sent:
        dropped |= _ABOUT_THE_BODY
    if (connection := headers.get("Connection")) and connection != "keep-alive":
        dropped |= {name.encode(errors="replace") for name in _listed(connection)}
    if headers.get("Content-Type", _CURLS_DEFAULT) == _CURLS_DEFAULT and "Origin" not in headers:
        # As the gate found it to be, since FastAPI engines go by the label.
        dropped, own = dropped | {b"content-type"}, own + b"Content-Type: application/json\r\n"
    return (
        b"".join([b"%b: %b\r\n" % header for header in request.raw_headers if header[0].lower() not in dropped]) + own
    )


def for_client(headers: Headers, base: str) -> CIMultiDict[str]:
    """Return those of a generation response that still hold for the mended one."""
    kept, listed = CIMultiDict[str](), ""
    for name, value in headers:
        if (lowered := name.lower()) not in _NOT_FOR_CLIENT:
            kept.add(name.decode("latin-1"), value.decode(errors="replace"))
        elif lowered == b"connection" and value != b"keep-alive":
            listed = value.decode("latin-1")
    for own in _listed(listed) if listed else ():
        kept.popall(own, None)
    if "Location" in kept:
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


def _listed(connection: str) -> list[str]:
    return [name.strip().lower() for name in connection.split(",")]
