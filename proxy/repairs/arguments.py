"""The arguments of one call that the engine parsed itself.

They stream as they come, with their escapes mended. Held until the call ends: a fragment that looks like a re-send
or a placeholder, arguments encoded as a string, and whatever follows the closing brace. Nothing is ever completed.
"""

import re
from typing import NamedTuple

from proxy.models.grammars.attempt import decode_twice_encoded
from proxy.models.grammars.literals import parse_literal
from proxy.repairs.ledger import Ledger, Repair
from proxy.wire import codec
from proxy.wire.json_scanner import JsonScanner, mend_value

# Tags, a fence or closing brackets. Anything else after the end may be an argument that was shut out.
_DEBRIS = re.compile(r"(?:[\s`}\]]|<[^<>\s]{1,60}>|\[/?[A-Z_]{1,30}\])*+")
_LEADING_DEBRIS = re.compile(r"(?:\s|```(?:json)?|<[^<>\s]{1,60}>)*+")
_SLICE = 4096


class Ending(NamedTuple):
    rest: str
    further_calls: tuple[str, ...] = ()


class ArgumentStream:
    def __init__(self, ledger: Ledger, *, expects_parameters: bool) -> None:
        self._ledger = ledger
        self._expects_parameters = expects_parameters
        self._scanner = JsonScanner()
        self._heard: list[str] = []  # what the scanner took
        self._heard_length = 0
        self._sent: list[str] = []
        self._held: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._sent)

    @property
    def empty(self) -> bool:
        return not (self._held or self._heard_length)

    @property
    def is_blank(self) -> bool:
        return not (self._held or self.text.strip())

    @property
    def closed(self) -> bool:
        return self._scanner.closed or (self._held[:1] == ["{}"] and not self._heard)

    def passes(self, text: str) -> bool:
        if self._held or text.startswith("{") or not self._scanner.passes(text):
            return False
        self._heard.append(text)
        self._sent.append(text)
        self._heard_length += len(text)
        return True

    def feed(self, text: str) -> str:
        if Repair.ARGUMENTS in self._ledger.off:
            self._heard_length += len(text)
            self._sent.append(text)
            return text
        if not text:
            return ""
        if self._held or self._is_doubtful(text):
            self._held.append(text)
            return ""
        return self._scan(text)

    def close(self) -> Ending:
        held, self._held = self._held, []
        if not self._scanner.closed and held:
            sent = self._scan(self._best_reading(held))
            held, self._held = self._held, []
        else:
            sent = ""
        surplus = "".join(held)
        if self._scanner.closed:
            rest, further_calls = self._judge_surplus(surplus)
        else:
            rest, further_calls = self._scanner.flush() + surplus, ()
        self._sent.append(rest)
        return Ending(sent + rest, further_calls)

    def _is_doubtful(self, text: str) -> bool:
        if self._scanner.closed:
            return not text.isspace()
        if self._scanner.broken:
            return True
        if not self._scanner.begun:
            start = text.strip()
            return bool(start) and (start[0] != "{" or (start == "{}" and self._expects_parameters))
        return len(text) >= self._heard_length and text.startswith("".join(self._heard))

    def _scan(self, text: str) -> str:
        scanner = self._scanner
        sent = scanner.feed(text)
        rest = scanner.rest
        self._heard.append(text[: len(text) - len(rest)])
        self._heard_length += len(text) - len(rest)
        if rest.isspace():
            sent += rest
        elif rest:
            self._held.append(rest)
        if scanner.mended:
            scanner.mended = False
            self._ledger.note(Repair.ARGUMENTS)
        self._sent.append(sent)
        return sent

    def _best_reading(self, held: list[str]) -> str:
        """Return what should follow the text that was heard. Plain concatenation wins if it parses."""
        heard, plain = "".join(self._heard), "".join(held)
        if _is_object(heard + plain):
            return plain
        resent = heard
        for fragment in held:
            resent = fragment if fragment.startswith(resent) or resent == "{}" else resent + fragment
        whole = (heard + plain).strip()
        unwrapped = whole[_skip(_LEADING_DEBRIS, whole) :]
        for reading in (resent, decode_twice_encoded(whole), unwrapped, parse_literal(whole)):
            if (
                reading
                and reading != heard + plain
                and reading.startswith(heard.strip())
                and _starts_with_object(reading)
            ):
                self._ledger.note(Repair.ARGUMENTS)
                self._scanner.broken = False
                return reading[len(heard.strip()) :] if reading is not resent else reading[len(heard) :]
        if whole.startswith("{}") and not heard and whole[2:].lstrip().startswith("{"):
            self._ledger.note(Repair.ARGUMENTS)
            return whole[2:]
        if not whole.startswith("{"):
            self._scanner.broken = True
        return plain

    def _judge_surplus(self, surplus: str) -> Ending:
        if not surplus.strip():
            return Ending(surplus)
        own, at = codec.object_in(self.text), 0
        further: list[str] = []
        while (at := _skip(_DEBRIS, surplus, at + surplus.startswith(",", at))) < len(surplus):
            scanner, parts = JsonScanner(), []
            while at < len(surplus) and not (scanner.closed or scanner.broken):
                piece = surplus[at : at + _SLICE]
                parts.append(scanner.feed(piece))
                at += len(piece) - len(scanner.rest)
            value = codec.object_in("".join(parts))
            if value is None:
                return Ending(surplus)
            if value and value != own:
                further.append("".join(parts))
        self._ledger.note(Repair.ARGUMENTS)
        return Ending("", tuple(further))


def _skip(pattern: re.Pattern[str], text: str, at: int = 0) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _is_object(text: str) -> bool:
    return codec.object_in(mend_value(text) or "") is not None


def _starts_with_object(text: str) -> bool:
    scanner = JsonScanner()
    return codec.object_in(scanner.feed(text)) is not None
