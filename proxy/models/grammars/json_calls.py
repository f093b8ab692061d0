"""Grammars 1 and 2: arguments in JSON, with the name inside an envelope or before them."""

import re

from proxy.models.grammars.attempt import NAME, Attempt, ParsedCall, decode_twice_encoded
from proxy.models.grammars.cursor import Cursor, Mismatch, Reading
from proxy.wire import codec

_SCALAR = re.compile(r"[\w.+\-]*")
_COUNTED_NAME = re.compile(r"[\w.\-/:]*")
_BOOKKEEPING_KEYS = ("id", "type", "tool_call_id", "index")


def read_envelope(attempt: Attempt) -> Reading[ParsedCall]:
    """`{"name": "f", "arguments": {...}}`, in any order of keys."""
    cursor, row = attempt.cursor, attempt.format
    arguments = call_id = None
    yield from cursor.expect("{")
    while True:
        key = yield from _string(cursor)
        holds_arguments = key in row.argument_keys or not row.name_keys
        # Any other key may be an argument that strayed from its object; running the call without it would be a guess.
        if not (holds_arguments or key in row.name_keys or key in _BOOKKEEPING_KEYS):
            raise Mismatch
        yield from cursor.expect(":")
        if not row.name_keys:
            attempt.named(key)
        if holds_arguments:
            if arguments is not None:
                raise Mismatch
            attempt.committed = True
            arguments = yield from _value(cursor)
        elif key in row.name_keys:
            if attempt.name:
                raise Mismatch
            attempt.named((yield from _string(cursor)).strip())
        else:
            value = yield from _value(cursor)
            if key == "id" and value.startswith('"'):
                call_id = codec.loads_text(value)
        is_whole = attempt.name and arguments and not row.bracketed
        if is_whole and (yield from cursor.peek_any(row.closer, (yield from cursor.gap()))):
            break  # only the envelope's own brace is missing
        if (yield from cursor.expect(",", "}")) == "}":
            break
    if arguments is None and attempt.bare:
        raise Mismatch
    if arguments in (None, "null", '""'):
        arguments = "{}"
    assert arguments
    return attempt.call(decode_twice_encoded(arguments) or "" if arguments[0] == '"' else arguments, call_id)


def read_named(attempt: Attempt) -> Reading[ParsedCall]:
    """`f SEPARATOR {...}`."""
    cursor, row, call_id = attempt.cursor, attempt.format, None
    if row.ids == "name_and_count":
        call_id = yield from attempt.read_name(_COUNTED_NAME)
        attempt.named(re.sub(r":\d+\Z", "", call_id))
    else:
        attempt.named((yield from attempt.read_name()))
    if row.id_marker and (yield from cursor.accept(row.id_marker)):
        call_id = yield from cursor.word(NAME)
    if (yield from cursor.expect(*row.call.name_end, "{")) == "{":
        cursor.at -= 1
    return attempt.call((yield from read_arguments(attempt)), call_id)


def read_arguments(attempt: Attempt) -> Reading[str]:
    yield from attempt.cursor.expect("{")
    attempt.cursor.at -= 1
    attempt.committed = True
    return (yield from attempt.cursor.json_value())


def _string(cursor: Cursor) -> Reading[str]:
    yield from cursor.expect('"')
    cursor.at -= 1
    text: str = codec.loads_text((yield from cursor.json_value()))
    return text


def _value(cursor: Cursor) -> Reading[str]:
    yield from cursor.skip_space()
    if (yield from cursor.peek()) in ("{", "[", '"'):
        return (yield from cursor.json_value())
    return (yield from cursor.word(_SCALAR))
