"""Reasoning tags at the start of an answer, also where the template wrote the opener."""

from proxy.models.grammars.cursor import Reading
from proxy.repairs.names import Repair
from proxy.repairs.text.channels import Mode
from proxy.repairs.text.evidence import goes_on_as_sentence, is_boundary, is_last, is_used
from proxy.repairs.text.lexicon import Mark
from proxy.repairs.text.state import TextState


class ReasoningReader:
    """Tells the tags that begin and end reasoning from those that the text only mentions."""

    def __init__(self, state: TextState) -> None:
        self._state = state
        self._thinking = state.profile.dialect.thinking
        self._closers = self._thinking.close if self._thinking else ()
        self._saw_tag = False
        self._in_answer_tags = False
        self._was_undecided = False
        self._mentioned_pair: str | None = None  # what followed an opener that the reasoning only wrote about

    def read_first(self) -> Reading[None]:
        """Choose how to read the text before any tag."""
        state = self._state
        thinking = self._thinking
        cursor = self._state.cursor
        request = state.request
        profile = state.profile
        if thinking is None or request.raw or not state.context.allows(Repair.REASONING):
            return
        if thinking.wordy:
            if opener := (yield from cursor.peek_any(thinking.open)):
                state.channels.undecide(opener)
                state.lexicon = state.lexicon.with_reasoning_closers(thinking.close)
            return
        gap = yield from cursor.gap()
        if (yield from cursor.peek_any(thinking.open, gap)):
            cursor.take(gap)
        elif not self._may_be_prefilled() or (request.wants_json and (yield from cursor.peek(1, gap)) in ("{", "[")):
            return
        elif profile.prefill_is_certain:
            state.context.count(Repair.REASONING)
            state.enter(Mode.REASONING)
        elif not (request.stream and request.thinking in profile.plain_answers):
            self._was_undecided = True
            state.channels.undecide()

    def read(self, mark: Mark) -> Reading[bool]:
        state = self._state
        length = len(mark.spelling)
        if mark.closes_answer:
            if is_end := self._in_answer_tags and (yield from is_last(state.cursor, length, state.lexicon.end_tokens)):
                state.drop(length, Repair.REASONING)
            return is_end
        if state.channels.mode is Mode.CONTENT:
            return (yield from self._read_in_content(mark))
        if mark.opens_reasoning:
            return (yield from self._read_inner_opener(mark))
        if mark.spelling not in self._closers or (yield from self._closes_mentioned_pair(length)):
            return False
        is_wordy = self._thinking is not None and self._thinking.wordy and not self._saw_tag
        if not (is_wordy or (yield from is_boundary(state.cursor, length, state.position))):
            return False
        state.drop(length, Repair.REASONING)
        state.channels.decide(Mode.REASONING)
        yield from self._begin_answer()
        return True

    def learn(self, *, natural: bool) -> None:
        """After a natural stop with no tags, later answers need not wait, unless the template always opens the tag."""
        state = self._state
        was_plain = self._was_undecided and natural and not self._saw_tag
        if was_plain and self._prefilled() != "always":
            state.profile.plain_answers.add(state.request.thinking)

    def _prefilled(self) -> str:
        assert self._thinking
        return (self._state.request.after_tool_result and self._thinking.after_tool_result) or self._thinking.prefilled

    def _may_be_prefilled(self) -> bool:
        request = self._state.request
        thinking = self._thinking
        when = self._prefilled()
        assert thinking
        if self._state.engine_reasons or request.continues or when == "never":
            return False
        if when == "always":
            return True
        if thinking.off_phrase and request.mentions(thinking.off_phrase):
            return False
        return request.thinking is True if when == "if_asked" else request.thinking is not False

    def _read_inner_opener(self, mark: Mark) -> Reading[bool]:
        """At the start it repeats the template's. Later it is written about, and may have a closer of its own."""
        state = self._state
        length = len(mark.spelling)
        state.position.catch_up()
        if not state.position.last_words and state.channels.is_reasoning:
            state.drop(length, Repair.REASONING)
            return True
        if not state.position.is_enclosed:
            after = yield from state.cursor.peek(1, length)
            self._mentioned_pair = ":" if state.position.after_colon else after
        return False

    def _closes_mentioned_pair(self, length: int) -> Reading[bool]:
        """The real closer must never be taken for it, so the pair must look like one."""
        after_opener = self._mentioned_pair
        self._mentioned_pair = None
        state = self._state
        if after_opener is None:
            return False
        after = yield from state.cursor.peek(2, length)
        gap = after[:1].strip("\n") if after[:1].isspace() else ""
        following = after.lstrip(" ")[:1].strip()
        if goes_on_as_sentence(gap, following):
            return True
        state.position.catch_up()
        is_glued = after_opener.isalnum() or state.position.tail.endswith(("...", "…"))
        opener_is_near = any(tag in state.position.line + state.position.tail for tag in self._openers())
        if is_glued and opener_is_near:
            return True
        return after_opener == ":" and state.position.is_introduced

    def _openers(self) -> tuple[str, ...]:
        return self._thinking.open if self._thinking else ("<think>",)

    def _read_in_content(self, mark: Mark) -> Reading[bool]:
        state = self._state
        length = len(mark.spelling)
        is_own = self._thinking is not None and mark.spelling in (*self._thinking.open, *self._thinking.close)
        if state.channels.has_content:
            return is_own and (yield from self._read_late_tag(mark))
        if not is_own and (state.request.mentions(mark.spelling) or not mark.opens_reasoning):
            return False
        after = yield from state.cursor.peek(2, length)
        is_subject = after in (": ", ", ") or (after[:1] == " " and after[1:].islower())
        if mark.opens_reasoning:
            self._saw_tag = True
            self._closers = mark.opens_reasoning.close
            if is_subject:  # only a closer can tell
                state.channels.undecide(mark.spelling)
                return False
            state.drop(length, Repair.REASONING)
            state.enter(Mode.REASONING)
        elif is_subject:
            return False
        else:
            state.drop(length, Repair.REASONING)
            yield from self._begin_answer()
        return True

    def _read_late_tag(self, mark: Mark) -> Reading[bool]:
        state = self._state
        length = len(mark.spelling)
        plain_answers = state.profile.plain_answers
        switch = state.request.thinking
        if mark.closes_reasoning:
            was_taken_for_plain = not self._saw_tag and switch in plain_answers
            if was_taken_for_plain and (yield from is_boundary(state.cursor, length, state.position)):
                plain_answers.discard(switch)
            return False
        gap = yield from state.cursor.gap(length)
        closer = yield from state.cursor.peek_any(self._closers, gap)
        if not closer or state.keeps_tokens:
            return False
        if (yield from is_used(state.cursor, mark, state.position, state.lexicon, has_leaked=False)):
            state.drop(gap + len(closer), Repair.REASONING)  # an empty stretch after the answer
            return True
        return False

    def _begin_answer(self) -> Reading[None]:
        state = self._state
        self._saw_tag = True
        state.enter(Mode.CONTENT)
        if self._thinking and self._thinking.answer and (yield from state.cursor.accept(self._thinking.answer[0])):
            state.drop(0, Repair.REASONING)
            self._in_answer_tags = True
