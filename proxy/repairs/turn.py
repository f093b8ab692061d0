"""One choice of one response, from its first token to its finish reason."""

from collections.abc import Iterator

from proxy.repairs.ask import Ask
from proxy.repairs.call_ids import CallIds
from proxy.repairs.calls import Calls
from proxy.repairs.channels import Channels, Mode
from proxy.repairs.ledger import Ledger, Repair
from proxy.repairs.lexicon import Purpose, lexicon_for
from proxy.repairs.pieces import Finish, Fragment, Piece
from proxy.repairs.profile import Profile
from proxy.repairs.scan import Scan
from proxy.repairs.text_reader import TextReader
from proxy.wire.failure import engine_failure
from proxy.wire.utf8 import CharacterJoiner, is_damaged


class Turn:
    def __init__(self, ask: Ask, profile: Profile, ledger: Ledger, ids: CallIds, echo: str | None = None) -> None:
        self._ask = ask
        self._profile = profile
        self._ledger = ledger
        self._out: list[Piece] = []
        self._held = 0
        self._joiners: dict[TextReader, CharacterJoiner] = {}
        self.calls = Calls(ask, ids, profile.dialect.ids, ledger, self._out)
        self.content = self._reader("raw" if ask.raw else "chat", Mode.CONTENT, echo)
        self.thoughts: TextReader | None = None  # the engine's own reasoning field

    @property
    def holding(self) -> bool:
        return any(reader.holding for reader in self._readers()) or any(
            joiner.held for joiner in self._joiners.values()
        )

    @property
    def has_heard(self) -> bool:
        return bool(self.content.scan.heard or self.thoughts or self.calls.has_native or self._joiners)

    @property
    def runs_on(self) -> bool:
        return self.content.scan.runs_on and not self.calls.in_progress

    def text(self, text: str) -> None:
        if text:
            if self.thoughts:
                self._leave_thoughts(for_good=not text.isspace())
            self._feed(self.content, text)

    def reasoning(self, text: str) -> None:
        if text:
            self.thoughts = self.thoughts or self._reader("reasoning", Mode.REASONING)
            self.content.scan.engine_reasons = True
            self.content.scan.channels.decide(Mode.CONTENT)
            self.content.read_closely()  # its next text ends this reasoning
            self._feed(self.thoughts, text)

    def pause(self) -> None:
        """Something other than text has come, so text that was held belongs before it."""
        self._leave_thoughts(for_good=True)
        if not self.content.markup.busy:
            self.content.settle()
            self.content.scan.channels.decide(Mode.CONTENT)

    def fragment(self, fragment: Fragment) -> None:
        self.pause()
        self.calls.feed(fragment)
        self._count_held(len(fragment.arguments) if isinstance(fragment.arguments, str) else 0)

    def take(self) -> list[Piece]:
        pieces = self._out.copy()
        self._out.clear()
        return pieces

    def finish(self, said: Finish | None, *, at_limit: bool = False) -> Finish:
        """Release all that is held, and return the finish reason that fits. `said` is the engine's."""
        self._settle()
        scan = self.content.scan
        said = "stop" if scan.ended else said
        cut = scan.cut_call or (at_limit and not scan.ended)
        natural = (said or self._profile.missing_finish) != "length" and not cut
        self._close(natural=natural, may_be_cut=said == "length")
        self.content.reasoning.learn(natural=natural and not self.calls.count)
        if scan.cut_call or self.calls.incomplete or said == "length":
            return "length"
        return "tool_calls" if self.calls.count else "stop" if natural else "length"

    def abandon(self) -> None:
        """Release all that is held, because the response broke off."""
        self._settle()
        self._close(natural=False, may_be_cut=True)

    def _readers(self) -> Iterator[TextReader]:
        return filter(None, (self.thoughts, self.content))

    def _reader(self, purpose: Purpose, mode: Mode, echo: str | None = None) -> TextReader:
        lexicon = lexicon_for(self._profile.dialect, purpose, bool(self._ask.callable), self._ledger.off)
        channels = Channels(self._out, self.calls.from_markup, mode)
        return TextReader(Scan(self._ask, self._profile, self._ledger, lexicon, channels), echo)

    def _feed(self, reader: TextReader, text: str) -> None:
        joiner = self._joiners.get(reader)
        if ((joiner and joiner.held) or is_damaged(text)) and self._ledger.note(Repair.UTF8):
            joiner = self._joiners.setdefault(reader, CharacterJoiner())
            text = joiner.feed(text)
        if text:
            self._count_held(reader.feed(text))
        if joiner and joiner.held:
            reader.read_closely()

    def _count_held(self, length: int) -> None:
        self._held = 0 if self._out else self._held + length
        if self._held > self._profile.held_limit:
            limit = self._profile.held_limit
            raise engine_failure(
                "held_text_too_large", f"The model wrote more than {limit} characters that had to be held."
            )

    def _leave_thoughts(self, *, for_good: bool) -> None:
        if self.thoughts:
            self.thoughts.settle()
            if for_good:
                self.thoughts.scan.channels.reject_drafts()

    def _settle(self) -> None:
        for reader in self._readers():
            if reader in self._joiners and (rest := self._joiners[reader].flush()):
                reader.feed(rest)
            reader.settle()

    def _close(self, *, natural: bool, may_be_cut: bool) -> None:
        if not (natural or self.content.scan.cut_call):
            self.content.scan.channels.distrust_calls()
        for reader in self._readers():
            reader.scan.channels.close(natural=natural, has_calls=bool(self.calls.count))
        self.calls.close(may_be_cut=may_be_cut)
