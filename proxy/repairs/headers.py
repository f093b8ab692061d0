"""Answers made of messages with headers: each message is reasoning, content or a call."""

from proxy.models.grammars.attempt import Attempt
from proxy.models.grammars.cursor import Cursor, Cut, Mismatch, Reading
from proxy.models.grammars.messages import Header, read_header
from proxy.models.schema import Format
from proxy.repairs.channels import Mode
from proxy.repairs.ledger import Repair
from proxy.repairs.lexicon import Mark
from proxy.repairs.markup import MarkupReader
from proxy.repairs.mentions import is_structure
from proxy.repairs.scan import Scan


def peek_header(cursor: Cursor, row: Format) -> Reading[Header | None]:
    try:
        return (yield from read_header(cursor, row))
    except (Mismatch, Cut):
        cursor.rewind()
        return None


class HeaderReader:
    def __init__(self, scan: Scan, markup: MarkupReader) -> None:
        self._scan = scan
        self._markup = markup
        self._format = next((row for row in scan.profile.dialect.formats if row.grammar == "messages"), None)

    def read_first(self) -> Reading[None]:
        """The prompt holds the start of the first header, so the answer may begin with a recipient."""
        scan, row = self._scan, self._format
        if row and not scan.ask.raw:
            names = scan.ask.callable if "call" in row.header_ends.values() else ()
            gap = yield from scan.cursor.gap()
            if (yield from scan.cursor.peek_any((*row.first_opener, *row.opener, *names), gap)):
                yield from self._read_message(row)

    def read(self, mark: Mark) -> Reading[bool]:
        scan = self._scan
        in_answer = scan.channels.mode is Mode.CONTENT
        if not (yield from is_structure(scan.cursor, len(mark.spelling), scan.quoting, in_answer=in_answer)):
            return False
        if mark.opens_header:
            return (yield from self._read_message(mark.opens_header))
        if self._format is not mark.closes_message or Repair.REASONING in scan.ledger.off:
            return False
        if scan.channels.mode is Mode.REASONING:
            scan.enter(Mode.CONTENT)
        return scan.drop(len(mark.spelling), Repair.MARKERS)

    def _read_message(self, row: Format) -> Reading[bool]:
        scan = self._scan
        expected = self._format is row or not scan.channels.spoke
        header = yield from peek_header(scan.cursor, row)
        if header is None:
            return False
        if header.channel is None:
            yield from self._read_call(row, header.recipient or "")
        elif expected and scan.drop(0, Repair.REASONING):
            self._format = row
            scan.channels.decide(Mode.CONTENT)
            scan.enter(Mode.REASONING if header.channel == "reasoning" else Mode.CONTENT)
        else:
            scan.keep(0)
        return True

    def _read_call(self, row: Format, recipient: str) -> Reading[None]:
        scan = self._scan
        header = scan.cursor.take()
        scan.cursor.put_back(header)
        scan.cursor.at += len(header)
        attempt = Attempt(scan.cursor, row.body or row, (yield from self._markup.callable_here(0)))
        if row.body is None:
            attempt.named(recipient)
        if scan.channels.mode is Mode.REASONING:
            scan.enter(Mode.CONTENT)
        if (yield from self._markup.read_attempt(attempt, header.strip())):
            self._format = row
        else:
            scan.keep(len(header))
