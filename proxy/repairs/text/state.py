"""The state that the readers of one channel of text share."""

from proxy.models.grammars.cursor import Cursor
from proxy.repairs.context import Context
from proxy.repairs.names import Repair, TextChannel
from proxy.repairs.text.channels import Channels, Mode
from proxy.repairs.text.lexicon import Lexicon
from proxy.repairs.text.position import Position

_MOST_REMEMBERED = 1 << 22  # characters; beyond any real answer, so an endless stream takes no more memory
_MOST_UNSCANNED = 1 << 15  # or one mark after a long answer would hold up other streams


class TextState:
    """The text that has come, how far it is read, and what its marks have shown so far."""

    def __init__(self, context: Context, lexicon: Lexicon, channels: Channels, name: TextChannel) -> None:
        self.context = context
        self.request = context.request
        self.profile = context.profile
        self.lexicon = lexicon
        self.channels = channels
        self.cursor = Cursor()
        self.position = Position(in_json=self.request.wants_json)
        self.received: list[str] | None = []  # the engine's text, as it came; None once there was too much
        self.ended_at: int | None = None  # where an end token has ended the turn
        self.runs_on = False  # and the engine went on talking
        self.engine_reasons = False  # the engine sent a reasoning field, so content is content
        self.keeps_tokens = False  # the answer has shown one as text, or repeats a prompt of unknown length
        self.has_leaked = False
        self.cut_call = False  # the text ended inside a call
        self.length = 0
        self._name = name
        self._scanned = 0

    @property
    def offset(self) -> int:
        """The cursor's place in the engine's text."""
        return self.length - len(self.cursor.text) + self.cursor.at

    def receive(self, text: str) -> None:
        self.length += len(text)
        if self.length > _MOST_REMEMBERED:
            self.received = None
        elif self.received is not None:
            self.received.append(text)
        if self.length - self._scanned > _MOST_UNSCANNED:
            self._scanned = self.length
            self.position.read_whole_lines()

    def keep(self, length: int) -> None:
        """Pass on what was read, and `length` more characters, as text."""
        text = self.cursor.take(length)
        self.position.unread.append(text)
        self.channels.text(text)

    def drop(self, length: int, repair: Repair) -> None:
        """Leave out what was read, and `length` more characters."""
        dropped = len(self.cursor.take(length))
        self.count(repair, self.offset - dropped, self.offset)

    def count(self, repair: Repair, start: int, end: int) -> None:
        self.context.count_at(repair, self._name, start, end)

    def enter(self, mode: Mode) -> None:
        """Start a new stretch of text, which no fence or quote of the last one reaches into."""
        self.channels.enter(mode)
        self.position = Position(in_json=self.request.wants_json and mode is Mode.CONTENT)
        self.keeps_tokens = False
