"""Real Ollama with its default context, on one layer of random weights."""

import asyncio
import contextlib
import json

import aiohttp
import psutil
import pytest

from tests.support import real_engines as real
from tests.support import speech
from tests.support.agents import run_agent
from tests.support.dubbing import Dubbing
from tests.support.markup import hermes

pytestmark = pytest.mark.engine

LONG = "Keep this. " + "word " * 9000
SHELLS = {"claude": ("Bash", "command"), "codex": ("exec_command", "cmd"), "opencode": ("bash", "command")}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = {
        "default": "RENDERER qwen3-coder\nPARSER qwen3-coder",
        "twin": "",
        "thinker": "RENDERER qwen3.5\nPARSER qwen3.5",
    }
    with real.ollama_as_installed(tmp_path_factory.mktemp("ollama"), **models) as url:
        yield url


@pytest.fixture
async def ollama(server):
    await ask(server, "/api/generate", model="default", keep_alive=0)
    while await loaded_size(server):
        await asyncio.sleep(0.05)
    return server


async def ask(url, path, **body):
    async with aiohttp.request("POST" if body else "GET", url + path, json=body or None) as response:
        return await response.json()


async def loaded_size(url):
    return next((model["context_length"] for model in (await ask(url, "/api/ps"))["models"]), None)


@contextlib.asynccontextmanager
async def counting_loads():
    """Each load of a model starts a runner with a context size on a port of its own."""
    runners = set()

    async def watch():
        while True:
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if "runner" in process.cmdline() and "--model" in process.cmdline():
                        runners.add(process.pid)
            await asyncio.sleep(0.02)

    watching = asyncio.create_task(watch())
    yield runners
    watching.cancel()


def one_token(endpoint):
    return {"max_output_tokens": 1} if endpoint == "responses" else {"max_tokens": 1, "options": {"num_predict": 1}}


async def test_a_long_prompt_is_cut_directly_and_arrives_whole_through_us(serve, ollama):
    direct = await ask(
        ollama, "/v1/chat/completions", **speech.request("chat", "default", stream=False, prompt=LONG, max_tokens=1)
    )
    assert direct["usage"]["prompt_tokens"] <= 4096
    proxy = await serve(upstream=ollama)
    for endpoint in (*speech.CHAT_STYLE, "ollama_generate"):
        answer = await proxy.ask(endpoint, model="default", stream=False, prompt=LONG, **one_token(endpoint))
        assert answer.usage[0] > 9000, endpoint


async def test_clients_of_one_weights_file_share_one_size_until_it_is_unloaded(serve, ollama):
    proxy = await serve(upstream=ollama)
    await proxy.ask(model="default", prompt=LONG, max_tokens=1)
    async with counting_loads() as runners:
        for model, prompt in (("twin", "Hi"), ("default", "Hi"), ("twin", LONG), ("default", "Hi")):
            assert (await proxy.ask(model=model, prompt=prompt, max_tokens=1)).error is None
    assert len(runners) == 1
    await proxy.ask("ollama_generate", model="default", prompt="", keep_alive=0)
    while await loaded_size(ollama):
        await asyncio.sleep(0.05)
    await proxy.ask(model="default", max_tokens=1)
    assert await loaded_size(ollama) == 4096


async def test_a_prompt_past_the_rule_is_an_overflow_and_its_size_is_not_kept(serve, ollama):
    proxy = await serve(upstream=ollama, models=[{"match": "*", "max_context": 8192}])
    assert "maximum context length is 8192" in (await proxy.ask(model="default", prompt=LONG, max_tokens=1)).error
    await proxy.ask(model="default", max_tokens=1)
    assert await loaded_size(ollama) == 4096


@pytest.mark.parametrize("model", ["default", "thinker"])
async def test_what_its_renderers_drop_reaches_the_model(serve, ollama, model):
    schema = {"a": {"$ref": "#/$defs/A"}, "b": {"oneOf": [{"const": "WMCONST"}]}}
    messages = [{"role": role, "content": f"WM{role.upper()}"} for role in ("developer", "user", "system")]
    request = speech.request("chat", model, tools={"f": schema}, messages=messages, max_tokens=2)
    request["tools"][0]["function"]["parameters"]["$defs"] = {"A": {"type": "string", "description": "WMDEFINED"}}
    dubbing = await Dubbing(ollama, lambda request: "Hi.").start()
    proxy = await serve(upstream=dubbing.url)
    async with proxy.session.post(f"{proxy.url}/v1/chat/completions", json=request) as response:
        await response.read()
    await dubbing.stop()
    rendered = await ask(
        ollama, "/api/chat", **dubbing.generations[-1].json | {"_debug_render_only": True, "stream": False}
    )
    prompt = rendered["_debug_info"]["rendered_template"]
    assert [word for word in ("WMDEVELOPER", "WMUSER", "WMSYSTEM", "WMCONST", "WMDEFINED") if word not in prompt] == []


@pytest.mark.agent
@pytest.mark.parametrize("agent", SHELLS)
async def test_an_agent_finishes_a_task_with_its_whole_prompt(ollama, tmp_path, agent):
    tool, parameter = SHELLS[agent]

    def script(request):
        if not request.get("tools"):
            return "A title"
        has_run = any(message["role"] == "tool" for message in request["messages"])
        return "All done." if has_run else hermes(tool, **{parameter: "echo one > a.txt", "description": "Write"})

    dubbing = await Dubbing(ollama, script).start()
    async with counting_loads() as runners:
        flags = ["--upstream", dubbing.url, "--model-name", "default"]
        _, out, errors = await run_agent(agent, tmp_path, "Write a file.", flags)
    await dubbing.stop()
    assert "All done." in out, errors
    assert (tmp_path / "work" / "a.txt").read_text() == "one\n"
    assert "context of 65536 tokens" in errors
    assert max(dubbing.prompt_tokens) > len(json.dumps(dubbing.generations[-1].json)) / 6 > 4096
    assert 1 <= len(runners) <= 3
