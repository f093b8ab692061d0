"""Finds or downloads the GGUF file for a model name. It prints the path, and that of a projector if there is one.

    python -m proxy.engines.fetch NAME

It runs as a child, so that the proxy carries neither the hub client's memory nor a thread that can't be cancelled.
It ends when its standard input does.
"""

import os
import re
import sys
import threading
from pathlib import Path

from huggingface_hub import constants, list_repo_files, snapshot_download

from proxy.engines.presets import SHARD, LaunchError

# Repos without a GGUF that `starter.py` can convert.
CONVERTED = ("ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-135M-Instruct")

_PREFERRED_QUANTS = ("q4_k_m", "q4_0", "q5_k_m", "q8_0")
_COMPANION = re.compile(r"mmproj|imatrix|(?:\A|/)(?:mtp|eagle3|dflash)-", re.I)  # calibration data and draft models


def fetch(name: str) -> list[Path]:
    """`name` is `owner/repo`, `owner/repo:quant` or `owner/repo/file.gguf`."""
    if convertible := next((repo for repo in CONVERTED if repo.lower() == name.lower()), None):
        return [_converted(convertible)]
    reference, _, quant = name.removeprefix("hf.co/").partition(":")
    owner, repo, *path = reference.split("/")
    repo_id = f"{owner}/{repo}"
    record = _cache() / f"{re.sub(r'[^A-Za-z0-9.]+', '-', name)}.paths"
    if record.exists() and all(map(Path.exists, earlier := list(map(Path, record.read_text("utf-8").splitlines())))):
        return earlier  # with no network
    files = list_repo_files(repo_id)
    chosen = ["/".join(path) or choose_file(repo_id, files, quant), *choose_projector(files)]
    folder = Path(snapshot_download(repo_id, allow_patterns=[SHARD.sub(r"-*\1", file) for file in chosen]))
    if not (folder / chosen[0]).exists():
        raise LaunchError(f"{repo_id} has no file {chosen[0]}.")
    record.write_text("\n".join(str(folder / file) for file in chosen), "utf-8")
    return [folder / file for file in chosen]


def choose_file(repo_id: str, files: list[str], quant: str) -> str:
    models = sorted(file for file in files if file.endswith(".gguf") and not _is_companion(file, files))
    if not models:
        raise LaunchError(f"{repo_id} holds no GGUF file. Name a GGUF repo, or use --engine vllm or sglang.")
    quants = (quant.lower(),) if quant else (*_PREFERRED_QUANTS, "")
    for wanted in quants:
        spelling = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9_])" if wanted else "")
        if file := next((file for file in models if spelling.search(file.lower())), None):
            return file
    raise LaunchError(f"{repo_id} has no {quant} file. It has: {', '.join(models)}")


def choose_projector(files: list[str]) -> list[str]:
    """Without it a vision model sees no image. F16 loses nothing, and every backend runs it."""
    projectors = [file for file in files if file.endswith(".gguf") and "mmproj" in file.lower()]
    return sorted(projectors, key=lambda file: (not re.search(r"(?<!b)f16", file, re.I), file))[:1]


def _is_companion(file: str, files: list[str]) -> bool:
    # Some repos put the word into the name of every model that was quantised with one.
    names_all = all("imatrix" in other.lower() for other in files if other.endswith(".gguf") and "mmproj" not in other)
    has_quant = re.search(r"q\d", file, re.I)
    return bool(_COMPANION.search(re.sub("(?i)imatrix", "", file) if names_all and has_quant else file))


def _cache() -> Path:
    folder = Path(constants.HF_HOME) / "wiremend"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _converted(repo_id: str) -> Path:
    target = _cache() / f"{repo_id.partition('/')[2]}-Q8_0.gguf"
    if not target.exists():
        try:
            from proxy.engines.starter import FILES, convert
        except ImportError as error:
            raise LaunchError(f"Converting it needs {error.name}. Run `pip install 'wiremend[starter]'`.") from None
        folder = Path(snapshot_download(repo_id, allow_patterns=FILES))
        print(f"Converting {repo_id} to GGUF, once.", file=sys.stderr)
        convert(folder, target, repo_id.partition("/")[2])
    return target


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        print(*fetch(sys.argv[1]), sep="\n")
    except Exception as error:  # noqa: BLE001 (the hub client raises many kinds, and the parent reports the words)
        print(error)
        sys.exit(1)
