"""Real vLLM on the CPU, launched by us behind an alias. `.ci/install-vllm` installs it."""

import json

import pytest

from tests.support import real_engines as real
from tests.support.hearing import hear
from tests.support.markup import hermes
from tests.support.running_proxy import until

pytestmark = [pytest.mark.engine, pytest.mark.timeout(600)]

ASK = {"model": "any", "temperature": 0, "max_tokens": 40}


def exactly(text):
    return ASK | {"structured_outputs": {"choice": [text]}}


async def test_launch_discovery_each_endpoint_and_a_kill(serve):
    proxy = await serve("--inspect", engine=real.vllm_spec("--served-model-name", "alias"))
    for endpoint in ("chat", "completions", "messages", "responses", "ollama_chat", "ollama_generate"):
        for streams in (True, False):
            limits = (
                {"max_output_tokens": 16, "options": {"num_predict": 8}} if endpoint[0] in "ro" else {"max_tokens": 8}
            )
            answer = await proxy.ask(endpoint, model="any", stream=streams, prompt="Once upon a time", **limits)
            assert bool(answer.text) is True, endpoint
            assert answer.error is None, endpoint

    state = json.loads((await proxy.get("/_wiremend/ui/state"))[1])
    profile, engine = json.loads((await proxy.get(f"/_wiremend/ui/captures/{state['requests'][0]['id']}"))[1])["steps"][
        0
    ]["argument"]
    assert profile["family"] == "smollm2"
    assert engine["kind"] == "vllm"
    assert engine["context_size"] == 1024
    assert "Discovery failed" not in proxy.log

    # It was started with no tool parser, and its template shows no tools.
    answer = await proxy.ask(tools={"f": {"x": "string"}}, **exactly(hermes("f", x="1")))
    assert answer.calls == [("f", {"x": "1"})]
    tools = {"f": {"x": "boolean"}, "g": {"y": "boolean"}}
    for choice, names in (("required", "fg"), ({"type": "function", "function": {"name": "g"}}, "g")):
        answer = await proxy.ask(tools=tools, tool_choice=choice, prompt="Say hi.", **ASK | {"max_tokens": 200})
        assert answer.finish == "tool_calls"
        assert answer.calls[0][0] in names
    assert (
        await proxy.ask("messages", prompt="What is the capital of France?", **ASK | {"max_tokens": 32000})
    ).finish == "stop"
    assert (await proxy.ask("messages", prompt="word " * 2000, **ASK)).error.startswith("prompt is too long")

    story = {"prompt": "Tell a long story about a lighthouse.", **ASK}
    async with proxy.post(**story) as response:
        body = b"".join([await response.content.readuntil(b"\n\n") for _ in range(6)])
        max(proxy.descendants(), key=lambda process: process.memory_info().rss).kill()  # its core
        answer = hear("chat", body + await response.read())
    assert answer.error is None
    assert answer.text[:60] == (await proxy.ask(**story)).text[:60]
    await until(lambda: "resume" in proxy.log)
