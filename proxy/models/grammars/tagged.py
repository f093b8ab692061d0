"""Grammar 3: tagged keys with raw values, in which nothing is escaped."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from proxy.models.grammars.attempt import MAX_NESTING, Attempt, ParsedCall, json_object
from proxy.models.grammars.cursor import LOOKAHEAD, Cursor, Mismatch, Reading
from proxy.models.grammars.json_calls import read_arguments
from proxy.models.grammars.value_types import Shape, json_or_text, typed
from proxy.models.schema import Format, Tag
from proxy.wire import codec

_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
_CDATA_OPEN, _CDATA_CLOSE = "<![CDATA[", "]]>"
_WRAPPER_KEYS = ("arguments", "input")


class _Parameter(NamedTuple):
    key: str
    text: str
    attributes: dict[str, str]


def read_tagged(attempt: Attempt) -> Reading[ParsedCall]:
    cursor, row = attempt.cursor, attempt.format
    name = (yield from _head(cursor, row.call))[0] if row.call.name_end else (yield from attempt.read_name())
    shape = Shape(attempt.named(name))
    if row.call.value:
        yield from cursor.accept(row.call.value)
    if (yield from cursor.peek(1, (yield from cursor.gap()))) == "{":
        return attempt.call((yield from read_arguments(attempt)))
    parameters: list[_Parameter] = []
    members: list[tuple[str, str]] = []
    while (yield from cursor.expect(*row.call.close, row.parameter.open)) == row.parameter.open:
        attempt.committed = True
        key, attributes = yield from _head(cursor, row.parameter)
        if row.nested:
            members.append((key, (yield from _element(cursor, row.parameter, key, shape.member(key), 0))))
            continue
        if row.parameter.value:
            yield from cursor.expect(row.parameter.value)
        parameters.append(_Parameter(key, (yield from _raw_value(cursor, row)), attributes))
    members += [(found.key, _json_of(found, row, shape)) for found in _with_unclosed(parameters, row, shape)]
    return attempt.call(_unwrapped(members, row, shape) or json_object(members))


def _head(cursor: Cursor, tag: Tag) -> Reading[tuple[str, dict[str, str]]]:
    """Read the rest of an opening tag. Return the name that it gives, and its attributes."""
    pattern = re.compile("|".join([*map(re.escape, tag.name_end), "(\n|<)"]))
    while True:
        end = pattern.search(cursor.text, cursor.at, cursor.at + LOOKAHEAD)
        if end and not end[1]:
            break
        if end and not (yield from cursor.peek_any(tag.name_end, end.start() - cursor.at)):
            ahead = cursor.text[end.start() :][:LOOKAHEAD] if cursor.closed else "\n"
            if any(name_end.startswith(ahead) for name_end in tag.name_end):
                yield from cursor.more()
            raise Mismatch
        if not end:
            if len(cursor.text) - cursor.at >= LOOKAHEAD:
                raise Mismatch
            yield from cursor.more()
    head = cursor.text[cursor.at : end.start()]
    cursor.at = end.end()
    attributes = {
        found[1]: (found[2] or found[3] or found[4] or "").replace("&quot;", '"').replace("&amp;", "&")
        for found in _ATTRIBUTE.finditer(head)
    }
    name = attributes.get(tag.attribute, "") if tag.attribute else head.strip().strip("\"'")
    if not name:
        raise Mismatch
    return name, attributes


def _raw_value(cursor: Cursor, row: Format) -> Reading[str]:
    """A closer ends the value only if the next parameter or the end of the call follows it."""
    parts: list[str] = []
    if row.cdata and (yield from cursor.peek_any((_CDATA_OPEN,), (yield from cursor.gap()))):
        parts += yield from cursor.until((_CDATA_CLOSE,))
    while True:
        text, closer = yield from cursor.until(row.parameter.close)
        parts.append(text)
        if (yield from cursor.peek_any((row.parameter.open, *row.call.close), (yield from cursor.gap()))):
            return "".join(parts)
        parts.append(closer)


def _with_unclosed(parameters: list[_Parameter], row: Format, shape: Shape) -> Iterator[_Parameter]:
    """Split off parameters that were swallowed because the one before them was never closed."""
    tag, given = row.parameter, {parameter.key for parameter in parameters}
    for parameter in parameters:
        if tag.open not in parameter.text or any(closer in parameter.text for closer in tag.close):
            yield parameter
            continue
        if row.call.open in parameter.text and any(closer in parameter.text for closer in row.call.close):
            raise Mismatch  # it ran on into the next call
        key, start = parameter.key, 0
        opening = re.compile(rf"(?<=\n){re.escape(tag.open)}([\w.\-]+){re.escape(tag.name_end[0])}")
        for found in opening.finditer(parameter.text):
            if found[1] not in given and found[1] in shape.keys():  # noqa: SIM118 (a Shape is no dict)
                given.add(found[1])
                yield _Parameter(key, parameter.text[start : found.start()], parameter.attributes)
                key, start = found[1], found.end()
        yield _Parameter(key, parameter.text[start:], parameter.attributes)


def _json_of(parameter: _Parameter, row: Format, shape: Shape) -> str:
    text = parameter.text.removeprefix(row.trim).removesuffix(row.trim)
    if row.cdata and (wrapped := text.strip()).startswith(_CDATA_OPEN) and wrapped.endswith(_CDATA_CLOSE):
        text = wrapped[len(_CDATA_OPEN) : -len(_CDATA_CLOSE)]
    member = shape.member(parameter.key)
    if row.text_flag is None or (row.text_flag[0] not in parameter.attributes and member.types()):
        return typed(text, member)
    attribute, marks_text = row.text_flag
    return codec.dumps_text(text) if parameter.attributes.get(attribute) == marks_text else json_or_text(text)


def _unwrapped(members: list[tuple[str, str]], row: Format, shape: Shape) -> str | None:
    """Some models put all arguments into one parameter that the tool does not have."""
    if not row.text_flag or len(members) != 1:
        return None
    (key, value), known = members[0], shape.keys()
    if key not in _WRAPPER_KEYS or key in known:
        return None
    text: str = codec.loads_text(value) if value.startswith('"') else value
    inner = codec.object_in(text)
    return text if inner and inner.keys() <= known else None


def _element(cursor: Cursor, tag: Tag, key: str, shape: Shape, depth: int) -> Reading[str]:
    """Read the body of a nested parameter: child elements, or text."""
    if depth > MAX_NESTING:
        raise Mismatch
    closers = [closer.replace("{name}", key) for closer in tag.close]
    if (yield from cursor.peek_any((*closers, tag.open), (yield from cursor.gap()))) != tag.open:
        text, _ = yield from cursor.until(closers)
        types = shape.types()
        if not text.strip() and "string" not in types and types & {"array", "object"}:
            return "[]" if "array" in types else "{}"
        return typed(text, shape)
    children: list[tuple[str, str]] = []
    is_array = False
    while (yield from cursor.expect(*closers, tag.open)) == tag.open:
        child, _ = yield from _head(cursor, tag)
        if not children:
            is_array = child == "item" and ("array" in shape.types() or "object" not in shape.types())
        child_shape = shape.item() if is_array else shape.member(child)
        children.append((child, (yield from _element(cursor, tag, child, child_shape, depth + 1))))
    return f"[{','.join(value for _, value in children)}]" if is_array else json_object(children)
