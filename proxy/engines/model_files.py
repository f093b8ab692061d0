"""ModelInfo from a model's own files: a GGUF, a folder, or a Hugging Face repo."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from proxy.engines.gguf_metadata import read_metadata
from proxy.models.info import ModelInfo
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_CONTROL = 3
_END_KEYS = ("eos_token_id", "eot_token_id", "eom_token_id", "eos_token_ids")
_FILES = ["tokenizer.json", "tokenizer_config.json", "generation_config.json", "config.json", "chat_template.jinja"]


def read_model_info(source: str) -> ModelInfo:
    """Blocks, and may download. Raises OSError or ValueError."""
    path = Path(source).expanduser()
    if path.is_file() and path.suffix != ".json":
        return info_from_gguf(read_metadata(path), names=[path.name])
    if not path.exists():
        if path.is_absolute() or path.suffix == ".gguf" or source.count("/") != 1:
            raise FileNotFoundError(f"{source} does not exist")
        from huggingface_hub import snapshot_download  # slow to import, and seldom needed

        path = Path(snapshot_download(source, allow_patterns=_FILES))
    return _info_from_folder(path if path.is_dir() else path.parent, source)


def info_from_gguf(metadata: Mapping[str, Any], names: Iterable[str], template: str = "") -> ModelInfo:
    tokens = metadata.get("tokenizer.ggml.tokens") or []
    types = metadata.get("tokenizer.ggml.token_type") or []
    end_ids = [number for key in _END_KEYS for number in _numbers(metadata.get(f"tokenizer.ggml.{key}"))]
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
        if key.endswith(("_token", "special_tokens")) and not key.startswith("add_"):
            special += (
                listed
                if isinstance(listed, list)
                else list(listed.values())
                if key.endswith("s") and isinstance(listed, dict)
                else [listed]
            )
    return ModelInfo(
        special=frozenset(filter(None, map(_spelling, special))),
        declared_ends=frozenset(filter(None, map(_spelling, ends))),
        template=as_text(template) or "\n".join(as_text(named.get("template")) for named in as_objects(template)),
    )


def _info_from_folder(folder: Path, name: str) -> ModelInfo:
    tokenizer, settings, generation, config = (_json_file(folder / file) for file in _FILES[:4])
    if not (tokenizer or settings):
        raise FileNotFoundError(f"{name} holds neither tokenizer.json nor tokenizer_config.json")
    if (jinja := folder / "chat_template.jinja").exists():
        settings["chat_template"] = jinja.read_text("utf-8-sig")
    declarations = (generation, config, as_object(config.get("text_config")))
    end_ids = next(filter(None, (_numbers(file.get("eos_token_id")) for file in declarations)), [])
    info = info_from_tokenizer(settings, as_objects(tokenizer.get("added_tokens")), end_ids)
    return ModelInfo((name,), as_text(config.get("model_type")), info.special, info.declared_ends, info.template)


def _json_file(path: Path) -> JsonObject:
    return as_object(codec.loads_nonfinite(path.read_text("utf-8-sig"))) if path.exists() else {}


def _numbers(value: Any) -> list[int]:
    return [item for item in (value if isinstance(value, list | tuple) else [value]) if type(item) is int]


def _spelling(token: Any) -> str:
    return as_text(token) or as_text(as_object(token).get("content"))
