"""Tool markup in the text. What turns out to be no call stays text, whole."""

from collections.abc import Iterator

from proxy.models.grammars.attempt import Attempt, Markup, Tools
from proxy.models.grammars.cursor import Cut, Mismatch, Reading
from proxy.models.grammars.section import read_section
from proxy.models.schema import Format
from proxy.repairs.channels import FoundCall, Mode
from proxy.repairs.ledger import Repair
from proxy.repairs.lexicon import Mark
from proxy.repairs.mentions import is_example, is_last, is_quoted
from proxy.repairs.quoting import Place
from proxy.repairs.scan import Scan

# Each one reads the text again, so without a bound the time would be quadratic.
_MOST_SECOND_LOOKS = 8


class MarkupReader:
    def __init__(self, scan: Scan) -> None:
        self.busy = False
        self._scan = scan
        self._second_looks = 0
        self._delivered = False

    def read(self, mark: Mark) -> Reading[bool]:
        """Tell whether any text was read. If not, the cursor is where it was."""
        scan = self._scan
        if (yield from is_quoted(scan.cursor, len(mark.spelling), scan.quoting)):
            if scan.quoting.place() is not Place.QUOTE:
                return False
            tools: Tools = {}  # read it all the same, or its own quotes would seem to end the quotation
        elif scan.quoting.in_broken_call:
            return False
        else:
            tools = yield from self.callable_here(len(mark.spelling))
        for row in mark.opens_calls:
            if (yield from self.read_attempt(Attempt(scan.cursor, row, tools), mark.spelling)):
                return True
        return False

    def callable_here(self, opener_length: int) -> Reading[Tools]:
        scan = self._scan
        if Repair.TOOL_MARKUP in scan.ledger.off or (yield from is_example(scan.cursor, opener_length, scan.quoting)):
            return {}
        return scan.ask.callable

    def read_bare(self, mark: Mark) -> Reading[bool]:
        scan = self._scan
        if scan.ask.wants_json or scan.channels.mode is Mode.REASONING:
            return False
        if scan.quoting.place() is not Place.PROSE or scan.quoting.in_broken_call:
            return False
        for row in mark.opens_bare_calls:
            may_start = scan.quoting.at_line_start if row.bare == "line" else not scan.channels.spoke
            if may_start and (yield from self.callable_here(0)) and (yield from self._read_whole_section(row)):
                return True
        return False

    def read_attempt(self, attempt: Attempt, opener: str) -> Reading[bool]:
        was_read = yield from self._read_calls(attempt, opener)
        if was_read and not attempt.tools:
            self._scan.quoting.pass_over_markup()
        return was_read

    def _read_calls(self, attempt: Attempt, opener: str) -> Reading[bool]:
        scan = self._scan
        self.busy, self._delivered = True, False
        try:
            yield from read_section(attempt, lambda item: self._deliver(item, attempt.format))
        except Mismatch:
            raw = scan.cursor.take()
            if not attempt.committed or (self._hides_closer(raw) and self._looks_again()):
                scan.cursor.put_back(raw)
                return self._delivered
            scan.channels.text(raw)
            if (yield from is_last(scan.cursor, 0, scan.lexicon.end_tokens)) and not scan.cursor.exhausted:
                scan.cut_call |= attempt.name in attempt.tools  # only an end token stopped it
            if attempt.format.grammar != "messages":
                scan.quoting.enter_broken_call(attempt.format.closer or attempt.format.call.close)
        except Cut:
            return self._keep_cut_call(attempt, opener) or self._delivered
        finally:
            self.busy = False
        return True

    def _read_whole_section(self, row: Format) -> Reading[bool]:
        """Markup with no opener counts only if nothing follows on its line, or in the answer."""
        scan, cursor = self._scan, self._scan.cursor
        attempt = Attempt(cursor, row, scan.ask.callable, bare=True)
        items: list[Markup | str] = []
        try:
            yield from read_section(attempt, items.append)
            gap = yield from cursor.gap()
            stands_alone = bool(
                (row.bare == "line" and "\n" in cursor.text[cursor.at : cursor.at + gap])
                or (yield from is_last(cursor, 0, ()))
                or (yield from cursor.peek_any(scan.lexicon.end_tokens, gap))
            )
        except Mismatch:
            stands_alone = False
        except Cut:
            stands_alone = False
            scan.cut_call |= bool(attempt.name or items)
        if stands_alone:
            for item in items:
                self._deliver(item, row)
        elif attempt.committed:
            scan.channels.text("".join(map(_raw, items)) + self._without_end_token(cursor.take()))
        else:
            cursor.put_back("".join(map(_raw, items)))
        return stands_alone or attempt.committed

    def _deliver(self, item: Markup | str, row: Format) -> None:
        scan = self._scan
        if self._swallowed_the_closer(_raw(item), row) and self._looks_again():
            scan.cursor.put_back(_raw(item))
            raise Mismatch
        self._delivered = True
        if isinstance(item, str):
            scan.channels.text(item)
            return
        if scan.ask.thinking and scan.channels.mode is Mode.UNDECIDED and scan.channels.spoke:
            scan.ledger.note(Repair.REASONING)
            scan.channels.decide(Mode.REASONING)
        scan.channels.call(FoundCall(item.raw, item.call, row.ids))

    def _after_closers(self, raw: str) -> Iterator[str]:
        if self._scan.channels.mode is not Mode.CONTENT:
            for closer in self._scan.lexicon.reasoning_closers:
                if closer in raw:
                    yield raw.partition(closer)[2]

    def _hides_closer(self, raw: str) -> bool:
        return next(self._after_closers(raw), None) is not None

    def _swallowed_the_closer(self, raw: str, row: Format) -> bool:
        """A draft that was left unfinished runs on over the end of the reasoning and into the real call."""
        return any(opener in after for after in self._after_closers(raw) for opener in row.openers())

    def _keep_cut_call(self, attempt: Attempt, opener: str) -> bool:
        scan = self._scan
        raw = scan.cursor.take()
        only_opener = not attempt.name and raw.strip() in (opener, "")
        if only_opener or (self._hides_closer(raw) and self._looks_again()):
            scan.cursor.put_back(raw)
            return False
        scan.cut_call |= attempt.name in attempt.tools or (attempt.name is None and bool(attempt.tools))
        scan.channels.text(self._without_end_token(raw))
        return True

    def _looks_again(self) -> bool:
        """In reasoning, a broken call is only a draft, and the closer may stand inside what it took."""
        self._second_looks += 1
        return self._second_looks <= _MOST_SECOND_LOOKS

    def _without_end_token(self, raw: str) -> str:
        scan = self._scan
        if scan.cursor.closed and scan.cursor.exhausted:
            for token in scan.lexicon.end_tokens:
                if raw.rstrip().endswith(token) and scan.ledger.note(Repair.MARKERS):
                    return raw.rstrip().removesuffix(token)
        return raw


def _raw(item: Markup | str) -> str:
    return item if isinstance(item, str) else item.raw
