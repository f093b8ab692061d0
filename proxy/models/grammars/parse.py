"""What the grammars share: the state of one try at reading markup, and what comes of it."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from proxy.models.grammars.cursor import Cursor, Mismatch, Reading
from proxy.models.schema import Format
from proxy.wire import codec
from proxy.wire.codec import JsonObject
from proxy.wire.json_scanner import mend_value

MAX_NESTING = 64
NAME = re.compile(r"[\w.\-/:]*")

Tools = Mapping[str, JsonObject]  # name to parameter schema


class ParsedCall(NamedTuple):
    name: str
    arguments: str
    id: str | None = None
    is_doubtful: bool = False  # it is whole only if the model ended its turn here


class Markup(NamedTuple):
    """Text that stands for a call to the tool `name` or, without one, the closing tags after that call."""

    raw: str
    name: str
    call: ParsedCall | None = None

    @property
    def is_doubtful(self) -> bool:
        return self.call is not None and self.call.is_doubtful


@dataclass(slots=True)
class Parse:
    """One try at reading markup as a call."""

    cursor: Cursor
    format: Format
    tools: Tools
    offered_name: Callable[[str], str] = str  # mends a name that misses narrowly
    bare: bool = False  # no opener vouches for it
    name: str | None = None
    committed: bool = False  # the arguments have begun, so this is a call or a broken one

    def named(self, name: str) -> JsonObject:
        """Record the call's name, and return its schema."""
        name = self.name = self.offered_name(name)
        if self.bare and name not in self.tools:
            raise Mismatch
        return self.tools.get(name, {})

    def read_name(self, pattern: re.Pattern[str] = NAME) -> Reading[str]:
        cursor = self.cursor
        gap = yield from cursor.gap()
        name = yield from cursor.peek_run(pattern, gap)
        if cursor.closed and cursor.at + gap + len(name) == len(cursor.text):
            stem = name.removeprefix("functions.").partition(":")[0]
            if not any(tool.startswith(stem) for tool in self.tools):
                raise Mismatch  # a last word, not a call that was cut
        return (yield from cursor.word(pattern))

    def call(self, arguments: str, call_id: str | None = None) -> ParsedCall:
        if not self.name or codec.object_in(arguments) is None:
            raise Mismatch
        return ParsedCall(self.name, arguments, call_id)


def json_object(members: Iterable[tuple[str, str]]) -> str:
    """Spell an object from keys and JSON texts. A key with two values leaves no right reading."""
    pairs = list(dict.fromkeys(members))
    if len(dict(pairs)) < len(pairs):
        raise Mismatch
    return "{" + ",".join(f"{codec.dumps_text(key)}:{value}" for key, value in pairs) + "}"


def decode_twice_encoded(text: str) -> str | None:
    """Return the object inside a JSON string, as JSON text."""
    try:
        inner = codec.loads_text(mend_value(text) or text)
    except ValueError:
        return None
    mended = mend_value(inner) if isinstance(inner, str) else None
    return mended if mended and codec.object_in(mended) is not None else None
