"""What surrounds calls in every format: the section's tags, brackets and separators."""

import contextlib
import re
from collections.abc import Callable, Iterable

from proxy.models.grammars.cursor import Cursor, Cut, Mismatch, Reading
from proxy.models.grammars.json_calls import read_arguments, read_envelope, read_named
from proxy.models.grammars.literal_calls import read_gemma, read_python
from proxy.models.grammars.parse import Markup, Parse, ParsedCall, Tools
from proxy.models.grammars.tagged import read_tagged
from proxy.models.schema import Format, Tag

_CLOSING_TAG = re.compile(r"(?:<(?:/[\w:]*)?)?")
_SUFFIX = re.compile(r"[\w.\-/]*")
_MOST_STRAY_TAGS = 8


def _read_message_body(parse: Parse) -> Reading[ParsedCall]:
    return parse.call((yield from read_arguments(parse)))


_GRAMMARS: dict[str, Callable[[Parse], Reading[ParsedCall]]] = {
    "json": read_envelope,
    "named": read_named,
    "tagged": read_tagged,
    "python": read_python,
    "gemma": read_gemma,
    "messages": _read_message_body,
}


def suffix_stem(opener: str) -> str:
    return opener.removesuffix(">") + ":"


def read_section(parse: Parse, deliver: Callable[[Markup], None]) -> Reading[None]:
    """Deliver each call as its arguments close. After a Mismatch or Cut, the rest is still untaken in the cursor."""
    cursor = parse.cursor
    if parse.format.suffixed and (yield from cursor.accept(*map(suffix_stem, parse.format.opener))):
        parse.format = _with_suffix(parse.format, (yield from cursor.word(_SUFFIX)))
        yield from cursor.expect(">")
    elif parse.format.grammar != "messages" and (opener := (yield from cursor.accept(*parse.format.opener))):
        yield from cursor.accept(opener)
    else:
        yield from cursor.accept(*parse.format.openers_without_bracket())
    row = parse.format
    # Models that should write a list of JSON calls write one call, and the other way round.
    bracketed = bool((yield from cursor.accept("["))) if row.grammar == "json" and not row.call.open else row.bracketed
    if bracketed and row.grammar != "json":
        yield from cursor.expect("[")
    while True:
        if row.call.open and row.grammar != "gemma":
            yield from cursor.expect(row.call.open)
            yield from cursor.accept(row.call.open)
        call = yield from _GRAMMARS[row.grammar](parse)
        deliver(Markup(cursor.take(), call.name, call))
        parse.name = None
        parse.committed = False
        if row.grammar == "messages":
            return
        follows = yield from _after_call(parse, bracketed=bracketed)
        if closers := cursor.take():
            deliver(Markup(closers, call.name))
        if not follows:
            return


def parse_call_in_name(name: str, rows: Iterable[Format], tools: Tools) -> ParsedCall | None:
    """Read a whole tagged call that an engine's parser took for a name, having missed one of its tags."""
    for row in rows:
        if row.grammar == "tagged" and row.parameter.name_end[0] in name and row.parameter.close[0] in name:
            cursor = Cursor()
            after_name = "" if not row.call.name_end or row.call.name_end[0] in name else row.call.name_end[0]
            own, rest = name.split("<", 1)
            cursor.feed(f"{own}{after_name}<{rest}{row.call.close[0]}")
            cursor.closed = True
            with contextlib.suppress(Mismatch, Cut):
                try:
                    next(read_tagged(Parse(cursor, row, tools)))
                except StopIteration as done:
                    return done.value if done.value.name in tools else None
    return None


def _after_call(parse: Parse, *, bracketed: bool) -> Reading[bool]:
    """Read closers and separators, and tell whether the section holds another call."""
    cursor = parse.cursor
    row = parse.format
    while (yield from cursor.accept(*row.call.close)):
        pass
    if bracketed:
        comma = yield from cursor.accept(",")
        if not (yield from cursor.accept("]")):
            if not comma and parse.bare:
                raise Cut if cursor.exhausted else Mismatch
            if comma:
                return True
    elif row.call.open and row.opener:
        if (yield from cursor.peek_any((row.call.open,), (yield from cursor.gap()))):
            return True
    elif row.separator is not None:
        if row.separator:
            yield from cursor.accept(row.separator)
        ahead = yield from cursor.peek(1, (yield from cursor.gap()))
        begins_call = ahead == "{" if row.grammar == "json" else ahead.isidentifier()
        if begins_call:
            return True
    yield from _closer(parse)
    return False


def _closer(parse: Parse) -> Reading[None]:
    """Read the section's closer, with any stray closing tags or braces that stand before it."""
    cursor = parse.cursor
    closers = parse.format.closer
    most_tags = _MOST_STRAY_TAGS if closers else 0
    offset = 0
    for _ in range(most_tags):
        offset = yield from cursor.gap(offset)
        if closer := (yield from cursor.peek_any(closers, offset)):
            cursor.at += offset + len(closer)
            while (yield from cursor.accept(*closers)):
                pass
            return
        if (yield from cursor.peek(1, offset)) == "}":
            offset += 1
            continue
        stray = yield from cursor.peek_run(_CLOSING_TAG, offset)
        if len(stray) < len("</a") or (yield from cursor.peek(1, offset + len(stray))) != ">":
            return
        offset += len(stray) + 1


def _with_suffix(row: Format, suffix: str) -> Format:
    def one(tag: str) -> str:
        return tag.replace(">", f":{suffix}>")

    def each(tags: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(one, tags))

    def within(tag: Tag) -> Tag:
        changes = {
            "open": one(tag.open),
            "value": one(tag.value),
            "name_end": each(tag.name_end),
            "close": each(tag.close),
        }
        return tag.model_copy(update=changes)

    return row.model_copy(
        update={"closer": each(row.closer), "call": within(row.call), "parameter": within(row.parameter)}
    )
