"""The arguments of one call that the engine parsed itself.

They stream as they come, with their escapes mended. Held until the call ends: a fragment that looks like a re-send
or a placeholder, arguments encoded as a string, and whatever follows the closing brace. Nothing is ever completed.
"""

import re
from typing import NamedTuple

from proxy.models.grammars.literals import parse_sloppy_json
from proxy.models.grammars.parse import decode_twice_encoded
from proxy.repairs.calls.types import TypeFitter
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.wire import codec
from proxy.wire.json_scanner import JsonScanner, mend_value
from proxy.wire.utf8 import is_damaged

# Tags, a fence or closing brackets. Anything else after the end may be an argument that was shut out.
_DEBRIS = re.compile(r"(?:[\s`}\]]|<[^<>\s]{1,60}>|\[/?[A-Z_]{1,30}\])*+")
_LEADING_DEBRIS = re.compile(r"(?:\s|```(?:json)?|<[^<>\s]{1,60}>)*+")
_DOUBLED_BRACE = re.compile(r"\{\s*\{")
_SLICE = 4096


class Closing(NamedTuple):
    rest: str
    further_calls: tuple[str, ...] = ()


def type_fitter(context: Context, name: str) -> TypeFitter | None:
    schema = context.request.tools.get(name)
    is_on = context.allows(Repair.ARGUMENT_TYPES) and context.allows(Repair.ARGUMENTS)
    return TypeFitter(context, name, schema) if schema and is_on else None


class ArgumentStream:
    """Takes the fragments of one call's arguments, and returns what is free to go."""

    def __init__(self, context: Context, name: str) -> None:
        self._context = context
        self._mends = context.allows(Repair.ARGUMENTS)
        self._expects_parameters = bool(context.request.tools.get(name, {}).get("properties"))
        self._scanner = JsonScanner()
        self._fitter = type_fitter(context, name)
        self._scanned: list[str] = []  # what the scanner took
        self._scanned_length = 0
        self._sent: list[str] = []
        self._held: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._sent)

    @property
    def empty(self) -> bool:
        return not (self._held or self._scanned_length)

    @property
    def is_blank(self) -> bool:
        return not (self._held or self._scanner.begun or self.text.strip())

    @property
    def closed(self) -> bool:
        return self._scanner.closed or (self._held[:1] == ["{}"] and not self._scanned)

    def feed_plain(self, text: str) -> str | None:
        """Take text that only goes on in a string, and needs no repair."""
        if self._held or text.startswith("{"):  # it may be a re-send
            return None
        if is_damaged(text) or not self._scanner.passes(text):
            return None
        if self._fitter and not self._fitter.in_free_string:
            return None
        self._scanned.append(text)
        self._sent.append(text)
        self._scanned_length += len(text)
        return text

    def feed(self, text: str) -> str:
        if not self._mends:
            self._scanned_length += len(text)
            return self._send(text)
        if text and (self._held or self._is_doubtful(text)):
            self._held.append(text)
            return ""
        return self._scan(text)

    def close(self) -> Closing:
        sent = ""
        if self._held and not self._scanner.closed:
            sent = self._scan(self._best_reading(self._take_held()))
        surplus = "".join(self._take_held())
        closing = self._judge_surplus(surplus) if self._scanner.closed else Closing(surplus)
        sent += self._send(self._scanner.flush())
        rest = closing.rest
        if self._fitter:
            rest = self._fitter.flush() + rest
        self._sent.append(rest)
        return Closing(sent + rest, closing.further_calls)

    def _take_held(self) -> list[str]:
        held = self._held
        self._held = []
        return held

    def _send(self, text: str) -> str:
        if self._fitter:
            text = self._fitter.feed(text)
        self._sent.append(text)
        return text

    def _is_doubtful(self, text: str) -> bool:
        if self._scanner.closed:
            return not text.isspace()
        if self._scanner.broken:
            return True
        if not self._scanner.begun:
            return self._is_doubtful_start(text.strip())
        if self._scanned_length == 1 and text.lstrip().startswith("{"):
            return True
        return len(text) >= self._scanned_length and text.startswith("".join(self._scanned))

    def _is_doubtful_start(self, start: str) -> bool:
        if not start.startswith("{"):
            return bool(start)
        is_placeholder = start == "{}" and self._expects_parameters
        return is_placeholder or _DOUBLED_BRACE.match(start) is not None

    def _scan(self, text: str) -> str:
        scanner = self._scanner
        mended = scanner.feed(text)
        rest = scanner.rest
        self._scanned.append(text[: len(text) - len(rest)])
        self._scanned_length += len(text) - len(rest)
        if rest.isspace():
            mended += rest
        elif rest:
            self._held.append(rest)
        if scanner.mended:
            scanner.mended = False
            self._context.count(Repair.ARGUMENTS)
        return self._send(mended)

    def _best_reading(self, held: list[str]) -> str:
        """Return what should follow the text that was scanned. Plain concatenation wins if it parses."""
        scanned = "".join(self._scanned)
        plain = "".join(held)
        joined = scanned + plain
        if _mended_object(joined) is not None:
            return plain
        resent = _without_resends(scanned, held)
        whole = joined.strip()
        unwrapped = whole[_skip(_LEADING_DEBRIS, whole) :]
        after_placeholder = whole[2:] if whole.startswith("{}") and not scanned else None
        for reading in (resent, decode_twice_encoded(whole), unwrapped, after_placeholder):
            if not reading or reading == joined:
                continue
            gone_out = scanned if reading is resent else scanned.strip()
            if reading.startswith(gone_out) and _starts_with_object(reading):
                return self._take_reading(reading[len(gone_out) :])
        if (rest := _sloppy_rest(scanned, whole)) is not None:
            return self._take_reading(rest)
        if not whole.startswith("{"):
            self._scanner.broken = True
        return plain

    def _take_reading(self, rest: str) -> str:
        self._context.count(Repair.ARGUMENTS)
        self._scanner.broken = False
        return rest

    def _judge_surplus(self, surplus: str) -> Closing:
        if not surplus.strip():
            return Closing(surplus)
        own = _mended_object("".join(self._scanned))
        further: list[str] = []
        at = _next_object(surplus, 0)
        while at < len(surplus):
            scanner = JsonScanner()
            parts = []
            while at < len(surplus) and not (scanner.closed or scanner.broken):
                piece = surplus[at : at + _SLICE]
                parts.append(scanner.feed(piece))
                at += len(piece) - len(scanner.rest)
            value = codec.object_in("".join(parts))
            if value is None:
                return Closing(surplus)
            if value and value != own:
                further.append("".join(parts))
            at = _next_object(surplus, at)
        self._context.count(Repair.ARGUMENTS)
        return Closing("", tuple(further))


def _without_resends(scanned: str, fragments: list[str]) -> str:
    """A fragment replaces a placeholder, and all that it repeats from the start."""
    text = scanned
    for fragment in fragments:
        if fragment.startswith(text) or text == "{}":
            text = fragment
        else:
            text += fragment
    return text


def _next_object(surplus: str, at: int) -> int:
    if surplus.startswith(",", at):
        at += 1
    return _skip(_DEBRIS, surplus, at)


def _sloppy_rest(scanned: str, whole: str) -> str | None:
    """Read sloppy JSON, and return what completes the part that has gone out, which differs in white space at most."""
    strict = parse_sloppy_json(whole)
    if not (strict and strict.startswith("{")):
        return None
    at = 0
    for character in scanned:
        if strict.startswith(character, at):
            at += 1
        elif not character.isspace():
            return None
    return strict[at:]


def _skip(pattern: re.Pattern[str], text: str, at: int = 0) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _mended_object(text: str) -> codec.JsonObject | None:
    return codec.object_in(mend_value(text) or "")


def _starts_with_object(text: str) -> bool:
    scanner = JsonScanner()
    return codec.object_in(scanner.feed(text)) is not None
