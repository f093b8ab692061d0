"""The state that the readers of one channel of text share."""

from proxy.models.grammars.cursor import Cursor
from proxy.repairs.ask import Ask
from proxy.repairs.channels import Channels, Mode
from proxy.repairs.ledger import Ledger, Repair
from proxy.repairs.lexicon import Lexicon
from proxy.repairs.profile import Profile
from proxy.repairs.quoting import Quoting

_MOST_REMEMBERED = 1 << 22  # characters; beyond any real answer, so an endless stream takes no more memory
_FORGOTTEN = "\0"  # no text that repeats the answer starts with this


class Scan:
    def __init__(self, ask: Ask, profile: Profile, ledger: Ledger, lexicon: Lexicon, channels: Channels) -> None:
        self.ask = ask
        self.profile = profile
        self.ledger = ledger
        self.lexicon = lexicon
        self.channels = channels
        self.cursor = Cursor()
        self.quoting = Quoting(json=ask.wants_json)
        self.heard: list[str] = []  # the engine's text, as it came
        self.ended = False  # an end token has ended the turn
        self.runs_on = False  # and the engine went on talking
        self.engine_reasons = False  # the engine sent a reasoning field, so content is content
        self.may_be_echo = False  # the text repeats a prompt, and we can't tell how far
        self.cut_call = False  # the text ended inside a call
        self._remembered = 0

    def hear(self, text: str) -> None:
        self.heard.append(text)
        self._remembered += len(text)
        if self._remembered > _MOST_REMEMBERED:
            self.heard, self._remembered = [_FORGOTTEN], 0
            self.quoting.read_whole_lines()

    def keep(self, length: int) -> None:
        """Pass on what was read, and `length` more characters, as text."""
        text = self.cursor.take(length)
        self.quoting.unread.append(text)
        self.channels.text(text)

    def drop(self, length: int, repair: Repair) -> bool:
        if not self.ledger.note(repair):
            return False
        self.cursor.take(length)
        return True

    def enter(self, mode: Mode) -> None:
        """Start a new stretch of text, which no fence or quote of the last one reaches into."""
        self.channels.enter(mode)
        self.quoting = Quoting(json=self.ask.wants_json and mode is Mode.CONTENT)
