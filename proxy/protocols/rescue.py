"""llama-server throws a whole answer away over one invalid byte. Its error holds the text."""

import re
from dataclasses import dataclass

from proxy.protocols.base import Protocol
from proxy.repairs.channels import Mode
from proxy.repairs.pieces import Finish
from proxy.wire.events import Event
from proxy.wire.failure import Failure

_WITH_TEXT = re.compile(r"Failed to parse input at pos (\d{1,12}): ?(.*)", re.S)
_WITHOUT_TEXT = re.compile(r"does not match the expected .{0,80}format")
_LEADING_TAG = re.compile(r"\s*(?:<[^<>\s]{1,40}>(?:\w+(?:<[^<>\s]{1,40}>|\n))?|\[[A-Z]{1,20}\])")
_CLOSER = re.compile(r"</[\w:]*think[\w:]*>|\[/THINK\]|<channel\|>|<\|END_THINKING\|>|<\|end\|>")
_CHARACTERS_PER_TOKEN = 2.5  # fewer than most text has, so an estimate errs toward `length`


@dataclass(slots=True)
class Abort:
    failure: Failure
    event: Event | None = None
    text: str | None = None
    position: int = 0  # how much the parser had read, the template's part included

    @property
    def follows_parsed_text(self) -> bool:
        """Reasoning or calls that were parsed before the bad byte are missing from the text."""
        return self.position > len("<|im_start|>assistant\n")

    def is_whole(self, *, streamed: bool) -> bool:
        """Without a template, a stream fails at the bad byte itself and the rest is never generated."""
        return self.text is not None and (self.position > 0 or not streamed or not self.text.endswith("\ufffd"))

    def finish(self, tokens: int | None, limit: int | None) -> Finish:
        """The error does not say why generation ended, so the length of its text must."""
        if limit is None:
            return "stop"
        if tokens is None:
            return "length" if len(self.text or "") >= limit * _CHARACTERS_PER_TOKEN else "stop"
        return "length" if tokens >= limit - 1 - limit // 50 else "stop"  # a text may tokenize shorter than it was made


def abort_in(failure: Failure, event: Event | None) -> Abort | None:
    if found := _WITH_TEXT.match(failure.message):
        return Abort(failure, event, found[2], int(found[1]))
    return Abort(failure, event) if _WITHOUT_TEXT.search(failure.message) else None


def resume(protocol: Protocol, text: str, said: Finish | None) -> bool:
    """Say what the deltas have not, and finish. False means that the answer is not whole even so."""
    turn = protocol.turns.get(0)
    if len(protocol.turns) > 1 or (turn and turn.calls.has_native):
        return False
    content = turn.content.heard if turn else ""
    thoughts = turn.thoughts.heard if turn and turn.thoughts else ""
    reasoning = ""
    if thoughts.strip():
        tag = _LEADING_TAG.match(text)
        rest = _after(text[tag.end() :], thoughts) if tag else None
        rest = _after(text, thoughts) if rest is None and not content else rest
        if rest is not None:
            closer = _CLOSER.search(rest)
            reasoning, text = (rest[: closer.start()], rest[closer.end() :].lstrip("\n")) if closer else (rest, "")
            said = said if closer or not said else "length"
    unsent = _after(text, content)
    if unsent is None:
        return False
    protocol.say(unsent, reasoning)
    if said is None:
        return False
    in_reasoning = protocol.turns[0].content.scan.channels.mode is Mode.REASONING
    protocol.conclude("length" if in_reasoning else said)
    return True


def _after(text: str, sent: str) -> str | None:
    """Return what follows `sent`. The engine trims white space from deltas, but not from its error."""
    if text.startswith(sent):
        return text[len(sent) :]
    core, text = sent.strip(), text.lstrip()
    if not text.startswith(core):
        return None
    return text[len(core) :].removeprefix(sent[len(sent.rstrip()) :])
