"""What the repairs need to know about a model: its family, merged with rules and discovery."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from proxy.models.schema import Format, IdStyle, Thinking
from proxy.repairs.names import Repair


@dataclass(frozen=True, eq=False)
class Dialect:
    """How a model writes. Models that write alike share one, and with it the lexicons built from it."""

    stop: tuple[str, ...] = ()
    strip: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    wrappers: tuple[str, ...] = ()  # residue that stands around words in the middle of a sentence
    engine_stop: tuple[str, ...] = ()  # end tokens at which the engine is known to stop by itself
    at_edges: tuple[str, ...] = ("<s>", "</s>")  # also ordinary markup, so residue only at the very start or end
    thinking: Thinking | None = None
    formats: tuple[Format, ...] = ()
    other_formats: tuple[Format, ...] = ()  # unmistakable for any model
    other_thinking: tuple[Thinking, ...] = ()
    likely_stop: tuple[str, ...] = ()  # well-known end tokens, for a model whose own are unknown

    @cached_property
    def message_format(self) -> Format | None:
        return next((row for row in self.formats if row.grammar == "messages"), None)

    @cached_property
    def may_begin_unmarked(self) -> bool:
        """Plain words at the start of an answer may be reasoning, a header or a tool's name."""
        thinking = self.thinking
        if thinking and (thinking.wordy or thinking.prefilled != "never"):
            return True
        if thinking and thinking.after_tool_result not in (None, "never"):
            return True
        return any(row.grammar == "messages" or (row.grammar == "named" and row.bare) for row in self.formats)

    @cached_property
    def ids(self) -> IdStyle:
        return self.formats[0].ids if self.formats else "random"


@dataclass(eq=False)
class Profile:
    """One model's dialect, and the rules and limits that hold for it."""

    dialect: Dialect = field(default_factory=Dialect)
    family: str | None = None
    off: frozenset[Repair] = frozenset()
    prefill_is_certain: bool = False  # a rule or the rendered template says so, not just the family
    missing_finish: Literal["length", "stop"] = "length"
    reasoning_field: str = "reasoning_content"
    protocol: Literal["auto", "chat", "native"] = "auto"
    retries: int = 2
    max_context: int = 65536
    held_limit: int = 1 << 24
    event_limit: int = 1 << 25
    plain_answers: set[bool | None] = field(default_factory=set)  # thinking switches seen to give no tags
