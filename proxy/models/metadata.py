"""ModelInfo from a GGUF's metadata or a tokenizer's settings, wherever they were read."""

from collections.abc import Iterable, Mapping
from typing import Any

from proxy.models.info import ModelInfo
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_CONTROL = 3
_END_KEYS = ("eos_token_id", "eot_token_id", "eom_token_id", "eos_token_ids")


def info_from_gguf(metadata: Mapping[str, Any], names: Iterable[str], template: str = "") -> ModelInfo:
    tokens = metadata.get("tokenizer.ggml.tokens") or []
    types = metadata.get("tokenizer.ggml.token_type") or []
    end_ids = [number for key in _END_KEYS for number in token_ids(metadata.get(f"tokenizer.ggml.{key}"))]
    own_names = (
        as_text(metadata.get(key)) for key in ("general.name", "general.base_model.0.name", "general.basename")
    )
    return ModelInfo(
        names=tuple(filter(None, (*names, *own_names))),
        architecture=as_text(metadata.get("general.architecture")),
        special=frozenset(token for token, kind in zip(tokens, types, strict=False) if kind == _CONTROL),
        declared_ends=frozenset(tokens[number] for number in end_ids if 0 <= number < len(tokens)),
        template=as_text(metadata.get("tokenizer.chat_template")) or template,
    )


def info_from_tokenizer(
    settings: JsonObject, added: Iterable[JsonObject] = (), end_ids: Iterable[int] = ()
) -> ModelInfo:
    """`settings` is a `tokenizer_config.json`."""
    by_id = {str(token.get("id")): token for token in added} | as_object(settings.get("added_tokens_decoder"))
    template = settings.get("chat_template")
    ends = (settings.get("eos_token"), *(by_id.get(str(number)) for number in end_ids))
    # vLLM's `/tokenizer_info` gives each token as a plain string, with no flag.
    special = [token for token in by_id.values() if as_object(token).get("special")]
    for key, listed in settings.items():
        if not key.endswith(("_token", "special_tokens")) or key.startswith("add_"):
            continue
        if isinstance(listed, list):
            special += listed
        elif isinstance(listed, dict) and key.endswith("s"):
            special += listed.values()
        else:
            special.append(listed)
    return ModelInfo(
        special=frozenset(filter(None, map(_spelling, special))),
        declared_ends=frozenset(filter(None, map(_spelling, ends))),
        template=as_text(template) or "\n".join(as_text(named.get("template")) for named in as_objects(template)),
    )


def token_ids(value: Any) -> list[int]:
    return [item for item in (value if isinstance(value, list | tuple) else [value]) if type(item) is int]


def _spelling(token: Any) -> str:
    return as_text(token) or as_text(as_object(token).get("content"))
