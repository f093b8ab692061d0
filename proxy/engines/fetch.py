"""Finds or downloads the GGUF file for a model name, and prints its path.

    python -m proxy.engines.fetch NAME

It runs as a child, so that the proxy carries neither the hub client's memory nor a thread that can't be cancelled.
"""

import re
import sys
from pathlib import Path

from huggingface_hub import constants, list_repo_files, snapshot_download

from proxy.config.overrides import STARTER
from proxy.engines.presets import LaunchError

_PREFERRED_QUANTS = ("q4_k_m", "q4_0", "q5_k_m", "q8_0")
_SHARD = re.compile(r"-\d{5}(-of-\d{5}\.gguf)\Z")


def fetch(name: str) -> Path:
    """`name` is `owner/repo`, `owner/repo:quant` or `owner/repo/file.gguf`."""
    if name.lower() == STARTER.lower():
        return _starter()
    reference, _, quant = name.removeprefix("hf.co/").partition(":")
    owner, repo, *path = reference.split("/")
    repo_id = f"{owner}/{repo}"
    record = _cache() / f"{re.sub(r'[^A-Za-z0-9.]+', '-', name)}.path"
    if record.exists() and (earlier := Path(record.read_text())).exists():
        return earlier  # with no network
    chosen = "/".join(path) or choose_file(repo_id, list_repo_files(repo_id), quant)
    found = Path(snapshot_download(repo_id, allow_patterns=[_SHARD.sub(r"-*\1", chosen)])) / chosen
    if not found.exists():
        raise LaunchError(f"{repo_id} has no file {chosen}.")
    record.write_text(str(found))
    return found


def choose_file(repo_id: str, files: list[str], quant: str) -> str:
    models = sorted(file for file in files if file.endswith(".gguf") and "mmproj" not in file.lower())
    if not models:
        raise LaunchError(f"{repo_id} holds no GGUF file. Name a GGUF repo, or use --engine vllm or sglang.")
    for wanted in (quant.lower(),) if quant else (*_PREFERRED_QUANTS, ""):
        spelling = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9_])" if wanted else "")
        if file := next((file for file in models if spelling.search(file.lower())), None):
            return file
    raise LaunchError(f"{repo_id} has no {quant} file. It has: {', '.join(models)}")


def _cache() -> Path:
    folder = Path(constants.HF_HOME) / "wiremend"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _starter() -> Path:
    target = _cache() / f"{STARTER.partition('/')[2]}-Q8_0.gguf"
    if not target.exists():
        try:
            from proxy.engines.starter import FILES, convert
        except ImportError as error:
            raise LaunchError(
                f"Converting the starter model needs {error.name}. Run `pip install 'wiremend[starter]'`."
            ) from None
        folder = Path(snapshot_download(STARTER, allow_patterns=FILES))
        print(f"Converting {STARTER} to GGUF, once.", file=sys.stderr)
        convert(folder, target)
    return target


if __name__ == "__main__":
    try:
        print(fetch(sys.argv[1]))
    except Exception as error:  # noqa: BLE001 (the hub client raises many kinds, and the parent reports the words)
        print(error)
        sys.exit(1)
