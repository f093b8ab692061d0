"""Grammars 4 and 5: `f(x=1)` as in Python, and Gemma's `f{x:1}`."""

from proxy.models.grammars.cursor import Reading
from proxy.models.grammars.literals import KEY, Syntax, next_item, read_key, read_literal
from proxy.models.grammars.parse import Parse, ParsedCall, json_object
from proxy.models.grammars.value_types import Shape, typed
from proxy.wire import codec


def read_python(parse: Parse) -> Reading[ParsedCall]:
    cursor = parse.cursor
    parse.named((yield from parse.read_name()))
    yield from cursor.expect("(")
    parse.committed = True
    members: list[tuple[str, str]] = []
    while (yield from next_item(cursor, ")", first=not members)):
        key = yield from cursor.word(KEY)
        yield from cursor.expect("=")
        members.append((key, (yield from read_literal(cursor))))
    return parse.call(json_object(members))


def read_gemma(parse: Parse) -> Reading[ParsedCall]:
    cursor = parse.cursor
    quote = parse.format.quote
    if opener := parse.format.call.open:
        yield from cursor.expect(opener, opener[-1])  # models leave out the word before the colon
    shape = Shape(parse.named((yield from parse.read_name())))
    closer = "}" if (yield from cursor.expect("{", "(")) == "{" else ")"
    parse.committed = True
    members: list[tuple[str, str]] = []
    while (yield from next_item(cursor, closer, first=not members)):
        key = yield from read_key(cursor, quote)
        yield from cursor.expect(":", "=")
        members.append((key, _fit((yield from read_literal(cursor, Syntax(quote))), shape.member(key))))
    return parse.call(json_object(members))


def _fit(value: str, shape: Shape) -> str:
    """Gemma quotes numbers and leaves strings bare often enough that the schema has the last word."""
    types = shape.types()
    if value.startswith('"'):
        return value if "string" in types else typed(codec.loads_text(value), shape)
    is_scalar = value[0] not in "[{" and value != "null"
    return codec.dumps_text(value) if is_scalar and types == {"string"} else value
