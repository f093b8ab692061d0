"""What the cache remedies may cost: to a second client on llama-server, and on engines that get none of them.

python -m bench.cache_harm
"""

import asyncio
import contextlib
import tempfile
import time
from pathlib import Path

import aiohttp

from proxy.backends.probing import TOOLS, tool_round
from tests.support import real_engines as real
from tests.support.dubbing import Dubbing
from tests.support.running_proxy import RunningProxy
from tests.support.templates import template

VALID_TOKEN = ("--logit-bias", "81+100")


def history(name, steps, words, *, has_tools=True):
    messages = [{"role": "system", "content": f"{name} rule. " * words}, {"role": "user", "content": f"Go, {name}."}]
    for step in range(steps):
        call, result = tool_round(str(step))
        text = f"{name} line. " * words
        if has_tools:
            messages += [call | {"reasoning_content": "Hm."}, result | {"content": text}]
        else:
            messages += [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": text}]
    return {"messages": messages} | ({"tools": TOOLS} if has_tools else {})


async def ask(url, chat, limit=1):
    """Return the seconds, and the tokens that were read if the engine tells."""
    began = time.monotonic()
    request = chat | {"model": "default", "max_tokens": limit}
    async with aiohttp.request("POST", f"{url}/v1/chat/completions", json=request) as response:
        assert response.status == 200, await response.text()
        usage = (await response.json())["usage"]
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return time.monotonic() - began, 0 if cached is None else usage["prompt_tokens"] - cached


async def loop(url, name, words, pause=0, **options):
    costs = []
    for steps in range(6):
        costs.append(await ask(url, history(name, steps, words, **options)))
        await asyncio.sleep(pause)
    seconds, tokens = map(sum, zip(*costs, strict=True))
    return f"{seconds:.2f} s" + (f", {tokens} tokens" if tokens else "")


@contextlib.asynccontextmanager
async def proxy_for(url, *, read_ahead=True):
    with tempfile.TemporaryDirectory() as folder:
        rules = [{"match": "*", "read_ahead": read_ahead}]
        proxy = await RunningProxy(Path(folder)).start(upstream=url, store="off", models=rules)
        try:
            await ask(proxy.url, history("first", 0, 1))  # pays for the discovery
            yield proxy.url
        finally:
            await proxy.stop()


async def two_clients(read_ahead):
    with real.caching_llama_server(template("qwen3"), *VALID_TOKEN) as url:
        async with proxy_for(url, read_ahead=read_ahead) as proxy:
            costs = await asyncio.gather(loop(proxy, "one", 400, 0.3), loop(proxy, "two", 400, 0.45))
    print(f"Two clients, read_ahead {read_ahead}: {' and '.join(costs)}")


async def newcomer(read_ahead):
    """It arrives while 30,000 tokens are read ahead for another client."""
    with real.caching_llama_server(template("qwen3"), *VALID_TOKEN) as url:
        engine = await Dubbing(url, lambda _: "Done.").start()
        async with proxy_for(engine.url, read_ahead=read_ahead) as proxy:
            whole, _ = await ask(proxy, history("one", 20, 500), limit=9)
            await asyncio.sleep(1)
            seconds, _ = await ask(proxy, history("two", 0, 10))
        await engine.stop()
    print(f"A newcomer, read_ahead {read_ahead}: {seconds:.2f} s, where a batch takes {whole / 15:.2f} s on average")


async def other_engine(name, url):
    await ask(url, history("warm", 0, 1, has_tools=False))
    async with proxy_for(url) as proxy:
        for way, at, word in (("directly", url, "one"), ("through wiremend", proxy, "two")):
            print(f"{name}, {way}: {await loop(at, word, 60, has_tools=False)}")


async def main():
    for measure in (two_clients, newcomer):
        for read_ahead in (False, True):
            await measure(read_ahead)
    with tempfile.TemporaryDirectory() as folder, real.ollama(Path(folder)) as url:
        await other_engine("Ollama", url)
    with real.vllm(
        "--served-model-name", "default", "--max-model-len", "4096", "--enable-prompt-tokens-details"
    ) as url:
        await other_engine("vLLM", url)


if __name__ == "__main__":
    asyncio.run(main())
