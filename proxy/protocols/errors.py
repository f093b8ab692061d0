"""Errors: how engines spell them, and how each API's clients need them."""

from typing import Any

from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object, as_text
from proxy.wire.failure import Failure

_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = _OPENAI_TYPES | {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}
_GOOGLE_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def is_error(value: JsonObject, event_name: str | None) -> bool:
    return bool(value.get("error")) or "error" in (event_name, value.get("type"), value.get("object"))


def read_error(value: Any, status: int = 502) -> Failure:
    outer = as_object(value)
    inner = as_object(outer.get("error")) or outer
    words = outer.get("error") if isinstance(outer.get("error"), str) else inner.get("message") or inner.get("detail")
    message = as_text(words) or as_text(value) or codec.dumps_text(value)
    code = as_text(inner.get("code")) or as_text(inner.get("type"))
    own_status = as_int(inner.get("code")) or 0
    if status == 502 and 400 <= own_status < 600:
        status = own_status
    failure = Failure(status, code if code not in ("", "error") else "engine_error", message, culprit="engine")
    failure.quotes_engine = True
    return failure


def openai_error(failure: Failure) -> JsonObject:
    kind = _OPENAI_TYPES.get(failure.status, "invalid_request_error" if failure.status < 500 else "server_error")
    return {"error": {"message": failure.message, "type": kind, "param": failure.place, "code": failure.code}}


def anthropic_error(failure: Failure) -> JsonObject:
    kind = _ANTHROPIC_TYPES.get(failure.status, "invalid_request_error" if failure.status < 500 else "api_error")
    return {"type": "error", "error": {"type": kind, "message": failure.message}}


def ollama_error(failure: Failure) -> JsonObject:
    return {"error": failure.message}


def google_error(failure: Failure) -> JsonObject:
    status = _GOOGLE_STATUSES.get(failure.status, "INVALID_ARGUMENT" if failure.status < 500 else "INTERNAL")
    return {"error": {"code": failure.status, "message": failure.message, "status": status}}


def is_google_error(value: Any) -> bool:
    return is_openai_error(value) and "status" in value["error"]


def is_openai_error(value: Any) -> bool:
    return bool(as_text(as_object(as_object(value).get("error")).get("message")))


def is_anthropic_error(value: Any) -> bool:
    return is_openai_error(value) and value.get("type") == "error"


def is_ollama_error(value: Any) -> bool:
    return bool(as_text(as_object(value).get("error")))
