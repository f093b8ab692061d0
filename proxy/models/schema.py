"""The shape of a tool format and of a model family. Built-in rows and a user's YAML share it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Word = Annotated[str, Field(min_length=1, max_length=200)]
Words = Annotated[tuple[Word, ...], BeforeValidator(_one_or_many, json_schema_input_type=Word | list[Word])]
Channel = Literal["reasoning", "content"]
Prefill = Literal["never", "if_asked", "unless_off", "always"]
IdStyle = Literal["random", "nine_characters", "name_and_count"]


class Row(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Tag(Row):
    """The markup around one call or one parameter."""

    open: str = ""
    """What comes before the name."""
    name_end: Words = ()
    """What comes after the name. Without it, the name ends where name characters do."""
    attribute: str | None = None
    """The name is the value of this XML-style attribute."""
    value: str = ""
    """An optional further tag before the value."""
    skip: tuple[Word, Word] | None = None
    """The tags of a note before the value, which is left out."""
    close: Words = ()
    """What ends it. In nested parameters, `{name}` stands for the name."""


class Format(Row):
    """One way in which models write tool calls as text."""

    grammar: Literal["json", "named", "tagged", "python", "gemma", "messages"]
    """Which grammar reads it."""
    opener: Words = ()
    """What starts a section of calls."""
    closer: Words = ()
    """What ends the section. It may be missing."""
    call: Tag = Tag()
    """The markup around each call."""
    bracketed: bool = False
    """Calls stand in `[...]`, with commas between."""
    separator: str | None = None
    """What stands between calls otherwise; empty for white space."""
    loose: bool = False
    """A call's own opener counts even without the section's."""
    bare: Literal["answer", "line"] | None = None
    """It also counts with no opener, as the whole answer or on lines of its own, for the family or a rule."""
    ambiguous: bool = False
    """The opener could be ordinary text, so the format needs the family or a rule."""
    suffixed: bool = False
    """Every tag may carry one `:suffix` before its `>`."""
    echoed: bool = False
    """The model may write the section once more, without its opener."""
    ids: IdStyle = "random"
    """The form of call id that the model's template needs."""
    name_keys: Words = ("name",)
    """json: keys that may hold the name. Empty if the name is itself the only key."""
    argument_keys: Words = ("arguments", "parameters")
    """json: keys that may hold the arguments."""
    id_marker: str | None = None
    """named: what comes between the name and an id."""
    parameter: Tag = Tag()
    """tagged: the markup around each parameter."""
    trim: str = ""
    """tagged: padding to take once from each end of a value. messages: padding after a header."""
    text_flag: tuple[Word, Word] | None = None
    """tagged: the attribute and value that mark a parameter as text; others are JSON. Else the schema decides."""
    nested: bool = False
    """tagged: parameters hold parameters."""
    checks_keys: bool = False
    """tagged: the markup is so like ordinary XML that it is a call only with the tool's own parameters."""
    cdata: bool = False
    """tagged: a value may be wrapped in `<![CDATA[...]]>`."""
    quote: str = ""
    """gemma: the string delimiter."""
    first_opener: Words = ()
    """messages: what starts a header at the very start of an answer."""
    header_marks: Words = ()
    """messages: tokens that may stand inside a header."""
    header_ends: dict[Word, Literal["reasoning", "content", "call", "by_header"]] = {}
    """messages: tokens that end a header, and what the message then is."""
    channels: dict[str, Channel] = {}
    """messages: what a header's channel or recipient means. The empty key is for a header with neither."""
    body: "Format | None" = None
    """messages: the format of a call's body, if not plain JSON arguments."""

    def __hash__(self) -> int:
        return hash((self.grammar, self.opener, self.call.open))

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        needs = {
            "tagged": ("parameter.open, parameter.name_end, parameter.close and call.close", self._has_tags()),
            "gemma": ("quote", self.quote),
            "messages": ("header_ends", self.header_ends),
        }
        keys, present = needs.get(self.grammar, ("", True))
        if not present:
            raise ValueError(f"the {self.grammar} grammar needs {keys}")
        return self

    def _has_tags(self) -> bool:
        return all((self.parameter.open, self.parameter.name_end, self.parameter.close, self.call.close))

    def openers_without_bracket(self) -> tuple[str, ...]:
        """A near miss: the line ends where the opener's `>` should stand."""
        if self.ambiguous or self.grammar not in ("json", "tagged"):
            return ()
        return tuple(f"{opener[:-1]}\n" for opener in self.opener if opener[0] + opener[-1] == "<>")

    def openers(self) -> Iterator[str]:
        yield from self.opener
        if self.call.open and (self.loose or not self.opener):
            yield self.call.open

    def literals(self) -> Iterator[str]:
        """Every piece of markup that the format owns."""
        yield from (*self.opener, *self.closer, *self.header_marks, *self.header_ends, self.quote, self.id_marker or "")
        for tag in (self.call, self.parameter):
            yield from (tag.open, tag.value, *tag.name_end, *tag.close, *(tag.skip or ()))
        if self.body:
            yield from self.body.literals()


class Thinking(Row):
    """How a model marks its reasoning."""

    open: Words = ("<think>",)
    """What starts the reasoning."""
    close: Words = ("</think>",)
    """What ends it."""
    prefilled: Prefill = "never"
    """When the chat template writes the opener itself, by the request's thinking switch."""
    after_tool_result: Prefill | None = None
    """The same for a turn that follows a tool's result, if that differs."""
    off_phrase: str | None = None
    """Prompt text that turns thinking off."""
    wordy: bool = False
    """The opener is ordinary words, so only a closer proves it."""
    answer: tuple[Word, Word] | None = None
    """Tags that wrap the answer after the reasoning."""


class Family(Row):
    """What models of one lineage have in common."""

    match: Words = ()
    """Globs on the model's name, compared in lower case with `_`, `:` and spaces read as `-`."""
    stop: Words = ()
    """End-of-turn tokens."""
    strip: Words = ()
    """Other special tokens."""
    header: Words = ()
    """Special tokens that a role word follows."""
    wrappers: Words = ()
    """Special tokens that stand around words in the middle of a sentence."""
    thinking: Thinking | None = None
    """Its reasoning tags."""
    tool_format: Words = ()
    """Names of its tool formats."""
