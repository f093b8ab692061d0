"""Whether each word that an agent sends reaches the model, on each real engine, directly and through wiremend.

Not every engine shows its prompt. But a word is in the prompt if the prompt grows when the word does, so each request is
sent as it is, and once more for each marked word, with that word padded.
"""

import asyncio
import json
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import aiohttp
import click

from bench.conversations import requests
from proxy.protocols.apis import APIS
from tests.support import real_engines as real
from tests.support.running_proxy import RunningProxy

PADDING = " with seven more words that follow it"
COLUMNS = ("whole", "error", "lost")
ENGINES = {
    "llama-server": lambda folder: real.llama_server(None, "--cache-prompt"),
    "Ollama": lambda folder: real.ollama_as_installed(folder, default="RENDERER qwen3-coder\nPARSER qwen3-coder"),
    "vLLM": lambda folder: real.vllm("--max-model-len", "1024", "--served-model-name", "default"),
    "llama-cpp-python": lambda folder: real.llama_cpp_python(),
    "mlx-lm": lambda folder: real.mlx_lm(),
    "transformers serve": lambda folder: real.transformers_serve(),
}


async def prompt_tokens(session, url, text):
    """Return None for an error."""
    async with session.post(url, data=text, headers={"Content-Type": "application/json"}) as response:
        if response.status != 200:
            print("   ", response.status, (await response.text())[:200], file=sys.stderr)
            return None
        answer = await response.json()
    usage = answer.get("usage") or answer.get("usageMetadata") or answer
    keys = ("prompt_tokens", "input_tokens", "cache_read_input_tokens", "prompt_eval_count", "promptTokenCount")
    return sum(usage.get(key) or 0 for key in keys)


async def verdict(session, url, request):
    text = json.dumps(request)
    if (before := await prompt_tokens(session, url, text)) is None:
        return "error"
    for word in dict.fromkeys(re.findall("WM[A-Z]+", text)):
        after = await prompt_tokens(session, url, text.replace(word, word + PADDING))
        if (after or 0) < before + 5:
            print("    lost:", word, file=sys.stderr)
            return "lost"
    return "whole"


async def measure(name, folder):
    model = real.smol_folder() if name in ("mlx-lm", "transformers serve") else "default"
    with ENGINES[name](folder) as engine:
        proxy = await RunningProxy(folder).start(upstream=engine)
        cells = []
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True), timeout=aiohttp.ClientTimeout()
        ) as session:
            for way, base in (("directly", engine), ("through wiremend", proxy.url)):
                verdicts = Counter()
                for conversation, endpoint, request in requests():
                    path = APIS[endpoint].path.replace("{model}", model)
                    own = {} if "{model}" in APIS[endpoint].path else {"model": model, "stream": False}
                    verdicts[found := await verdict(session, base + path, request | own)] += 1
                    print(name, way, conversation, endpoint, found, sep="; ", file=sys.stderr, flush=True)
                cells += [str(verdicts[column]) for column in COLUMNS]
        await proxy.stop()
    print("|", " | ".join([name, *cells]), "|", flush=True)
    return verdicts["lost"]


@click.command(help=__doc__)
@click.option("--only", default="", help="A part of an engine's name.")
def main(only):
    print(f"| Engine | Directly: {' | '.join(COLUMNS)} | Through wiremend: {' | '.join(COLUMNS)} |\n|---|{'--:|' * 6}")
    lost = 0
    for name in (name for name in ENGINES if only in name):
        with tempfile.TemporaryDirectory() as folder:
            lost += asyncio.run(measure(name, Path(folder)))
    sys.exit(1 if lost else 0)


main()
