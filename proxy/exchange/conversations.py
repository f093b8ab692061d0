"""Which requests continue which, and where a prompt differs from the one before it. It keeps hashes, and no text."""

import itertools
from array import array
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from proxy.repairs.request.roles import leading_system
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_objects

MOST_CONVERSATIONS = 1024
MOST_HASHES = 1 << 20

_FIRST_TURNS = 2  # a question and the model's answer, which no other conversation shares


class Outline(NamedTuple):
    """A chat request, as a hash of each part."""

    tools: Sequence[int]
    system: Sequence[int]  # the leading messages
    turns: Sequence[int]
    user_turns: int

    @classmethod
    def of(cls, chat: JsonObject) -> "Outline":
        messages = as_objects(chat.get("messages"))
        system = leading_system(messages)
        turns = messages[len(system) :]
        user_turns = sum(message.get("role") == "user" for message in turns)
        return cls(_hashes(as_objects(chat.get("tools"))), _hashes(system), _hashes(turns), user_turns)

    @property
    def size(self) -> int:
        return len(self.tools) + len(self.system) + len(self.turns)


@dataclass(slots=True, eq=False)
class Conversation:
    number: int
    outline: Outline  # of its latest request
    request_number: int = 0
    prompt_tokens: int | None = None
    signs: tuple[int, ...] = ()  # by which it is found


class Conversations:
    def __init__(self) -> None:
        self._by_sign: dict[int, Conversation] = {}
        self._by_age: OrderedDict[Conversation, None] = OrderedDict()
        self._numbers = itertools.count(1)
        self._size = 0

    def find(self, owner: Hashable, outline: Outline) -> Conversation | None:
        """Return the one that this request continues or repeats. `owner` stands for the key, engine and model."""
        setting = hash((*outline.tools, *outline.system))
        beginnings = _beginnings(owner, outline)
        for length in reversed(range(1, len(beginnings) + 1)):
            beginning = beginnings[length - 1]
            if found := self._by_sign.get(hash((beginning, setting))):
                return found
            # A request for a title has the same first message, and is another conversation.
            if len(beginnings) > 1 and (found := self._by_sign.get(beginning)):
                return found
        return None

    def note(self, owner: Hashable, outline: Outline, conversation: Conversation | None) -> Conversation:
        """Make this request the latest of its conversation, or the first of a new one."""
        if conversation is None:
            conversation = Conversation(next(self._numbers), outline)
        self._forget(conversation)
        conversation.outline = outline
        beginnings = _beginnings(owner, outline)
        setting = hash((*outline.tools, *outline.system))
        latest = [sign for last in beginnings[-1:] for sign in (last, hash((last, setting)))]
        conversation.signs = (*latest, *beginnings[_FIRST_TURNS - 1 : _FIRST_TURNS])
        self._by_sign.update(dict.fromkeys(conversation.signs, conversation))
        self._by_age[conversation] = None
        self._size += outline.size
        while len(self._by_age) > MOST_CONVERSATIONS or self._size > MOST_HASHES:
            self._forget(next(iter(self._by_age)))
        return conversation

    def _forget(self, conversation: Conversation) -> None:
        if conversation not in self._by_age:
            return
        del self._by_age[conversation]
        self._size -= conversation.outline.size
        for sign in conversation.signs:
            if self._by_sign.get(sign) is conversation:
                del self._by_sign[sign]


def first_difference(earlier: Outline, later: Outline) -> str | None:
    """Return None if the later request only adds messages."""
    if earlier.system != later.system:
        return "the system text changed"
    if earlier.tools != later.tools:
        return _difference_in_tools(set(earlier.tools), set(later.tools))
    for place, (before, now) in enumerate(zip(earlier.turns, later.turns, strict=False)):
        if before != now:
            return f"message {len(later.system) + place + 1} changed"
    return "messages were taken back" if len(later.turns) < len(earlier.turns) else None


def _difference_in_tools(earlier: set[int], later: set[int]) -> str:
    if earlier == later:
        return "the tools changed their order"
    if earlier < later:
        return "a tool was added"
    return "a tool was removed" if later < earlier else "a tool changed"


def _hashes(parts: list[JsonObject]) -> Sequence[int]:
    return array("q", [hash(codec.dumps(part)) for part in parts])


def _beginnings(owner: Hashable, outline: Outline) -> list[int]:
    """Return a hash of the first turn, one of the first two, and so on."""
    return list(itertools.accumulate(outline.turns, lambda before, turn: hash((before, turn)), initial=hash(owner)))[1:]
