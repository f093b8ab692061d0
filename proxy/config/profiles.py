"""Merges a model's rule, what was discovered and its built-in family into one profile."""

import re
from functools import lru_cache

from proxy.config.settings import Limits, Rule
from proxy.models.catalog import Catalog
from proxy.models.info import ModelInfo, owned_markup
from proxy.models.schema import Family, Thinking
from proxy.repairs.profile import Dialect, Profile

# End tokens that no healthy answer ends in, whatever the model.
WELL_KNOWN_ENDS = (
    *("<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|eot|>", "<|end|>", "</s>"),
    *("<end_of_turn>", "<turn|>", "<eos>", "<|return|>", "<|call|>", "<|user|>", "<|observation|>"),
    *("<｜end▁of▁sentence｜>", "<|END_OF_TURN_TOKEN|>", "<seed:eos>", "<|eos|>", "[e~["),
)

_LIKE_ORDINARY_TEXT = re.compile(r"</?[A-Za-z_]+>|\[/?\w+\]")
_SAYS_END_OF_TURN = re.compile(r"\W*(?:turn.?end|end.?of.?turn|end.?turn|eot)\W*", re.I).fullmatch
_shared_dialect = lru_cache(maxsize=256)(Dialect)


def build_profile(catalog: Catalog, rule: Rule, model: str, info: ModelInfo | None, limits: Limits) -> Profile:
    info = info or ModelInfo()
    # A name that a person chose says more than an architecture, and less than the name of the model's file.
    guesses = (*info.names, rule.rename or "", model, info.architecture)
    name = rule.family or next(filter(None, map(catalog.guess_family, filter(None, guesses))), None)
    family = catalog.families[name] if name else Family()
    ends, residue, headers = _discovered_tokens(catalog, family, info)
    named_formats = rule.tool_format or family.tool_format
    formats = [catalog.formats[key] for key in named_formats] or info.formats(catalog)
    thinking = _thinking(catalog, rule, family, info)
    stop = {*family.stop, *ends, *rule.stop} - {*rule.strip}
    plain = {token for token in residue if _LIKE_ORDINARY_TEXT.fullmatch(token)}
    dialect = _shared_dialect(
        stop=tuple(sorted(stop)),
        strip=tuple(sorted({*family.strip, *family.wrappers, *residue, *rule.strip} - stop)),
        wrappers=tuple(sorted({*family.wrappers, *rule.strip})),
        engine_stop=tuple(sorted(info.engine_ends - {*rule.stop})),
        header=tuple(sorted({*family.header, *headers} - stop)),
        at_edges=tuple(sorted((plain - {*rule.strip, *rule.stop}) | {"<s>", "</s>"})),
        thinking=thinking,
        formats=tuple(formats),
        other_formats=tuple(r for r in catalog.formats.values() if not r.ambiguous and r not in formats),
        other_thinking=(Thinking(),),
        likely_stop=() if name or info.special else WELL_KNOWN_ENDS,
    )
    # Whether a request's way of asking for reasoning reaches the template depends on the engine.
    opens_by_default = thinking is not None and "if_asked" not in (thinking.prefilled, thinking.after_tool_result)
    return Profile(
        dialect,
        family=name,
        off=frozenset(repair for repair, is_on in rule.repairs.items() if not is_on),
        prefill_is_certain=bool(rule.reasoning_prefilled or (info.prompts and opens_by_default)),
        missing_finish=rule.missing_finish,
        reasoning_field=_reasoning_field(rule, info),
        max_context=rule.max_context,
        protocol=rule.protocol,
        retries=rule.retries,
        held_limit=limits.held_characters,
        event_limit=limits.event_bytes,
    )


def _reasoning_field(rule: Rule, info: ModelInfo) -> str:
    if "reasoning_field" in rule.model_fields_set:
        return rule.reasoning_field
    return info.reasoning_field or rule.reasoning_field


def _discovered_tokens(catalog: Catalog, family: Family, info: ModelInfo) -> tuple[set[str], set[str], set[str]]:
    """Sort the model's special tokens into ends, residue and turn headers. Those of a format are none of these."""
    if not (info.special or info.declared_ends):
        return set(), set(), set()
    owned = owned_markup(catalog)
    known = {*family.strip, *family.wrappers, *family.header, *family.stop}
    declared = info.declared_ends - known
    others = {token for token in info.special - known - declared if token not in owned and len(token) > 2}
    ends = declared | (others & {info.turn_end(), *WELL_KNOWN_ENDS})
    if not (family.stop or info.turn_end()):
        # Ollama shows a stock template in place of the model's, which leaves only a control token's own name.
        ends |= set(filter(_SAYS_END_OF_TURN, others))
    headers = {token for token in others - ends if token in info.template or token in info.sample}
    return {token for token in ends if token.strip()}, others - ends - headers, headers


def _thinking(catalog: Catalog, rule: Rule, family: Family, info: ModelInfo) -> Thinking | None:
    thinking = info.thinking(catalog, family.thinking)
    if rule.reasoning_prefilled is None:
        return thinking
    return (thinking or Thinking()).model_copy(
        update={"prefilled": "unless_off" if rule.reasoning_prefilled else "never", "after_tool_result": None}
    )
