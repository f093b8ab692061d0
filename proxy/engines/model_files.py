"""ModelInfo from a model's own files: a GGUF, a folder, or a Hugging Face repo."""

from pathlib import Path

from proxy.engines.gguf_metadata import read_metadata
from proxy.models.info import ModelInfo
from proxy.models.metadata import info_from_gguf, info_from_tokenizer, token_ids
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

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


def _info_from_folder(folder: Path, name: str) -> ModelInfo:
    tokenizer, settings, generation, config = (_json_file(folder / file) for file in _FILES[:4])
    if not (tokenizer or settings):
        raise FileNotFoundError(f"{name} holds neither tokenizer.json nor tokenizer_config.json")
    if (jinja := folder / "chat_template.jinja").exists():
        settings["chat_template"] = jinja.read_text("utf-8-sig")
    declarations = (generation, config, as_object(config.get("text_config")))
    end_ids = next(filter(None, (token_ids(file.get("eos_token_id")) for file in declarations)), [])
    info = info_from_tokenizer(settings, as_objects(tokenizer.get("added_tokens")), end_ids)
    return ModelInfo((name,), as_text(config.get("model_type")), info.special, info.declared_ends, info.template)


def _json_file(path: Path) -> JsonObject:
    return as_object(codec.loads_nonfinite(path.read_text("utf-8-sig"))) if path.exists() else {}
