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
        if self._held or text.startswith("{") or is_damaged(text) or not self._scanner.passes(text):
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
        held = self._held
        self._held = []
        sent = ""
        if not self._scanner.closed and held:
            sent = self._scan(self._best_reading(held))
            held = self._held
            self._held = []
        surplus = "".join(held)
        rest, further_calls = self._judge_surplus(surplus) if self._scanner.closed else Closing(surplus)
        sent += self._send(self._scanner.flush())
        rest = (self._fitter.flush() if self._fitter else "") + rest
        self._sent.append(rest)
        return Closing(sent + rest, further_calls)

    def _send(self, text: str) -> str:
        text = self._fitter.feed(text) if self._fitter else text
        self._sent.append(text)
        return text

    def _is_doubtful(self, text: str) -> bool:
        if self._scanner.closed:
            return not text.isspace()
        if self._scanner.broken:
            return True
        if not self._scanner.begun:
            start = text.strip()
            is_placeholder = start == "{}" and self._expects_parameters
            return bool(start) and (start[0] != "{" or is_placeholder or _DOUBLED_BRACE.match(start) is not None)
        if self._scanned_length == 1 and text.lstrip().startswith("{"):
            return True
        return len(text) >= self._scanned_length and text.startswith("".join(self._scanned))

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
        resent = scanned
        for fragment in held:
            resent = fragment if fragment.startswith(resent) or resent == "{}" else resent + fragment
        whole = joined.strip()
        unwrapped = whole[_skip(_LEADING_DEBRIS, whole) :]
        after_placeholder = whole[2:] if whole.startswith("{}") and not scanned else None
        for reading in (resent, decode_twice_encoded(whole), unwrapped, after_placeholder):
            if reading and reading != joined and reading.startswith(scanned.strip()) and _starts_with_object(reading):
                return self._take_reading(reading[len(scanned if reading is resent else scanned.strip()) :])
        if (rest := _sloppy_rest(scanned, whole)) is not None:
            return self._take_reading(rest)
        self._scanner.broken |= not whole.startswith("{")
        return plain

    def _take_reading(self, rest: str) -> str:
        self._context.count(Repair.ARGUMENTS)
        self._scanner.broken = False
        return rest

    def _judge_surplus(self, surplus: str) -> Closing:
        if not surplus.strip():
            return Closing(surplus)
        own = _mended_object("".join(self._scanned))
        at = 0
        further: list[str] = []
        while (at := _skip(_DEBRIS, surplus, at + surplus.startswith(",", at))) < len(surplus):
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
        self._context.count(Repair.ARGUMENTS)
        return Closing("", tuple(further))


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
