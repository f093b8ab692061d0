"""What an engine or a model's files say about the model, and what follows from it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from proxy.models.catalog import Catalog
from proxy.models.schema import Family, Format, Prefill, Thinking

SAMPLE_ANSWER = "Sample answer"
SAMPLE_CHAT = [
    {"role": "user", "content": "First question"},
    {"role": "assistant", "content": SAMPLE_ANSWER},
    {"role": "user", "content": "Second question"},
]

# Where a Jinja or Go template writes a message's text, up to the next literal.
_AFTER_CONTENT = re.compile(r"""(?:[cC]ontent['"]?\]?|\.Response)(?:\s*\|\s*\w+)*(?:[\s+~'"{}\-]|\\n)*""")


@dataclass(frozen=True, eq=False)
class ModelInfo:
    """What an engine or a model's files say about the model."""

    names: tuple[str, ...] = ()  # paths and repos, the most telling first
    architecture: str = ""
    special: frozenset[str] = frozenset()
    declared_ends: frozenset[str] = frozenset()
    template: str = ""
    sample: str = ""  # SAMPLE_CHAT as the engine renders it
    prompts: dict[bool | None, str] = field(default_factory=dict)  # a rendered prompt for each thinking switch
    prompts_after_tool: dict[bool | None, str] = field(default_factory=dict)  # the same, after a tool's result
    engine_ends: frozenset[str] = frozenset()  # tokens at which the engine stops by itself
    reasoning_field: str = ""  # in which the engine's own chat endpoint would give reasoning

    def completed_by(self, other: "ModelInfo") -> "ModelInfo":
        return ModelInfo(
            names=self.names + other.names,
            architecture=self.architecture or other.architecture,
            special=self.special | other.special,
            declared_ends=self.declared_ends | other.declared_ends,
            template=self.template or other.template,
            sample=self.sample or other.sample,
            prompts=self.prompts or other.prompts,
            prompts_after_tool=self.prompts_after_tool or other.prompts_after_tool,
            engine_ends=self.engine_ends | other.engine_ends,
            reasoning_field=self.reasoning_field or other.reasoning_field,
        )

    def turn_end(self) -> str | None:
        """Return the special token that the template puts right after the assistant's text."""
        if SAMPLE_ANSWER in self.sample:
            places = [self.sample.partition(SAMPLE_ANSWER)[2].lstrip()]
        else:
            places = [self.template[found.end() :][:200] for found in _AFTER_CONTENT.finditer(self.template)]
        tokens = {token for token in self.special if token in self.template or token in self.sample}
        found = {max(filter(place.startswith, tokens), key=len, default="") for place in places} - {""}
        return found.pop() if len(found) == 1 else None

    def thinking(self, catalog: Catalog, known: Thinking | None) -> Thinking | None:
        """Return the model's reasoning tags, with what the template does about the opener."""
        text = self.template + "".join(self.prompts.values())
        rows = [known] if known else [row for row in _tagged_thinking(catalog) if row.close[0] in text]
        if not rows or rows[0].wordy:
            return known
        if self.prompts:
            seen = {"prefilled": self.prompts, "after_tool_result": self.prompts_after_tool}
            return rows[0].model_copy(update={key: _prefill(it, rows[0]) for key, it in seen.items() if it})
        if known:
            return known
        prompt_part = self.template.rpartition("add_generation_prompt")[2] if "add_generation_prompt" in text else ""
        opens_more = prompt_part.count(rows[0].open[0]) > prompt_part.count(rows[0].close[0])
        return Thinking(open=rows[0].open, close=rows[0].close, prefilled="unless_off" if opens_more else "never")

    def formats(self, catalog: Catalog) -> list[Format]:
        """Return the tool formats whose markup the template holds."""

        def is_in_template(row: Format) -> bool:
            tags = (*row.opener[:1], row.call.open, row.parameter.open, *list(row.header_ends)[:1])
            is_telling = any(tag.startswith(("<", "[", "]")) for tag in tags)
            return is_telling and not row.bare and all(tag.strip() in self.template for tag in tags)

        return list(filter(is_in_template, catalog.formats.values()))


def _prefill(prompts: dict[bool | None, str], thinking: Thinking) -> Prefill:
    opens = {switch: prompt.rstrip().endswith(thinking.open) for switch, prompt in prompts.items()}
    if opens.get(None):
        return "always" if opens.get(False) else "unless_off"
    return "if_asked" if opens.get(True) else "never"


def owned_markup(catalog: Catalog) -> str:
    """Return all tool and reasoning markup. A special token inside it belongs to a parser, and is not residue."""
    tags = [tag for row in _tagged_thinking(catalog) for tag in (*row.open, *row.close, *(row.answer or ()))]
    return "\n".join([*tags, *(literal for row in catalog.formats.values() for literal in row.literals())])


def _tagged_thinking(catalog: Catalog) -> Iterator[Thinking]:
    families: list[Family] = list(catalog.families.values())
    return (family.thinking for family in families if family.thinking and not family.thinking.wordy)
