"""Converts a small dense model (Llama or Granite) from safetensors to an 8-bit GGUF, without torch."""

import json
import mmap
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors", "chat_template.jinja"]

# The checkpoint's `model_type`: llama.cpp's architecture, and its name for the pre-tokenizer.
_KINDS = {"llama": ("llama", "smollm"), "granitemoehybrid": ("granite", "dbrx")}


def convert(folder: Path, target: Path, name: str, alter: Callable[[dict[str, Any]], None] | None = None) -> None:
    """`alter` may change the tokenizer's entries before they are written."""
    config, tokenizer, settings = (json.loads((folder / file).read_text("utf-8")) for file in FILES[:3])
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    architecture, pre_tokenizer = _KINDS[config["model_type"]]
    entries = {
        "name": name,
        "pre": pre_tokenizer,
        "tokens": sorted(vocabulary, key=vocabulary.get),
        "eos": config["eos_token_id"],
        "template": settings.get("chat_template") or (folder / FILES[4]).read_text("utf-8"),
    }
    if alter:
        alter(entries)
    unfinished = target.with_suffix(f".{os.getpid()}.part")
    writer = gguf.GGUFWriter(unfinished, architecture)
    _describe_network(writer, config)
    _describe_tokenizer(writer, config, tokenizer, entries)
    for tensor, weights in _tensors(folder / FILES[3], config):
        if weights.ndim == 1:
            writer.add_tensor(tensor, weights)
        else:
            q8 = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(tensor, gguf.quants.quantize(weights, q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


def _describe_network(writer: Any, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config.get("shared_intermediate_size", config["intermediate_size"]))
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    if "logits_scaling" in config:
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _describe_tokenizer(
    writer: Any, config: dict[str, Any], tokenizer: dict[str, Any], entries: dict[str, Any]
) -> None:
    kinds = gguf.TokenType
    added = {it["id"]: kinds.CONTROL if it["special"] else kinds.USER_DEFINED for it in tokenizer["added_tokens"]}
    writer.add_name(entries["name"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(entries["pre"])
    writer.add_token_list(entries["tokens"])
    writer.add_token_types([added.get(number, kinds.NORMAL) for number in range(len(entries["tokens"]))])
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(entries["eos"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(entries["template"])


def _tensors(path: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in _safetensors(path):
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp pairs neighbouring rows for RoPE; the checkpoint pairs the two halves of a head.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        parts = {name.replace("shared_mlp.output_linear", "mlp.down_proj"): weights}
        if "shared_mlp.input_linear" in name:  # Granite stacks the gate on the up projection
            halves = zip(("mlp.gate_proj", "mlp.up_proj"), np.split(weights, 2), strict=True)
            parts = {name.replace("shared_mlp.input_linear", own): half for own, half in halves}
        yield from ((names.get_name(own, try_suffixes=(".weight",)), part) for own, part in parts.items())


def _safetensors(path: Path) -> Iterator[tuple[str, Any]]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        start = 8 + int.from_bytes(data[:8], "little")
        for name, entry in json.loads(data[8:start]).items():
            if name != "__metadata__":
                first, last = entry["data_offsets"]
                # numpy has no BF16, which is the upper half of a float32.
                halves = np.frombuffer(data[start + first : start + last], "<u2")
                yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
