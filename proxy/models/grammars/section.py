"""What surrounds calls in every format: the section's tags, brackets and separators."""

import re
from collections.abc import Callable

from proxy.models.grammars.attempt import NAME, Attempt, Markup, ParsedCall
from proxy.models.grammars.cursor import Cut, Mismatch, Reading
from proxy.models.grammars.json_calls import read_arguments, read_envelope, read_named
from proxy.models.grammars.literal_calls import read_gemma, read_python
from proxy.models.grammars.tagged import read_tagged
from proxy.models.schema import Format, Tag

Deliver = Callable[[Markup | str], None]

_CLOSING_TAG = re.compile(r"(?:<(?:/[\w:]*)?)?")
_MOST_STRAY_TAGS = 8


def _read_message_body(attempt: Attempt) -> Reading[ParsedCall]:
    return attempt.call((yield from read_arguments(attempt)))


_GRAMMARS: dict[str, Callable[[Attempt], Reading[ParsedCall]]] = {
    "json": read_envelope,
    "named": read_named,
    "tagged": read_tagged,
    "python": read_python,
    "gemma": read_gemma,
    "messages": _read_message_body,
}


def suffix_stem(opener: str) -> str:
    return opener.removesuffix(">") + ":"


def read_section(attempt: Attempt, deliver: Deliver) -> Reading[None]:
    """Deliver each call as its arguments close, and as plain text if its tool was not offered.

    After a Mismatch or Cut, what was not delivered is still untaken in the cursor.
    """
    cursor = attempt.cursor
    if attempt.format.suffixed and (yield from cursor.accept(*map(suffix_stem, attempt.format.opener))):
        attempt.format = _with_suffix(attempt.format, (yield from cursor.word(NAME)))
        yield from cursor.expect(">")
    elif attempt.format.grammar != "messages":
        yield from cursor.accept(*attempt.format.opener)
    row = attempt.format
    if row.bracketed:
        yield from cursor.expect("[")
    while True:
        if row.call.open:
            yield from cursor.expect(row.call.open)
        call = yield from _GRAMMARS[row.grammar](attempt)
        offered = call.name in attempt.tools
        deliver(Markup(cursor.take(), call) if offered else cursor.take())
        attempt.name, attempt.committed = None, False
        if row.grammar == "messages":
            return
        follows = yield from _after_call(attempt)
        if closers := cursor.take():
            deliver(Markup(closers) if offered else closers)
        if not follows:
            return


def _after_call(attempt: Attempt) -> Reading[bool]:
    """Read closers and separators, and tell whether the section holds another call."""
    cursor, row = attempt.cursor, attempt.format
    while (yield from cursor.accept(*row.call.close)):
        pass
    if row.bracketed:
        comma = yield from cursor.accept(",")
        if not (yield from cursor.accept("]")):
            if not comma and attempt.bare:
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
        if ahead == "{" if row.grammar == "json" else ahead.isidentifier():
            return True
    yield from _closer(attempt)
    return False


def _closer(attempt: Attempt) -> Reading[None]:
    """Read the section's closer, with any stray closing tags or braces that stand before it."""
    cursor, closers, offset = attempt.cursor, attempt.format.closer, 0
    for _ in range(_MOST_STRAY_TAGS if closers else 0):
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
