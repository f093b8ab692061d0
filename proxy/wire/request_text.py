"""The request gate: a body is UTF-8, is JSON, and holds no half of a character."""

import codecs
import json
import re
from typing import Any

from proxy.wire import codec
from proxy.wire.failure import Failure, client_failure
from proxy.wire.utf8 import SURROGATE, replace_surrogates

MAX_DEPTH = 900  # promised; the parsers give up a little beyond it
MAX_VALUES = 2_000_000  # parsing blocks every other stream, and its time goes by values, not bytes

_STRETCH = 1 << 16
_ESCAPES = re.compile(
    rb"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})"
)
_STRING_OR_CONSTANT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(NaN|-?Infinity)')


def drop_bom(body: bytes) -> bytes:
    return body.removeprefix(codecs.BOM_UTF8)


def parse_request(body: bytes) -> Any:
    """Return the body's value, or raise a Failure that names the cause and the place."""
    if len(body) > 2 * MAX_VALUES and _too_many_values(body):
        message = f"The request body holds more than {MAX_VALUES} JSON values."
        raise client_failure("request_too_large", message, 413)
    try:
        return codec.loads(body)
    except ValueError:
        pass  # the slower parse names the cause, and takes a number beyond the range of a float
    value = _parse_slowly(_decode(body))
    if failure := _lone_surrogate(value):
        raise failure
    return value


def replace_invalid_text(body: bytes) -> bytes:
    """Put U+FFFD for bad bytes and lone surrogates, and leave every other byte as it is."""
    body = body.decode(errors="replace").encode()
    return _ESCAPES.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], body)


def _too_many_values(body: bytes) -> bool:
    if _count_marks(body) <= MAX_VALUES:
        return False
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    return unescaped.count(b'"') > 4 * MAX_VALUES or _count_marks(b"".join(unescaped.split(b'"')[::2])) > MAX_VALUES


def _count_marks(text: bytes) -> int:
    """Count what a value follows. Most of a large body is usually base64, and finding none is far quicker."""
    return sum(
        text.count(mark, first, at + _STRETCH)
        for at in range(0, len(text), _STRETCH)
        for mark in b",[{"
        if (first := text.find(mark, at, at + _STRETCH)) >= 0
    )


def _decode(body: bytes) -> str:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\x00" in body[:2]:
        raise client_failure("invalid_utf8", "The request body is UTF-16 or UTF-32. Send it as UTF-8.")
    try:
        return body.decode()
    except UnicodeDecodeError as error:
        where = f"byte 0x{body[error.start]:02X} at byte offset {error.start}"
        raise client_failure(
            "invalid_utf8", f"The request body is not valid UTF-8: {where} ({error.reason})."
        ) from None


def _parse_slowly(text: str) -> Any:
    try:
        return codec.loads_text(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        at = error.pos
    except ValueError as error:
        constant = next((found for found in _STRING_OR_CONSTANT.finditer(text) if found[1]), None)
        if constant is None or "is not a JSON value" not in str(error):
            message = f"The request body is JSON past a limit ({error}); nesting may go {MAX_DEPTH} levels deep."
            raise client_failure("invalid_json", message) from None
        cause = str(error)
        at = constant.start()
    offset = len(text[:at].encode())
    raise client_failure("invalid_json", f"The request body is not valid JSON: {cause} at byte offset {offset}.")


def _lone_surrogate(value: Any) -> Failure | None:
    # A trail is (parent's trail, key): paths are spelt out only for the string that is at fault.
    pending: list[tuple[Any, Any]] = [(value, None)]
    while pending:
        item, trail = pending.pop()
        if isinstance(item, dict):
            for key in reversed(item):
                pending += [(item[key], (trail, key)), (key, (trail, key))]
        elif isinstance(item, list):
            nested = [(child, (trail, i)) for i, child in enumerate(item) if isinstance(child, str | list | dict)]
            pending += reversed(nested)
        elif isinstance(item, str) and not item.isascii() and (half := SURROGATE.search(item)):
            place = _spell(trail)
            message = (
                f"The request holds a lone surrogate (\\u{ord(half[0]):04x}) in {place}, at character {half.start()}. "
                "The text was probably cut in the middle of an emoji."
            )
            return client_failure("lone_surrogate", message, place=place)
    return None


def _spell(trail: Any) -> str:
    steps = []
    while trail:
        trail, key = trail
        steps.append(f"[{key}]" if isinstance(key, int) else f".{replace_surrogates(key[:64])}")
    return "".join(reversed(steps)).removeprefix(".") or "the body"
