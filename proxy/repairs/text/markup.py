"""Tool markup in the text. What turns out to be no call stays text, whole."""

import contextlib
from collections.abc import Iterator

from proxy.models.grammars.cursor import Cut, Mismatch, Reading
from proxy.models.grammars.parse import Markup, Parse
from proxy.models.grammars.section import read_section
from proxy.models.schema import Format
from proxy.repairs.names import Repair
from proxy.repairs.text.channels import FailedCall, FoundCall, Mode
from proxy.repairs.text.evidence import Standing, is_last, judge_markup
from proxy.repairs.text.lexicon import Mark
from proxy.repairs.text.position import SHOWN_MARKUP
from proxy.repairs.text.state import TextState

# Reading a long stretch again is what could make the time quadratic.
_MOST_SECOND_LOOKS = 8
_SHORT = 512


class MarkupReader:
    """Tries the formats that an opener may begin, and passes on calls, failed calls or text."""

    def __init__(self, state: TextState) -> None:
        self._state = state
        self._channels = state.channels
        self._parse: Parse | None = None  # the one that is being read
        self._second_looks = 0
        self._shows_markup = False  # the answer has held some as text
        self._delivered = False

    @property
    def is_open(self) -> bool:
        """Markup is being read, and has not come to its closer. Behind that, only a doubled one is waited for."""
        parse = self._parse
        if parse is None:
            return False
        closers = parse.format.closer or parse.format.call.close
        is_between_calls = self._delivered and parse.name is None
        return not (is_between_calls and parse.cursor.text.rstrip().endswith(closers))

    def standing(self) -> Standing:
        state = self._state
        standing = judge_markup(state.position, shows_markup=self._shows_markup)
        is_thought = self._channels.is_reasoning and standing is Standing.IF_LAST_AND_LONG
        return Standing.IF_LAST if is_thought else standing

    def read(self, mark: Mark) -> Reading[bool]:
        """Tell whether any text was read. If not, the cursor is where it was."""
        state = self._state
        standing = self.standing()
        parses = [self._new_parse(row, standing) for row in mark.opens_calls]
        for parse in parses:
            if (yield from self._read_parse(parse, mark.spelling, standing)):
                return True
        if not self._may_fail(standing) or mark.opens_calls[0].ambiguous:
            return False
        gap = yield from state.cursor.gap(len(mark.spelling))
        after = yield from state.cursor.peek(gap + 1 - len(mark.spelling), len(mark.spelling))
        goes_on_below = "\n" in mark.spelling + after and after.strip()
        if not (goes_on_below or after[-1:] in ("{", "[")):
            return False  # it is a word
        state.cursor.at += len(mark.spelling)
        yield from self._read_broken_call(parses[0], standing, mark.spelling)
        return True

    def read_message_body(self, row: Format, recipient: str, standing: Standing) -> Reading[bool]:
        """Read the call whose header the cursor has just passed. The header stays text if the call does."""
        cursor = self._state.cursor
        header = cursor.take()
        cursor.put_back(header)
        cursor.at += len(header)
        parse = self._new_parse(row.body or row, standing)
        if row.body is None:
            parse.named(recipient)
        was_read = yield from self._read_parse(parse, header.strip(), standing)
        if not was_read:
            self._state.keep(len(header))
        return was_read

    def read_first(self) -> Reading[None]:
        """In some formats the prompt holds the opener, so the answer may begin with a tool's name."""
        state = self._state
        if state.request.wants_json:
            return
        for row in state.profile.dialect.formats:
            begins_with_name = row.bare and row.grammar == "named"
            if begins_with_name and (yield from state.cursor.peek_any(tuple(state.request.callable))):
                yield from self._read_bare(row, Standing.CALL)

    def read_bare(self, mark: Mark) -> Reading[bool]:
        """Markup with no opener counts only as the whole answer or, in some formats, as a whole line."""
        state = self._state
        if state.request.wants_json or self._channels.is_reasoning:
            return False
        for row in mark.opens_bare_calls:
            if self._channels.has_content and row.bare != "line":
                continue
            standing = self.standing()
            may_call = state.position.at_line_start and standing < Standing.TEXT
            if may_call and (yield from self._read_bare(row, standing)):
                return True
        return False

    def _new_parse(self, row: Format, standing: Standing) -> Parse:
        """Markup that is only shown is read all the same, or an opener inside it would seem to begin a call."""
        state = self._state
        may_call = standing is not Standing.TEXT and state.context.allows(Repair.TOOL_MARKUP)
        return Parse(state.cursor, row, state.request.callable if may_call else {}, state.request.offered_name)

    def _may_fail(self, standing: Standing) -> bool:
        """It stands so plainly where a call does that the model meant one, even if it can't be read."""
        state = self._state
        wants_calls = bool(state.request.callable) and state.context.allows(Repair.TOOL_MARKUP)
        return wants_calls and standing <= Standing.INTRODUCED and not self._channels.is_reasoning

    def _read_parse(self, parse: Parse, opener: str, standing: Standing) -> Reading[bool]:
        state = self._state
        self._parse = parse
        self._delivered = False
        items: list[Markup] = []

        def deliver(item: Markup) -> None:
            items.append(item)
            self._deliver(item, parse, standing)

        try:
            yield from read_section(parse, deliver)
            if parse.format.echoed and (yield from state.cursor.accept("".join(it.raw for it in items)[len(opener) :])):
                deliver(Markup(state.cursor.take(), items[-1].name))
        except Mismatch:
            raw = state.cursor.take()
            state.cursor.put_back(raw)
            if parse.committed and not (self._is_only_a_draft(raw, standing) and self._looks_again(raw)):
                state.cursor.at += len(raw)
                if (yield from is_last(state.cursor, 0, state.lexicon.end_tokens)) and not state.cursor.exhausted:
                    return self._keep_cut_call(parse, "", standing)  # only an end token stopped it
                yield from self._read_broken_call(parse, standing)
                return True
            return self._delivered
        except Cut:
            return self._keep_cut_call(parse, opener, standing) or self._delivered
        finally:
            self._parse = None
        return True

    def _read_bare(self, row: Format, standing: Standing) -> Reading[bool]:
        state = self._state
        cursor = self._state.cursor
        parse = self._new_parse(row, standing)
        parse.bare = True
        items: list[Markup] = []
        stands_alone = False
        try:
            yield from read_section(parse, items.append)
            stands_alone = yield from self._nothing_follows(row)
        except Mismatch:
            pass
        except Cut:
            if parse.name or items:
                state.cut_call = True
        raw = "".join(item.raw for item in items)
        if stands_alone:
            end = state.offset - len(raw)
            for item in items:
                end += len(item.raw)
                self._deliver(item, parse, standing, end)
        elif parse.committed:
            self._channels.text(raw + self._without_end_token(cursor.take()))
        else:
            cursor.put_back(raw)
        return stands_alone or parse.committed

    def _nothing_follows(self, row: Format) -> Reading[bool]:
        """In the answer or, where the format asks no more, on the line."""
        cursor = self._state.cursor
        gap = yield from cursor.gap()
        if row.bare == "line" and "\n" in cursor.text[cursor.at : cursor.at + gap]:
            return True
        if (yield from is_last(cursor, 0, ())):
            return True
        return bool((yield from cursor.peek_any(self._state.lexicon.end_tokens, gap)))

    def _deliver(self, item: Markup, parse: Parse, standing: Standing, end: int | None = None) -> None:
        state = self._state
        channels = self._channels
        if self._swallowed_the_closer(item.raw, parse.format) and self._looks_again(item.raw):
            state.cursor.put_back(item.raw)
            raise Mismatch
        self._delivered = True
        is_one_line = item.call is not None and "\n" not in item.raw
        if is_one_line and standing is Standing.IF_LAST_AND_LONG:
            parse.tools = {}
        if item.name not in parse.tools:
            arguments = item.call.arguments if item.call else None
            self._keep(FailedCall(item.raw, item.name, arguments, is_closer=item.call is None), standing)
            return
        if state.request.thinking and channels.mode is Mode.UNDECIDED and channels.has_content:
            state.context.count(Repair.REASONING)
            channels.decide(Mode.REASONING)
        if item.is_doubtful:
            standing = max(standing, Standing.IF_LAST)
        elif is_one_line and standing is Standing.CALL and not parse.bare:
            # A sentence's subject would stand a space away from the full stop before it.
            standing = Standing.CALL if state.position.tail.endswith(".") else Standing.UNLESS_IN_SENTENCE
        state.position.note_leak()
        channels.call(FoundCall(item.raw, item.call, parse.format.ids, standing, end or state.offset))

    def _keep(self, failed: FailedCall, standing: Standing) -> None:
        state = self._state
        raw = failed.raw
        if self._may_fail(standing):
            self._channels.fail(failed)
            state.position.note_leak()
        elif standing <= Standing.INTRODUCED:
            self._channels.text(raw)
            state.position.note_leak()
        else:
            self._shows_markup = True
            self._channels.text(raw)
            state.position.unread.append(SHOWN_MARKUP)

    def _read_broken_call(self, parse: Parse, standing: Standing, opener: str = "") -> Reading[None]:
        """What follows, up to a closer that ends its line, may still be that call's arguments."""
        state = self._state
        cursor = self._state.cursor
        row = parse.format
        closers = () if row.grammar == "messages" else row.closer or row.call.close
        limits = [*state.lexicon.end_tokens, *state.lexicon.reasoning_closers, opener]
        if not closers:
            limits += row.closer
        with contextlib.suppress(Cut):
            while marks := tuple(filter(None, (*closers, *limits))):
                _, found = yield from cursor.until(marks)
                if found not in closers:
                    cursor.step_back(len(found))
                    break
                if (yield from cursor.peek()) in ("", "\n", "\r", "<", " "):
                    break
        self._keep(FailedCall(cursor.take(), parse.name), standing)

    def _after_closers(self, raw: str) -> Iterator[str]:
        if self._channels.mode is not Mode.CONTENT:
            for closer in self._state.lexicon.reasoning_closers:
                if closer in raw:
                    yield raw.partition(closer)[2]

    def _is_only_a_draft(self, raw: str, standing: Standing) -> bool:
        """What it took may hold the end of the reasoning, or of the fence or quotation around it."""
        may_hide_an_end = standing > Standing.INTRODUCED or self._channels.is_reasoning
        return may_hide_an_end or next(self._after_closers(raw), None) is not None

    def _swallowed_the_closer(self, raw: str, row: Format) -> bool:
        """A draft that was left unfinished runs on over the end of the reasoning and into the real call."""
        return any(opener in after for after in self._after_closers(raw) for opener in row.openers())

    def _keep_cut_call(self, parse: Parse, opener: str, standing: Standing) -> bool:
        state = self._state
        raw = state.cursor.take()
        is_meant = parse.name in parse.tools or (parse.name is None and bool(parse.tools))
        only_opener = not parse.name and raw.strip() in (opener, "")
        hides_closer = next(self._after_closers(raw), None) is not None
        is_shown = standing > Standing.INTRODUCED and (state.position.is_enclosed or not parse.committed)
        may_be_text = hides_closer or is_shown or standing is Standing.TEXT
        if only_opener or (may_be_text and self._looks_again(raw)):
            if not (only_opener or hides_closer):
                self._shows_markup = True
            state.cursor.put_back(raw)
            return False
        raw = self._without_end_token(raw)
        if parse.committed and raw.rstrip().endswith(parse.format.closer or parse.format.call.close):
            self._keep(FailedCall(raw, parse.name), standing)  # the model closed it, but some string in it never ends
        else:
            if is_meant:
                state.cut_call = True
            if parse.committed and self._may_fail(standing):
                self._channels.fail(FailedCall(raw, parse.name))
            else:
                self._channels.text(raw)
        return True

    def _looks_again(self, raw: str) -> bool:
        if len(raw) > _SHORT:
            self._second_looks += 1
        return self._second_looks <= _MOST_SECOND_LOOKS

    def _without_end_token(self, raw: str) -> str:
        """Put back an end token that is the very last thing, for the reader of tokens."""
        cursor = self._state.cursor
        if cursor.closed and cursor.exhausted:
            for token in self._state.lexicon.end_tokens:
                if raw.rstrip().endswith(token):
                    kept = raw.rstrip().removesuffix(token)
                    cursor.put_back(raw[len(kept) :])
                    return kept
        return raw
