"""The prompt cache of a real llama-server, with real templates. The model is tiny, and its words don't matter."""

import asyncio
import json
import re

import aiohttp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.backends.probing import TOOLS, tool_round
from proxy.engines.identify import describe, identify
from proxy.engines.prober import Prober
from proxy.repairs.request.mend import mend_request
from tests.support import real_engines as real
from tests.support.dubbing import Dubbing
from tests.support.running_proxy import WIREMEND, run_command, until
from tests.support.templates import template

pytestmark = pytest.mark.engine

SYSTEM = {"role": "system", "content": "Rule. " * 400}
NOTE = {"role": "system", "content": "It is late."}
TEMPLATES = ("qwen3", "qwen3_6", "qwen3_coder", "glm4_7", "gemma4", "gptoss", "llama3_1", "mistral_nemo")


def user(text):
    return {"role": "user", "content": text}


def step(word, size=1):
    call, result = tool_round(word)
    return [call | {"reasoning_content": f"About {word}."}, result | {"content": f"{word} line. " * size}]


async def ask_engine(url, work):
    async with aiohttp.ClientSession() as session:
        return await work(Prober(session, url, {}, {}))


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_prompt_of_a_tool_loop_begins_the_next(name):
    async def learn(prober):
        return await describe(prober, await identify(prober, "default"), "default", is_local=True)

    def rendered(messages):
        chat = mend_request({"messages": messages, "tools": TOOLS, "add_generation_prompt": False}, limitations)[0]
        return asyncio.run(ask_engine(url, lambda prober: prober.ask("/apply-template", chat)))["prompt"]

    @settings(max_examples=8)
    @given(st.lists(st.booleans(), min_size=1, max_size=4))
    def check(has_notes):
        messages = [SYSTEM, user("Go."), *step("Z")]
        for word, has_note in zip("ABCD", has_notes, strict=False):
            earlier = rendered(messages)
            messages += step(word)
            if has_note:
                messages.append(NOTE)
            up_to_last_text = earlier[: max(earlier.rfind("line."), earlier.rfind("It is late."))]
            assert rendered(messages).startswith(up_to_last_text)

    with real.caching_llama_server(template(name)) as url:
        limitations = asyncio.run(ask_engine(url, learn)).engine.limitations
        check()


async def tokens_read(proxy, messages):
    async with proxy.post(model="default", messages=messages, tools={"read": {}}, stream=False, max_tokens=1) as answer:
        return (await answer.json())["timings"]["prompt_n"]


@pytest.mark.parametrize("read_ahead", [True, False])
async def test_a_conversation_that_returns_is_recalled(serve, read_ahead):
    with real.caching_llama_server(template("qwen3")) as url:
        proxy = await serve(upstream=url, models=[{"match": "*", "read_ahead": read_ahead}])
        parent = [SYSTEM, user("Go."), *step("A", 300)]
        await tokens_read(proxy, parent)
        for messages in ([SYSTEM, user("Help.")], [SYSTEM, user("Help."), *step("B")]):
            await tokens_read(proxy, messages)
        read = await tokens_read(proxy, [*parent, *step("C")])
        assert (read < 300) == read_ahead
        await until(lambda: f"read={read} " in proxy.log)
        assert ("another conversation took the slot" in proxy.log) != read_ahead


async def test_the_history_is_read_while_the_person_reads(serve):
    async def tokens_read_ahead():
        return float(
            re.search(r"^wiremend_read_ahead_tokens_total (.*)", (await proxy.get("/_wiremend/metrics"))[1], re.M)[1]
        )

    with real.caching_llama_server(template("qwen3")) as url:
        engine = await Dubbing(url, lambda _: "Done.").start()
        proxy = await serve(upstream=engine.url)
        loop = [SYSTEM, user("Go."), *step("A", 300)]
        await proxy.ask(model="default", messages=loop, tools={"read": {}})
        assert await until(tokens_read_ahead) > 600
        assert await tokens_read(proxy, [*loop, {"role": "assistant", "content": "Done."}, user("More.")]) < 60
        await engine.stop()


@pytest.mark.parametrize(("flags", "verdict"), [([], "fine"), (["--no-cache-prompt"], "slow")])
async def test_doctor_says_whether_the_cache_holds(flags, verdict):
    with real.caching_llama_server(template("qwen3"), *flags) as url:
        _, out, _ = await run_command(*WIREMEND, "doctor", url, "--json")
    assert json.loads(out)["checks"][-1]["verdict"] == verdict
