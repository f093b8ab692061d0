"""llama-server may throw a whole answer away over one invalid byte. Its error holds the text, or a request avoids it.

An engine that we don't know may be a gateway in front of it, so this is read for those too.
"""

import re
from dataclasses import dataclass

from proxy.repairs.pieces import Piece, Reason, Reasoning, Text
from proxy.wire.failure import Failure

# A parser that accepts anything. It works on the two completion endpoints only.
NO_PARSER = {"chat_parser": '{"parsers":[{"type":"epsilon"}],"rules":{},"root":0}'}
# Under this grammar, a byte that forms no character is never sampled.
ANY_TEXT = {"grammar": "root ::= .*"}

_WITH_TEXT = re.compile(r"Failed to parse input at pos (\d{1,12}): ?(.*)", re.S)
_WITHOUT_TEXT = re.compile(r"does not match the expected .{0,80}format")
_LEADING_TAG = re.compile(r"\s*(?:<[^<>\s]{1,40}>(?:\w+(?:<[^<>\s]{1,40}>|\n))?|\[[A-Z]{1,20}\])")
_CLOSER = re.compile(r"</[\w:]*think[\w:]*>|\[/THINK\]|<channel\|>|<\|END_THINKING\|>|<\|end\|>")
_CHARACTERS_PER_TOKEN = 2.5  # fewer than most text has, so an estimate errs toward `length`


@dataclass(frozen=True)
class Abort:
    text: str | None = None
    position: int = 0  # how much the parser had read, the template's part included

    @property
    def follows_parsed_text(self) -> bool:
        """Reasoning or calls that were parsed before the bad byte are missing from the text."""
        return self.position > len("<|im_start|>assistant\n")

    def is_whole(self, *, streamed: bool) -> bool:
        """Without a template, a stream fails at the bad byte itself and the rest is never generated."""
        if self.text is None:
            return False
        is_cut = streamed and self.position == 0 and self.text.endswith("\ufffd")
        return not is_cut

    def all_text(self, reasoning: str) -> str:
        """Return all that the model wrote. The error's text may lack the reasoning."""
        text = self.text or ""
        return text if reasoning.strip() in text else reasoning + text

    def reason(self, tokens: int | None, limit: int | None) -> Reason:
        """The error does not say why generation ended, so the length of its text must."""
        if limit is None:
            return "stop"
        if tokens is None:
            return "length" if len(self.text or "") >= limit * _CHARACTERS_PER_TOKEN else "stop"
        return "length" if tokens >= limit - 1 - limit // 50 else "stop"  # a text may tokenize shorter than it was made


def abort_in(failure: Failure) -> Abort | None:
    if found := _WITH_TEXT.match(failure.message):
        return Abort(found[2], int(found[1]))
    return Abort() if _WITHOUT_TEXT.search(failure.message) else None


def unsent_part(text: str, content: str, thoughts: str) -> list[Piece] | None:
    """Return what the error's text holds beyond the deltas, or None if the two don't fit together."""
    pieces: list[Piece] = []
    if thoughts.strip():
        tag = _LEADING_TAG.match(text)
        rest = _after(text[tag.end() :], thoughts) if tag else None
        if rest is None and not content:
            rest = _after(text, thoughts)
        if rest is not None:
            closer = _CLOSER.search(rest)
            if closer is None:
                return [Reasoning(rest)]
            pieces = [Reasoning(rest[: closer.start()])]
            text = rest[closer.end() :].lstrip("\n")
    unsent = _after(text, content)
    return None if unsent is None else [*pieces, Text(unsent)]


def _after(text: str, sent: str) -> str | None:
    """Return what follows `sent`. The engine trims white space from deltas, but not from its error."""
    if text.startswith(sent):
        return text[len(sent) :]
    core = sent.strip()
    text = text.lstrip()
    if not text.startswith(core):
        return None
    return text[len(core) :].removeprefix(sent[len(sent.rstrip()) :])
