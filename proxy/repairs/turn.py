"""One choice of one answer, from its first token to its finish reason."""

from functools import partial

from proxy.repairs.block_ends import BlockEnds
from proxy.repairs.calls.calls import Calls, WholeCall
from proxy.repairs.calls.ids import CallIds
from proxy.repairs.context import Context
from proxy.repairs.names import Repair, TextChannel
from proxy.repairs.pieces import (
    BlockEnd,
    BlockStart,
    CallFragment,
    Emptied,
    FastPath,
    Finish,
    Opaque,
    Piece,
    Reason,
    Reasoning,
    Text,
    Token,
)
from proxy.repairs.repetition import RepetitionWatch
from proxy.repairs.request_info import RequestInfo
from proxy.repairs.text.channels import Channels, FailedCall, FoundCall, Mode
from proxy.repairs.text.lexicon import Purpose, lexicon_for
from proxy.repairs.text.reader import TextReader
from proxy.repairs.text.state import TextState
from proxy.wire import codec
from proxy.wire.codec import JsonObject
from proxy.wire.failure import Failure, engine_failure


def too_much_held(limit: int) -> Failure:
    return engine_failure("held_text_too_large", f"The model wrote more than {limit} characters that had to be held.")


def _deliver(calls: Calls, context: Context, channel: TextChannel, found: FoundCall) -> None:
    context.count_at(Repair.TOOL_MARKUP, channel, found.end - len(found.raw), found.end)
    if found.call:
        calls.from_markup(found.call, found.ids)


def _feed_plain_reasoning(reader: TextReader, repetition: RepetitionWatch, text: str) -> str | None:
    """A token at which a loop may come to light is not taken, since the answer would have to look at it."""
    free = None if reader.holding_text or repetition.is_due(text) else reader.feed_plain(text)
    if free:
        repetition.feed(free)
    return free


def _hand_on_event(cause: Token, pieces: list[Piece]) -> bool:
    """Give its event to the first piece of its kind, unless one has it already. Tell whether one has it now."""
    if cause.event is not None and any(piece.event is cause.event for piece in pieces):
        return True
    for piece in pieces:
        if type(piece) is type(cause):
            piece.event = cause.event
            return True
    return False


def _purpose_of(request: RequestInfo) -> Purpose:
    if request.raw:
        return "raw"
    return "json" if request.wants_json else "chat"


def _echoed_prompt(request: RequestInfo, choice: int) -> str | None:
    """Return None if the answer repeats no prompt, and nothing if that prompt is no text."""
    if request.echo is None:
        return None
    prompt = choice // request.choices
    return request.echo[prompt] if 0 <= prompt < len(request.echo) else ""


class Turn:
    """Reads the text and orders the calls of one choice, and tells what the model has said."""

    def __init__(self, context: Context, choice: int, ids: CallIds) -> None:
        request = context.request
        self._context = context
        self._choice = choice
        self._out: list[Piece] = []
        self._held_length = 0
        self._has_open_whole_call = False
        self.needs_attention = False  # something has happened that the answer must look at
        self.ended_itself = False  # the model chose to stop, whatever became of its last call
        self.has_other_output = False  # such as a hosted tool's call
        self.other_items: list[JsonObject] = []  # the engine's last word on such output, where it gives one
        self.repetition = RepetitionWatch()
        self.calls = Calls(context, ids, self._out)
        self._block_ends = BlockEnds(self.calls, self._out)
        self.content = self._reader(_purpose_of(request), _echoed_prompt(request, choice))
        self._channels = self.content.channels
        self._content_state = self.content.state
        self.thoughts: TextReader | None = None  # reads the engine's own reasoning field

    @property
    def has_begun(self) -> bool:
        return self.content.has_begun or self.thoughts is not None or self.calls.has_native

    @property
    def has_ended(self) -> bool:
        """An end token has ended it."""
        return self._content_state.ended_at is not None

    @property
    def runs_on(self) -> bool:
        return self._content_state.runs_on and not self.calls.in_progress

    @property
    def has_content(self) -> bool:
        return self._channels.has_content

    @property
    def failed_calls(self) -> list[FailedCall]:
        """The markup that the text ends in, which stands where calls do and is none."""
        return self._channels.failed_calls

    @property
    def whole_calls(self) -> list[WholeCall]:
        return self.calls.delivered

    @property
    def has_calls(self) -> bool:
        return self.calls.count > 0

    @property
    def has_native_calls(self) -> bool:
        return self.calls.has_native

    @property
    def is_looping(self) -> bool:
        return self.repetition.is_looping

    @property
    def is_reasoning(self) -> bool:
        """Its content has opened a reasoning tag, and not closed it."""
        return self._channels.is_reasoning

    @property
    def written_content(self) -> str | None:
        """As the engine sent it, markup included. None if that can't be told exactly."""
        return None if self.content.holds_half_character else self.content.received

    @property
    def written_reasoning(self) -> str | None:
        """As the engine sent it in a field of its own."""
        return self.thoughts.received if self.thoughts else ""

    @property
    def content_before_end(self) -> str:
        """The written content, without what the engine sent from an end token on."""
        return (self.content.received or "")[: self._content_state.ended_at]

    def feed(self, piece: Piece) -> list[Piece]:
        if type(piece) is Text:
            return self._read_text(piece, self.content)
        if type(piece) is Reasoning:
            return self._read_text(piece, self.thoughts or self._begin_thoughts())
        if type(piece) is CallFragment:
            fast_path = self.calls.fast_path_for(piece)
            free = fast_path(piece.arguments) if fast_path else None
            if free is not None:
                return [self.calls.release(piece, free)]
            self._pause()
            self._read_fragment(piece)
            return self._take(piece)
        if type(piece) is BlockStart:
            return self._start_block(piece)
        if type(piece) is BlockEnd:
            self._note_other_item(piece)
            return self._put_behind_text(piece)
        if type(piece) is Opaque and piece.block:
            return self._put_behind_text(piece)
        return [piece]

    def fast_path_after(self, token: Token) -> FastPath | None:
        """Return what takes the text of further tokens like this one, which has been fed. `release` must follow."""
        if isinstance(token, CallFragment):
            return self.calls.fast_path_for(token)
        reader = self.content if type(token) is Text else self.thoughts
        if reader is None or token.restates or token.block is not reader.block:
            return None
        return partial(_feed_plain_reasoning, reader, self.repetition) if reader.frees_reasoning else reader.feed_plain

    def release(self, token: Token, free: str) -> list[Piece]:
        """Return what stands for a token whose text took the fast path."""
        if isinstance(token, CallFragment):
            return [self.calls.release(token, free)]
        if not free or (type(token) is Text and self.content.reasons):
            emptied = Emptied(token.choice, token.event, token.block)
            return [emptied, Reasoning(free, token.choice)] if free else [emptied]
        if free == token.text:
            return [token]
        return [type(token)(free, token.choice, token.event, block=token.block)]

    def finish(self, given: Finish | None) -> tuple[list[Piece], Reason]:
        """Release all that is held, and return it with the finish reason that fits."""
        for reader in self._readers():
            reader.settle()
        reason = given.reason if given else None
        at_limit = given is not None and given.at_limit
        if self.has_ended:
            reason = "stop"
            at_limit = False
        has_cut_call = self._content_state.cut_call
        self.ended_itself = (reason or self._context.profile.missing_finish) in ("stop", "tool_calls") and not at_limit
        natural = self.ended_itself and not has_cut_call
        has_sign_of_cut = reason is not None or at_limit or has_cut_call
        self._close(natural=natural, may_be_cut=has_sign_of_cut and not natural)
        self.content.learn(natural=natural and not self.has_calls)
        return self._take(), self._fitting_reason(reason, natural=natural)

    def _fitting_reason(self, given: Reason | None, *, natural: bool) -> Reason:
        if given in ("content_filter", "length"):
            return given
        if self._content_state.cut_call or self.calls.incomplete:
            return "length"
        if self.has_calls:
            return "tool_calls"
        return "stop" if natural else "length"

    def abandon(self) -> list[Piece]:
        """Release all that is held, because the response broke off."""
        for reader in self._readers():
            reader.settle()
        self._close(natural=False, may_be_cut=True)
        return self._take()

    def _readers(self) -> tuple[TextReader, ...]:
        return (self.thoughts, self.content) if self.thoughts else (self.content,)

    def _reader(self, purpose: Purpose, echo: str | None = None) -> TextReader:
        context = self._context
        name: TextChannel = "reasoning" if purpose == "reasoning" else "content"
        lexicon = lexicon_for(context.profile.dialect, purpose, bool(context.request.callable), context.profile.off)
        # Not a bound method: a cycle would keep each request's memory until the collector came.
        deliver = partial(_deliver, self.calls, context, name)
        channels = Channels(self._out, deliver, Mode.REASONING if purpose == "reasoning" else Mode.CONTENT)
        return TextReader(TextState(context, lexicon, channels, name), echo)

    def _begin_thoughts(self) -> TextReader:
        self.thoughts = self._reader("reasoning")
        self._content_state.engine_reasons = True
        return self.thoughts

    def _read_text(self, piece: Text | Reasoning, reader: TextReader) -> list[Piece]:
        text = piece.text
        if not text:
            return [piece]
        if piece.restates and self.has_begun:
            text = reader.new_part_of(text)
        free = reader.feed_plain(text)
        if free is piece.text and piece.block is reader.block and not reader.reasons:
            return [piece]
        if free is None and self.thoughts is None and reader.feed_plain_opening(text):
            free = text
            self.needs_attention = True
        if free is None:
            return self._read_closely(piece, reader, unread=text)
        if piece.block is not reader.block:
            return self._read_closely(piece, reader, freed=free)
        if reader.reasons:
            self.repetition.feed(free)
            if self.is_looping:
                self.needs_attention = True
        return self.release(piece, free)

    def _read_closely(
        self, piece: Text | Reasoning, reader: TextReader, *, unread: str = "", freed: str = ""
    ) -> list[Piece]:
        before: list[Piece] = []
        if reader is self.thoughts:
            self._channels.decide(Mode.CONTENT)
            self.content.read_closely()  # its next text ends this reasoning
        elif self.thoughts:
            self._leave_thoughts(for_good=not piece.text.isspace())
        if self._block_ends.waiting:
            self._release_block_ends(force=piece.block is not reader.block and reader is self.thoughts)
            before = self._take()
        reader.block = piece.block
        if freed:
            self._out.append(Reasoning(freed) if reader.reasons else Text(freed))
        if unread:
            self._count_held(reader.feed(unread))
        self._release_block_ends()
        return before + self._take(piece)

    def _start_block(self, start: BlockStart) -> list[Piece]:
        kind = start.block.kind
        if kind in ("call", "other"):
            self._pause()
        if kind == "other":
            self.has_other_output = True
        self._release_block_ends(force=kind != "text")
        return [*self._take(), start]

    def _note_other_item(self, end: BlockEnd) -> None:
        is_item = end.block.kind == "other" and not end.block.parent
        if is_item and end.body:
            self.other_items.append(end.body)

    def _put_behind_text(self, piece: BlockEnd | Opaque) -> list[Piece]:
        self._block_ends.waiting.append(piece)
        self._release_block_ends()
        return self._take()

    def _read_fragment(self, fragment: CallFragment) -> None:
        if self._has_open_whole_call:
            self.calls.end_last(may_be_cut=False)
        self.calls.feed(fragment)
        self._block_ends.note_call(fragment)
        # Only the finish tells whether a call with no arguments was cut.
        self._has_open_whole_call = fragment.is_whole and not fragment.arguments
        if fragment.is_whole and fragment.arguments:
            self.calls.end_last(may_be_cut=False)
        self._count_held(len(fragment.arguments) if isinstance(fragment.arguments, str) else 0)

    def _pause(self) -> None:
        """Something other than text has come, so text that was held belongs before it."""
        self._leave_thoughts(for_good=True)
        if not self.content.is_in_markup:
            self.content.settle()
            self._channels.decide(Mode.CONTENT)
            self._channels.settle_doubtful()

    def _leave_thoughts(self, *, for_good: bool) -> None:
        if self.thoughts:
            self.thoughts.settle()
            if for_good:
                self.thoughts.channels.reject_doubtful()

    def _release_block_ends(self, *, force: bool = False) -> None:
        if not self._block_ends.waiting:
            return
        readers = {"text": self.content, "reasoning": self.thoughts}
        kinds_with_held_text = [kind for kind, reader in readers.items() if reader and reader.holding]
        self._block_ends.release(kinds_with_held_text, force=force)
        if self._block_ends.waiting:
            for reader in self._readers():
                reader.read_closely()

    def _count_held(self, length: int) -> None:
        self._held_length = 0 if self._out else self._held_length + length
        if self._held_length > self._context.profile.held_limit:
            raise too_much_held(self._context.profile.held_limit)

    def _take(self, cause: Token | None = None) -> list[Piece]:
        """Return what has come out, of which one piece stands for the event of `cause`."""
        pieces = self._out.copy()
        self.needs_attention = True
        if not (pieces or cause):
            return pieces
        self._out.clear()
        for piece in pieces:
            piece.choice = self._choice
            if type(piece) is Text:
                piece.block = self.content.block
            elif type(piece) is Reasoning:
                piece.block = self.thoughts.block if self.thoughts else None
                self.repetition.feed(piece.text)
        if cause is None or _hand_on_event(cause, pieces):
            return pieces
        if isinstance(cause, CallFragment) and cause.event is None:
            return pieces
        # The event may carry logprobs or usage, so it is still written.
        return [Emptied(self._choice, cause.event, cause.block), *pieces]

    def _close(self, *, natural: bool, may_be_cut: bool) -> None:
        if not (natural or self._content_state.cut_call):
            self._channels.distrust_calls()
        for reader in self._readers():
            reader.channels.close(natural=natural, has_calls=self.has_calls)
        is_empty = not (self.has_content or self.has_calls)
        if natural and is_empty and self._context.request.wants_json:
            self._take_json_from_reasoning()
        self.calls.close(may_be_cut=may_be_cut)
        self._release_block_ends(force=True)

    def _take_json_from_reasoning(self) -> None:
        """Some engines apply the schema from the first token on, and then take all that for reasoning."""
        text = (self.written_reasoning or "").strip()
        if text.startswith(("{", "[")) and codec.is_json(text) and self._context.allows(Repair.REQUESTED_JSON):
            self._context.count(Repair.REQUESTED_JSON)
            self._channels.text(text)
