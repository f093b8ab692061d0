"""Grammar 3: tagged keys with raw values, in which nothing is escaped.

A tag that is missing or doubled is made up for where the format and the tool's parameter names leave one reading.
A value never keeps the format's own tags by accident: where it might, the call is a mismatch.
"""

import re
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import NamedTuple

from proxy.models.grammars.cursor import LOOKAHEAD, Cursor, Cut, Mismatch, Reading
from proxy.models.grammars.json_calls import read_arguments
from proxy.models.grammars.parse import MAX_NESTING, NAME, Parse, ParsedCall, json_object
from proxy.models.grammars.value_types import Shape, json_or_text, typed
from proxy.models.schema import Format, Tag
from proxy.wire import codec

_ATTRIBUTE = re.compile(r"""([A-Za-z_]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
_CDATA_OPEN = "<![CDATA["
_CDATA_CLOSE = "]]>"


class _Parameter(NamedTuple):
    key: str
    text: str
    attributes: dict[str, str]


def read_tagged(parse: Parse) -> Reading[ParsedCall]:
    cursor = parse.cursor
    row = parse.format
    attributes: dict[str, str] = {}
    if row.call.name_end:
        name, attributes = yield from _head(cursor, row.call, parse.tools)
    else:
        name = yield from parse.read_name()
    shape = Shape(parse.named(name))
    if "/" in attributes:
        return parse.call("{}")
    if row.call.value:
        yield from cursor.accept(row.call.value)
    if (yield from cursor.peek(1, (yield from cursor.gap()))) == "{":
        return parse.call((yield from read_arguments(parse)))
    parameters: list[_Parameter] = []
    members: list[tuple[str, str]] = []
    is_doubtful = False
    while not is_doubtful and (head := (yield from _next_parameter(parse, shape))):
        key, attributes = head
        if row.nested:
            members.append((key, (yield from _element(cursor, row.parameter, key, shape.member(key), 0))))
        else:
            text, is_doubtful = yield from _raw_value(cursor, row)
            parameters.append(_Parameter(key, text, attributes))
    members += [(found.key, _json_of(found, row, shape)) for found in _with_unclosed(parameters, row, shape)]
    wrapped = codec.object_in(parameters[0].text) if row.checks_keys and len(parameters) == 1 else None
    keys = {key for key, _ in members}.union(wrapped or ())
    if row.checks_keys and keys - shape.keys() and shape.required() - keys:
        raise Mismatch
    return parse.call(json_object(members))._replace(is_doubtful=is_doubtful)


def _next_parameter(parse: Parse, shape: Shape) -> Reading[tuple[str, dict[str, str]] | None]:
    """Read up to the next value, or through the end of the call."""
    cursor = parse.cursor
    row = parse.format
    tag = parse.format.parameter
    if parse.committed and (yield from cursor.peek_any(row.closer, (yield from cursor.gap()))):
        return None  # the call's own closer is missing
    if not (yield from _key_without_opener(cursor, row, shape)):
        if (yield from cursor.expect(*row.call.close, tag.open)) != tag.open:
            return None
        if not row.nested:
            yield from cursor.accept(tag.open)
    parse.committed = True
    key, attributes = yield from _head(cursor, tag, shape.keys())
    if tag.value or len(tag.name_end[0]) > len('">\n'):  # a whole tag, and no part of a value
        yield from cursor.accept(*tag.name_end)
    if tag.skip and (yield from cursor.accept(tag.skip[0])):
        yield from cursor.until(tag.skip[1:])
    if tag.value and (yield from cursor.accept(tag.value)):
        yield from cursor.accept(tag.value)
    elif tag.value:
        if (yield from cursor.peek_any((tag.open, *row.call.close), (yield from cursor.gap()))):
            raise Mismatch  # it is the whole value that is missing
        line_end = yield from cursor.peek_any(("\n",))
        cursor.at += len(line_end or "")
    return key, attributes


def _key_without_opener(cursor: Cursor, row: Format, shape: Shape) -> Reading[bool]:
    """Tell whether a known key and its closing tag follow, perhaps after the call's opener in place of the key's."""
    if not row.parameter.value:
        return False
    offset = yield from cursor.gap()
    offset += len((yield from cursor.peek_any((row.call.open,), offset)) or "")
    key = yield from cursor.peek_run(NAME, offset)
    if key not in shape.keys() or not (yield from cursor.peek_any(row.parameter.name_end, offset + len(key))):  # noqa: SIM118
        return False
    cursor.at += offset
    return True


def _head(cursor: Cursor, tag: Tag, known: Container[str] = ()) -> Reading[tuple[str, dict[str, str]]]:
    """Read the rest of an opening tag. Return the name that it gives, and its attributes.

    After a `known` name, the end of the line does for a `>` that is missing.
    """
    ends = (*tag.name_end, *filter(None, [tag.value]))
    pattern = _head_end(ends)
    while True:
        end = pattern.search(cursor.text, cursor.at, cursor.at + LOOKAHEAD)
        if end and not end[1]:
            break
        if end and not (yield from cursor.peek_any(ends, end.start() - cursor.at)):
            ahead = cursor.text[end.start() : end.start() + LOOKAHEAD] if cursor.closed else "\n"
            if any(name_end.startswith(ahead) for name_end in ends):
                yield from cursor.more()
            name, attributes = _name_in(cursor.text[cursor.at : end.start()], tag)
            if end[0] != "\n" or name not in known or ends[0] != ">":
                raise Mismatch
            cursor.at = end.start()
            return name, attributes
        if not end:
            if len(cursor.text) - cursor.at >= LOOKAHEAD:
                raise Mismatch
            yield from cursor.more()
    head = cursor.text[cursor.at : end.start()]
    cursor.at = end.start() if end[0] == tag.value else end.end()
    return _name_in(head, tag)


@lru_cache(maxsize=256)
def _head_end(ends: tuple[str, ...]) -> re.Pattern[str]:
    """A name that has a closing tag of its own may hold a `<`."""
    return re.compile("|".join([*map(re.escape, ends), r"(\n|</)" if ends[0].startswith("</") else "(\n|<)"]))


def _attribute_value(found: re.Match[str]) -> str:
    """Each way of quoting it has a group of its own."""
    value = "".join(found.groups("")[1:])
    return value.replace("&quot;", '"').replace("&amp;", "&")


def _name_in(head: str, tag: Tag) -> tuple[str, dict[str, str]]:
    attributes = {found[1]: _attribute_value(found) for found in _ATTRIBUTE.finditer(head)}
    name = attributes.get(tag.attribute, "") if tag.attribute else head.strip().strip("\"'")
    if not name or (tag.open.endswith(">") and tag.open in name):
        raise Mismatch
    return name, attributes | ({"/": ""} if tag.attribute and head.endswith(('"/', " /")) else {})


def _raw_value(cursor: Cursor, row: Format) -> Reading[tuple[str, bool]]:
    """A closer ends the value only if the next parameter or the end of the call follows it.

    Also tell whether the value has no closer at all, and ends with the text in closers of the call or the section.
    """
    tag = row.parameter
    start = cursor.read_length
    after_value = (tag.open, *row.call.close, *row.closer)
    parts: list[str] = []
    if row.cdata and (yield from cursor.peek_any((_CDATA_OPEN,), (yield from cursor.gap()))):
        parts += yield from cursor.until((_CDATA_CLOSE,))
        if (yield from cursor.peek_any(row.call.close, (yield from cursor.gap()))):
            return "".join(parts), False
    while True:
        try:
            text, closer = yield from cursor.until(tag.close)
        except Cut:
            return (yield from _value_before_outer_closer(cursor, row, start)), True
        parts.append(text)
        offset = yield from cursor.gap()
        doubled = yield from cursor.peek_any(tag.close, offset)
        if doubled and not _has_open_tag("".join(parts[-8:]), tag):
            offset = yield from cursor.gap(offset + len(doubled))
        key = (yield from cursor.peek_run(NAME, offset)) if tag.value else ""
        if (yield from cursor.peek_any(tag.name_end if key else after_value, offset + len(key))):
            cursor.at += offset
            return "".join(parts), False
        parts.append(closer)


def _has_open_tag(text: str, tag: Tag) -> bool:
    """The value holds an element of the parameter's own name, which one of the two closers belongs to."""
    stem = tag.close[0].replace("</", "<").removesuffix(">")
    return not text.lstrip().startswith(tag.open) and text.count(stem) > text.count(tag.close[0])


def _value_before_outer_closer(cursor: Cursor, row: Format, start: int) -> Reading[str]:
    cursor.step_back(cursor.read_length - start)
    rest = cursor.text[cursor.at :]
    last_closers = row.closer or row.call.close
    found = _outer_closers((*row.call.close, *row.closer)).search(rest)
    tail = rest[found.end() :].strip() if found else ""
    may_be_end_token = tail.startswith(("<", "[")) and len(tail) < 40 and " " not in tail
    is_at_end = not tail or may_be_end_token
    if not (found and is_at_end and any(closer in found[0] for closer in last_closers)):
        yield from cursor.more()
    assert found
    if any(closer in rest[: found.start()] for closer in row.parameter.close):
        raise Mismatch
    cursor.at += found.start()
    return rest[: found.start()].removesuffix("\n")  # the line end belongs to the tag that follows


@lru_cache(maxsize=256)
def _outer_closers(closers: tuple[str, ...]) -> re.Pattern[str]:
    one = "|".join(map(re.escape, closers))
    return re.compile(rf"(?:{one})(?:\s*+(?:{one}))*+")


def _with_unclosed(parameters: list[_Parameter], row: Format, shape: Shape) -> Iterator[_Parameter]:
    """Split off parameters that were swallowed because the one before them was never closed."""
    tag = row.parameter
    given = {parameter.key for parameter in parameters}
    for parameter in parameters:
        key, text, attributes = parameter
        if _lacks_an_opener(text, tag, shape.keys() - given):
            raise Mismatch
        if tag.open not in text or (row.cdata and text.lstrip().startswith(_CDATA_OPEN)):
            yield parameter
            continue
        holds_closer = any(closer in text for closer in tag.close)
        start = 0
        holds_next_call = row.call.open in text and any(closer in text for closer in (*row.call.close, *row.closer))
        if holds_next_call and not holds_closer:
            raise Mismatch  # it ran on into the next call
        for found in _parameter_heads(tag).finditer(text):
            try:
                inner, inner_attributes = _name_in(found[1], tag)
            except Mismatch:
                continue
            is_missing = inner in shape.keys() and inner not in given  # noqa: SIM118 (a Shape is no dict)
            stands_as_tag = tag.value or text.startswith("\n", found.start() - 1)
            if inner == key and not text[start : found.start()].strip():
                start = found.end()  # the opening tag came twice
            elif is_missing and not holds_closer:
                given.add(inner)
                yield _Parameter(key, text[start : found.start()].removesuffix("\n"), attributes)
                key = inner
                start = found.end()
                attributes = inner_attributes
            elif is_missing or (stands_as_tag and not holds_closer):
                raise Mismatch
        yield _Parameter(key, text[start:], attributes)


def _lacks_an_opener(text: str, tag: Tag, missing_keys: set[str]) -> bool:
    """The value seems to be two: a closer in it closes nothing, and a new line, a key or a JSON value follows that."""
    first, closer, rest = text.partition(tag.close[0])
    if not (closer and missing_keys):
        return False
    if first.lstrip().startswith(_CDATA_OPEN) or _has_open_tag(first, tag):
        return False
    head, name_end, _ = rest[:LOOKAHEAD].partition(tag.name_end[0])
    names_missing_key = bool(name_end) and not missing_keys.isdisjoint(NAME.findall(head))
    return rest.startswith("\n") or codec.is_json(rest) or names_missing_key


@lru_cache(maxsize=256)
def _parameter_heads(tag: Tag) -> re.Pattern[str]:
    value = rf"\s*{re.escape(tag.value)}" if tag.value else ""
    return re.compile(rf"{re.escape(tag.open)}([^\n<>]{{1,200}}?){re.escape(tag.name_end[0])}{value}")


def _json_of(parameter: _Parameter, row: Format, shape: Shape) -> str:
    text = parameter.text.removeprefix(row.trim).removesuffix(row.trim)
    wrapped = text.strip()
    if row.cdata and wrapped.startswith(_CDATA_OPEN) and wrapped.endswith(_CDATA_CLOSE):
        text = wrapped[len(_CDATA_OPEN) : -len(_CDATA_CLOSE)]
    member = shape.member(parameter.key)
    if row.text_flag is None or (row.text_flag[0] not in parameter.attributes and member.types()):
        return typed(text, member)
    attribute, marks_text = row.text_flag
    return codec.dumps_text(text) if parameter.attributes.get(attribute) == marks_text else json_or_text(text)


def _element(cursor: Cursor, tag: Tag, key: str, shape: Shape, depth: int) -> Reading[str]:
    """Read the body of a nested parameter: child elements, or text."""
    if depth > MAX_NESTING:
        raise Mismatch
    closers = [closer.replace("{name}", key) for closer in tag.close]
    if (yield from cursor.peek_any((*closers, tag.open), (yield from cursor.gap()))) != tag.open:
        text, _ = yield from cursor.until(closers)
        if tag.open in text:
            raise Mismatch  # its closer is missing, and this is a later one's
        types = shape.types()
        if not text.strip() and "string" not in types and types & {"array", "object"}:
            return "[]" if "array" in types else "{}"
        return typed(text, shape)
    children: dict[str, list[str]] = {}
    items: list[str] | None = None
    while (yield from cursor.expect(*closers, tag.open)) == tag.open:
        child, _ = yield from _head(cursor, tag)
        is_first = not children and items is None
        may_be_array = "array" in shape.types() or "object" not in shape.types()
        if is_first and may_be_array and child == "item":
            items = []
        value = yield from _element(
            cursor, tag, child, shape.member(child) if items is None else shape.item(), depth + 1
        )
        (children.setdefault(child, []) if items is None else items).append(value)
    # An element that is repeated makes a list.
    members = ((name, values[0] if len(values) == 1 else f"[{','.join(values)}]") for name, values in children.items())
    return json_object(members) if items is None else f"[{','.join(items)}]"
