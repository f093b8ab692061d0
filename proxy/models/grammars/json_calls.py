"""Grammars 1 and 2: arguments in JSON, with the name inside an envelope or before them."""

import contextlib
import re

from proxy.models.grammars.cursor import Cursor, Mismatch, Reading
from proxy.models.grammars.literals import SLOPPY_JSON, read_literal
from proxy.models.grammars.parse import NAME, Parse, ParsedCall, decode_twice_encoded
from proxy.wire import codec

_BOOKKEEPING_KEYS = ("id", "type", "tool_call_id", "index")
_NAME_AS_KEY = "function="  # as the XML format has it


def read_envelope(parse: Parse) -> Reading[ParsedCall]:
    """`{"name": "f", "arguments": {...}}`, in any order of keys."""
    cursor = parse.cursor
    row = parse.format
    arguments = call_id = None
    yield from cursor.expect("{")
    is_doubled = not parse.bare and (yield from cursor.accept("{"))
    while True:
        key = yield from _string(cursor)
        holds_arguments = key in row.argument_keys or not row.name_keys
        if key.startswith(_NAME_AS_KEY) and not parse.name:
            parse.named(key.removeprefix(_NAME_AS_KEY))
        # Any other key may be an argument that strayed from its object; running the call without it would be a guess.
        elif not (holds_arguments or key in row.name_keys or key in _BOOKKEEPING_KEYS):
            raise Mismatch
        elif holds_arguments:
            yield from cursor.expect(":")
            if arguments is not None:
                raise Mismatch
            if not row.name_keys:
                parse.named(key)
            parse.committed = True
            arguments = yield from _value(cursor)
        else:
            yield from cursor.expect(":")
            value = codec.loads_text((yield from _value(cursor)))
            if key in row.name_keys and (parse.name or not isinstance(value, str)):
                raise Mismatch
            if key in row.name_keys:
                parse.named(value.strip())
            if key == "id" and isinstance(value, str):
                call_id = value
        is_whole = parse.name and arguments and not row.bracketed
        if is_whole and (yield from cursor.peek_any(row.closer, (yield from cursor.gap()))):
            break  # only the envelope's own brace is missing
        if (yield from cursor.expect(",", "}")) == "}" or (yield from cursor.accept("}")):
            break
    if is_doubled:
        yield from cursor.accept("}")
    if arguments is None and parse.bare:
        raise Mismatch
    if arguments in (None, "null", '""'):
        arguments = "{}"
    assert arguments
    return parse.call(decode_twice_encoded(arguments) or "" if arguments[0] == '"' else arguments, call_id)


def read_named(parse: Parse) -> Reading[ParsedCall]:
    """`f SEPARATOR {...}`."""
    cursor = parse.cursor
    row = parse.format
    name = yield from parse.read_name()
    call_id = name if row.ids == "name_and_count" else None
    parse.named(re.sub(r":\d+\Z", "", name) if call_id else name)
    if row.id_marker and (yield from cursor.accept(row.id_marker)):
        call_id = yield from cursor.word(NAME)
    if (yield from cursor.expect(*row.call.name_end, "{")) == "{":
        cursor.at -= 1
    return parse.call((yield from read_arguments(parse)), call_id)


def read_arguments(parse: Parse) -> Reading[str]:
    yield from parse.cursor.expect("{")
    parse.cursor.at -= 1
    parse.committed = True
    return (yield from _value(parse.cursor))


def _string(cursor: Cursor) -> Reading[str]:
    yield from cursor.expect('"', "'")
    cursor.at -= 1
    text: str = codec.loads_text((yield from read_literal(cursor, SLOPPY_JSON)))
    return text


def _value(cursor: Cursor) -> Reading[str]:
    """Strict JSON comes first, and is never read in another way."""
    yield from cursor.skip_space()
    if (yield from cursor.peek()) in ("{", "["):
        start = cursor.read_length
        with contextlib.suppress(Mismatch):
            value = yield from cursor.json_value()
            if codec.is_json(value):
                return value
        cursor.step_back(cursor.read_length - start)
    return (yield from read_literal(cursor, SLOPPY_JSON))
