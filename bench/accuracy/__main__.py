"""How often granite-4.0-350m makes the right call on each engine: directly, behind wiremend and behind forge."""

import asyncio
import contextlib
import json
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import aiohttp
import click

from bench.accuracy import bfcl
from bench.accuracy.memo import memo_of
from tests.support import real_engines as real
from tests.support.hearing import Answer
from tests.support.running_proxy import RunningProxy, free_port

COLUMNS = ("right", "right and usable", "unusable", "needless")
_LLAMA = ("-c", "3072", "-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0", "--cache-prompt")
ENGINES = {
    "llama-server, no parser": lambda folder: real.llama_server("granite", *_LLAMA, "--skip-chat-parsing"),
    "llama-server, own parser and grammar": lambda folder: real.llama_server("granite", *_LLAMA),
    "llama-cpp-python": lambda folder: real.llama_cpp_python(
        "granite", "--n_ctx", "3072", "--interrupt_requests", "false", "--logits_all", "false", "--flash_attn", "true"
    ),
    "Ollama": real.ollama_with_granite,
}


async def ask(session, url, request):
    async with session.post(f"{url}/v1/chat/completions", json=request) as response:
        text = await response.text()
    if response.status != 200:
        return Answer(error=text)
    message = json.loads(text)["choices"][0]["message"]
    calls = [[call["function"]["name"], call["function"]["arguments"]] for call in message.get("tool_calls") or ()]
    return Answer(message.get("content") or "", raw_calls=calls)


async def measure(name, questions, memo, forge, folder):
    scores = defaultdict(Counter)
    async with contextlib.AsyncExitStack() as stack:
        url = await stack.enter_async_context(memo_of(stack.enter_context(ENGINES[name](folder)), memo / name))
        proxy = await RunningProxy(folder).start(upstream=url)
        stack.push_async_callback(proxy.stop)
        ways = {"directly": url, "wiremend": proxy.url}
        if "no parser" in name:
            ways["wiremend, strict tools"] = proxy.url
            if forge:
                port = free_port()
                argv = [forge, "-m", "forge.proxy", "--backend-url", url, "--port", port, "--backend-timeout", "3600"]
                # In a thread, since its health check comes to the memo, which runs on this loop.
                ways["forge"] = await asyncio.to_thread(stack.enter_context, real.running(argv, port, "/health"))
        session = await stack.enter_async_context(aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()))
        for question in questions:
            for way, base in ways.items():
                answer = await ask(session, base, question.request(strict="strict" in way))
                scores[way].update(verdicts := question.judge(answer))
                scores[way]["right and usable"] += verdicts == {"right"}
                print(name, way, question.entry["id"], *sorted(verdicts), sep="; ", file=sys.stderr, flush=True)
    for way, score in scores.items():
        print("|", " | ".join([name, way, *(str(score[column]) for column in COLUMNS)]), "|", flush=True)


@click.command(help=__doc__)
@click.option("--questions", default=300)
@click.option("--seed", default=0)
@click.option("--skip", default=200, help="The repairs were tuned on the first 200 of seed 0.")
@click.option("--only", default="", help="A part of an engine's name.")
@click.option("--forge", metavar="PYTHON", help="An interpreter that has forge-guardrails.")
@click.option("--memo", type=click.Path(path_type=Path), help="Keep the engines' answers here between runs.")
def main(questions, seed, skip, only, forge, memo):
    print(f"| Engine | Through | {' | '.join(map(str.capitalize, COLUMNS))} |\n|---|---|{'--:|' * len(COLUMNS)}")
    drawn = bfcl.draw(questions, seed, skip)
    for name in (name for name in ENGINES if only in name):
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(name, drawn, memo or Path(folder), forge, Path(folder)))


main()
