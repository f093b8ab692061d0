"""Converts the starter model from safetensors to an 8-bit GGUF, without torch."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np

FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def convert(folder: Path, target: Path, alter: Callable[[dict[str, Any]], None] | None = None) -> None:
    """`alter` may change the tokenizer's entries before they are written."""
    config, tokenizer, settings = (json.loads((folder / name).read_text("utf-8")) for name in FILES[:3])
    vocabulary = tokenizer["model"]["vocab"]
    entries = {
        "name": "SmolLM2 135M Instruct",
        "tokens": sorted(vocabulary, key=vocabulary.get),
        "eos": config["eos_token_id"],
        "template": settings["chat_template"],
    }
    if alter:
        alter(entries)
    unfinished = target.with_suffix(f".{os.getpid()}.part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    _describe_network(writer, config)
    _describe_tokenizer(writer, config, tokenizer, entries)
    for name, weights in _tensors(folder / FILES[3], config):
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            q8 = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quants.quantize(weights, q8), raw_dtype=q8)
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
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(
    writer: Any, config: dict[str, Any], tokenizer: dict[str, Any], entries: dict[str, Any]
) -> None:
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = gguf.TokenType
    writer.add_name(entries["name"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(entries["tokens"])
    writer.add_token_types([kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(entries["tokens"]))])
    writer.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(entries["eos"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(entries["template"])


def _tensors(path: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, entry in json.loads(data[8:start]).items():
        if name == "__metadata__":
            continue
        first, last = entry["data_offsets"]
        # numpy has no BF16, which is the upper half of a float32.
        halves = np.frombuffer(data[start + first : start + last], "<u2")
        weights = (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp pairs neighbouring rows for RoPE; the checkpoint pairs the two halves of a head.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        yield names.get_name(name, try_suffixes=(".weight",)), weights
