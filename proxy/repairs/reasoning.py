"""Reasoning tags at the start of an answer, also where the template wrote the opener."""

from proxy.models.grammars.cursor import Reading
from proxy.repairs.channels import Mode
from proxy.repairs.ledger import Repair
from proxy.repairs.lexicon import Mark
from proxy.repairs.mentions import is_last, is_structure
from proxy.repairs.scan import Scan


class ReasoningReader:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._thinking = scan.profile.dialect.thinking
        self._closers = self._thinking.close if self._thinking else ()
        self._saw_tag = False
        self._in_answer_tags = False
        self._was_in_doubt = False

    def read_first(self) -> Reading[None]:
        """Choose how to read the text before any tag."""
        scan, thinking, cursor = self._scan, self._thinking, self._scan.cursor
        if thinking is None or scan.ask.raw or Repair.REASONING in scan.ledger.off:
            return
        if thinking.wordy:
            if opener := (yield from cursor.peek_any(thinking.open)):
                scan.channels.doubt(opener)
                scan.lexicon = scan.lexicon.with_reasoning_closers(thinking.close)
            return
        gap = yield from cursor.gap()
        if (yield from cursor.peek_any(thinking.open, gap)):
            cursor.take(gap)
        elif not self._may_be_prefilled() or (scan.ask.wants_json and (yield from cursor.peek(1, gap)) in ("{", "[")):
            return
        elif scan.profile.prefill_is_certain:
            scan.ledger.note(Repair.REASONING)
            scan.enter(Mode.REASONING)
        elif not (scan.ask.stream and scan.ask.thinking in scan.profile.plain_answers):
            self._was_in_doubt = True
            scan.channels.doubt()

    def read(self, mark: Mark) -> Reading[bool]:
        scan, length = self._scan, len(mark.spelling)
        channels = scan.channels
        if mark.closes_answer:
            last = self._in_answer_tags and (yield from is_last(scan.cursor, length, scan.lexicon.end_tokens))
            return last and scan.drop(length, Repair.REASONING)
        if channels.mode is Mode.CONTENT:
            return (yield from self._tag_in_content(mark))
        if not (yield from is_structure(scan.cursor, length, scan.quoting, in_answer=False)):
            return False
        if mark.opens_reasoning:
            repeated = channels.mode is Mode.REASONING and mark.opens_reasoning.close == self._closers
            return repeated and scan.drop(length, Repair.REASONING)
        if mark.spelling not in self._closers:
            return False
        scan.drop(length, Repair.REASONING)
        channels.decide(Mode.REASONING)
        yield from self._begin_answer()
        return True

    def learn(self, *, natural: bool) -> None:
        """After a natural stop with no tags, later answers need not wait."""
        if self._was_in_doubt and natural and not self._saw_tag:
            self._scan.profile.plain_answers.add(self._scan.ask.thinking)

    def _may_be_prefilled(self) -> bool:
        ask, thinking = self._scan.ask, self._thinking
        assert thinking
        if self._scan.engine_reasons or ask.continues or thinking.prefilled == "never":
            return False
        if thinking.prefilled == "always":
            return True
        if thinking.off_phrase and ask.mentions(thinking.off_phrase):
            return False
        return ask.thinking is True if thinking.prefilled == "if_asked" else ask.thinking is not False

    def _is_own(self, mark: Mark) -> bool:
        return self._thinking is not None and mark.spelling in (*self._thinking.open, *self._thinking.close)

    def _tag_in_content(self, mark: Mark) -> Reading[bool]:
        scan, length = self._scan, len(mark.spelling)
        if scan.channels.spoke:
            forgets = mark.closes_reasoning and not self._saw_tag and scan.ask.thinking in scan.profile.plain_answers
            if forgets and (yield from is_structure(scan.cursor, length, scan.quoting, in_answer=True)):
                scan.profile.plain_answers.discard(scan.ask.thinking)
            return False
        if not self._is_own(mark) and (scan.ask.mentions(mark.spelling) or not mark.opens_reasoning):
            return False
        scan.drop(length, Repair.REASONING)
        if mark.opens_reasoning:
            self._saw_tag, self._closers = True, mark.opens_reasoning.close
            scan.enter(Mode.REASONING)
        else:
            yield from self._begin_answer()
        return True

    def _begin_answer(self) -> Reading[None]:
        scan = self._scan
        self._saw_tag = True
        scan.enter(Mode.CONTENT)
        if self._thinking and self._thinking.answer and (yield from scan.cursor.accept(self._thinking.answer[0])):
            self._in_answer_tags = scan.drop(0, Repair.REASONING)
