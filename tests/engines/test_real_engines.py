"""Each fault is shown on the engine itself, and then its absence through the proxy."""

import asyncio
import json
import re

import aiohttp
import openai
import psutil
import pytest

from proxy.diagnosis.agents import AGENTS
from proxy.engines.launcher import has_nvidia_gpu
from tests.support import real_engines as real
from tests.support import speech
from tests.support.hearing import hear
from tests.support.markup import hermes
from tests.support.running_proxy import WIREMEND, is_gone, need_program, run_command, until

pytestmark = pytest.mark.engine

FRANCE = "What is the capital of France?"
SYSTEM = {"role": "system", "content": "You are a helpful AI assistant named SmolLM, trained by Hugging Face"}
TOOLS = [speech.tool("chat", "weather", {"city": "string"})]
TOOLS[0]["function"]["parameters"]["required"] = ["city"]
CALL = hermes("weather", city="Paris")
GRAMMAR = f"root ::= {json.dumps(CALL)}"
LLAMA_ENDPOINTS = ("chat", "completions", "messages", "responses", "llamacpp")
OLLAMA_ENDPOINTS = ("chat", "completions", "messages", "responses", "ollama_chat", "ollama_generate")


@pytest.fixture(scope="module")
def python_engine():
    with real.llama_cpp_python() as url:
        yield url


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with real.ollama(tmp_path_factory.mktemp("ollama")) as url:
        yield url


async def chat(url, prompt=FRANCE, **options):
    """Return the choice that the SDK's `.stream()` accumulates, after checking it against a whole response."""
    options = {
        "model": "default",
        "messages": [{"role": "user", "content": prompt}],
        "temperature": 0,
        "max_tokens": 40,
    } | options
    no_reuse = {"Connection": "close"}  # llama-server closes the socket after a stream without saying so
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="x", max_retries=0, default_headers=no_reuse) as client:
        async with client.chat.completions.stream(**options) as events:
            try:
                streamed = (await events.get_final_completion()).choices[0]
            except openai.LengthFinishReasonError as error:
                streamed = error.completion.choices[0]
        assert (await client.chat.completions.create(**options)).choices[0].finish_reason == streamed.finish_reason
    return streamed


def short(endpoint, limit=24, **fields):
    limits = {"max_output_tokens": limit} if endpoint == "responses" else {"max_tokens": limit}
    if "ollama" in endpoint:
        limits["options"] = {"num_predict": limit}
    prompt = "The capital of France is Paris" if endpoint in ("completions", "llamacpp") else FRANCE
    return {"model": "default", "prompt": prompt, "temperature": 0, **limits} | fields


async def lone_surrogate_status(url):
    body = rb'{"model":"default","messages":[{"role":"user","content":"\ud83d"}]}'
    async with aiohttp.request(
        "POST", f"{url}/v1/chat/completions", data=body, headers={"Content-Type": "application/json"}
    ) as response:
        return response.status


async def check_leaked_and_cut_calls(url, proxy, **options):
    assert (await chat(url, tools=TOOLS, max_tokens=90, **options)).message.content == CALL
    mended = await chat(proxy.url, tools=TOOLS, max_tokens=90, **options)
    (call,) = mended.message.tool_calls
    assert call.function.name == "weather"
    assert json.loads(call.function.arguments) == {"city": "Paris"}
    assert mended.finish_reason == "tool_calls"
    cut = await chat(proxy.url, tools=TOOLS, max_tokens=15, **options)
    assert cut.message.tool_calls is None
    assert cut.finish_reason == "length"
    assert CALL.startswith(cut.message.content)


async def test_llama_server_lone_surrogate_and_special_marker(serve):
    with real.llama_server(None, "--special") as url:
        proxy = await serve(upstream=url)
        assert [await lone_surrogate_status(base) for base in (url, proxy.url)] == [500, 400]
        leaked, mended = [(await chat(base, "Hi")).message.content for base in (url, proxy.url)]
        assert leaked == f"{mended}<|im_end|>"
        for endpoint in LLAMA_ENDPOINTS:
            answers = [await proxy.ask(endpoint, **short(endpoint, stream=streams)) for streams in (True, False)]
            assert answers[0] == answers[1]
            assert answers[0].finish
            assert "<|" not in answers[0].text


async def test_llama_server_leaked_and_cut_calls(serve, tmp_path):
    (tmp_path / "call.gbnf").write_text(GRAMMAR)
    with real.llama_server(None, "--grammar-file", tmp_path / "call.gbnf") as url:
        proxy = await serve(upstream=url)
        await check_leaked_and_cut_calls(url, proxy)
        for endpoint in ("messages", "responses"):
            answer = await proxy.ask(endpoint, **short(endpoint, 90), tools={"weather": {"city": "string"}})
            assert answer.calls == [("weather", {"city": "Paris"})]


async def test_llama_server_answers_in_full_despite_a_lone_byte(serve):
    with real.llama_server("byte") as url:
        proxy = await serve(upstream=url)
        with pytest.raises(openai.APIError, match="Failed to parse input"):
            await chat(url)
        for endpoint in LLAMA_ENDPOINTS:
            answers = [await proxy.ask(endpoint, **short(endpoint, stream=streams)) for streams in (True, False)]
            assert answers[0] == answers[1]
            assert answers[0].error is None
            assert answers[0].text.partition("\ufffd")[2]
        assert [(await chat(proxy.url, max_tokens=limit)).finish_reason for limit in (12, 600)] == ["length", "stop"]


async def test_llama_server_stops_at_a_renamed_marker_under_an_alias(serve):
    with real.llama_server("renamed", "--special") as url:
        proxy = await serve(upstream=url)
        ran_on = await chat(url, "Hi")
        mended = await chat(proxy.url, "Hi")
        assert ran_on.message.content.startswith(f"{mended.message.content}<|turn_end|>\n<|turn_start|>")
        assert ran_on.finish_reason == "length"
        assert mended.finish_reason == "stop"
        await proxy.ask(model="default", prompt="Hi", temperature=0, max_tokens=1900)
        await asyncio.sleep(1)
        assert not json.loads((await proxy.get("/slots"))[1])[0]["is_processing"]


async def test_llama_cpp_python(serve, python_engine):
    proxy = await serve(upstream=python_engine)
    assert [await lone_surrogate_status(base) for base in (python_engine, proxy.url)] == [500, 400]
    await check_leaked_and_cut_calls(python_engine, proxy, extra_body={"grammar": GRAMMAR})
    forced = {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "weather"}}}
    assert [(await chat(base, max_tokens=3, **forced)).finish_reason for base in (python_engine, proxy.url)] == [
        "tool_calls",
        "length",
    ]
    names = [(await chat(base, **forced)).message.tool_calls[0].function.name for base in (python_engine, proxy.url)]
    assert names[0].startswith("weatherweather")
    assert names[1] == "weather"
    assert (await proxy.ask("completions", **short("completions"))).text


@pytest.mark.parametrize("model", ["default", "byte"])
async def test_ollama_comes_out_valid_on_each_endpoint(serve, ollama, model):
    proxy = await serve(upstream=ollama)
    for endpoint in OLLAMA_ENDPOINTS:
        for streams in (True, False):
            answer = await proxy.ask(endpoint, **short(endpoint, 16, model=model, stream=streams))
            assert answer.text
            assert answer.finish in ("stop", "length")


async def test_ollama_stops_at_a_renamed_marker(serve, ollama):
    proxy = await serve(upstream=ollama)
    options = {"model": "renamed", "messages": [SYSTEM, {"role": "user", "content": "Hi"}], "max_tokens": 80}
    ran_on = await chat(ollama, **options)
    mended = await chat(proxy.url, **options)
    assert ran_on.message.content.partition("<|turn_end|>")[2]
    assert "<|" not in mended.message.content
    assert mended.finish_reason == "stop"


def launched(preset, variant, folder, **options):
    if preset == "llama-cpp-python":
        real.need_llama_cpp_python()
    else:
        need_program(preset)
    own = {
        "llama-cpp-python": {"args": real.SMALL_PYTHON},
        "llama-server": {"args": real.SMALL},
        "ollama": {"env": real.ollama_environment(folder)},
    }
    return {"preset": preset, "model": str(real.model_file(variant)), **own[preset], **options}


@pytest.mark.parametrize("preset", ["llama-cpp-python", "llama-server"])
async def test_a_launched_engine_is_told_of_the_renamed_marker(serve, tmp_path, preset):
    proxy = await serve(engine=launched(preset, "renamed", tmp_path))
    choice = await chat(proxy.url, "Hi")
    assert choice.message.content == "Hello! How can I help you today?"
    assert choice.finish_reason == "stop"


async def test_launched_llama_cpp_python_answers_despite_a_lone_byte_and_probes(serve, tmp_path):
    proxy = await serve(engine=launched("llama-cpp-python", "byte", tmp_path))
    for endpoint in ("chat", "completions"):
        async with proxy.post(endpoint, **short(endpoint)) as response:
            first = await response.content.readany()
            assert [(await proxy.get(path))[0] for path in ("/_wiremend/ready", "/v1/models")] == [200, 200]
            answer = hear(endpoint, first + await response.read())
            assert bool(answer.text) is True
            assert answer.error is None
    await until(lambda: "path=/v1/completions" in proxy.log)
    assert "finish" not in proxy.log  # a probe that cuts an answer leaves it with no finish reason


@pytest.mark.parametrize("preset", ["llama-cpp-python", "llama-server", "ollama"])
async def test_a_killed_engine_comes_back_and_none_outlives_the_proxy(serve, tmp_path, preset):
    proxy = await serve(engine=launched(preset, None, tmp_path))
    async with proxy.post(
        model="default", prompt="Write a very long story.", temperature=0, max_tokens=150
    ) as response:
        body = b"".join([await response.content.readuntil(b"\n\n") for _ in range(3)])
        before = proxy.descendants()
        before[0].children()[0].kill()
        error = hear("chat", body + await response.read()).error
        assert error is None if preset == "llama-server" else "broke off" in error  # only it can continue a message
    assert (await proxy.ask(**short("chat", 4))).text
    family = before + proxy.descendants()
    proxy.process.kill()
    await until(lambda: all(map(is_gone, family)))


async def test_two_models_take_turns_under_concurrent_requests(serve, tmp_path):
    presets = ("llama-server", "llama-cpp-python", "ollama")
    proxy = await serve(
        models=[{"match": preset, "engine": launched(preset, None, tmp_path, group="gpu")} for preset in presets]
    )
    asking = asyncio.gather(*(proxy.ask(**short("chat", 6, model=preset)) for preset in presets * 3))
    most = 0
    while not asking.done():
        engines = {
            tuple(child.cmdline()[5:7]) for child in psutil.Process(proxy.process.pid).children() if not is_gone(child)
        }
        most = max(most, len({words[0] for words in engines if words}))
        await asyncio.sleep(0.05)
    assert all(answer.text and not answer.error for answer in await asking)
    assert most == 1


async def test_with_no_model_serve_runs_the_starter(serve):
    real.need_llama_cpp_python()
    real.model_file("granite")
    proxy = await serve()
    answer = await proxy.ask(
        model="default",
        prompt="What is the weather in Paris?",
        tools={"get_weather": {"city": "string"}},
        temperature=0,
    )
    assert answer.calls == [("get_weather", {"city": "Paris"})]
    assert "starter model" in proxy.log


@pytest.mark.gpu
@pytest.mark.skipif(not has_nvidia_gpu(), reason="this machine has no NVIDIA GPU")
async def test_layers_are_offloaded_to_the_gpu(serve, tmp_path):
    proxy = await serve(engine=launched("llama-cpp-python", None, tmp_path))
    assert "Paris" in (await chat(proxy.url, max_tokens=7)).message.content
    assert json.loads((await proxy.get("/_wiremend/ui/state"))[1])["engines"][0]["gpu_layers"] > 0


async def doctor(url, *flags, expected=1):
    """By default the context is too small for any agent."""
    status, out, errors = await run_command(*WIREMEND, "doctor", url, "--json", *flags)
    assert status == expected, errors + out
    report = json.loads(out)
    return report, {finding["check"]: finding["verdict"].split()[0] for finding in report["checks"]}


@pytest.mark.parametrize(("flags", "markers"), [([], "fine"), (["--special"], "mended")])
async def test_doctor_on_llama_server(flags, markers):
    with real.llama_server(None, *flags) as url:
        report, verdicts = await doctor(url)
    assert report["family"] == "smollm2"
    assert len(report["endpoints"]) == 5
    assert verdicts["Leaked markers"] == markers
    assert {
        verdicts[check] for check in ("Lone surrogate in a request", "Finish reasons", "Event order and framing")
    } == {"mended"}


async def test_doctor_on_llama_cpp_python_and_ollama(python_engine, ollama):
    report, verdicts = await doctor(python_engine, expected=0)  # it does not tell its context
    assert report["engine"].split()[0] == "llama-cpp-python"
    assert verdicts["Call ids and arguments"] == "mended"
    assert verdicts["Cut-off call"] == "mended"
    report, verdicts = await doctor(ollama, "--model", "default", expected=0)
    assert len(report["endpoints"]) == 6
    assert verdicts["Event order and framing"] == "mended"


@pytest.mark.parametrize("preset", ["llama-cpp-python", "llama-server"])
async def test_a_launched_engine_refuses_anyone_who_goes_round_the_proxy(serve, tmp_path, preset):
    proxy = await serve(engine=launched(preset, None, tmp_path))
    assert (await proxy.ask(**short("chat", 2))).text
    (port,) = {
        it.laddr.port for process in proxy.descendants() for it in process.net_connections() if it.status == "LISTEN"
    }
    async with aiohttp.request(
        "POST", f"http://127.0.0.1:{port}/v1/chat/completions", json=speech.request("chat")
    ) as response:
        assert response.status == 401


async def test_all_that_an_agent_sends_gets_through_a_template_that_drops_and_refuses(serve, tmp_path):
    (tmp_path / "strict.jinja").write_text(
        "{% for m in messages %}{% if m.role == 'user' and not loop.first and loop.previtem.role == 'user' %}"
        "{{ raise_exception('No') }}{% elif m.role != 'system' or loop.first %}"
        "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endif %}{% endfor %}<|im_start|>assistant\n"
    )
    with real.llama_server(
        None, "--chat-template-file", tmp_path / "strict.jinja", env={"LLAMA_SERVER_SLOTS_DEBUG": "1"}
    ) as url:
        proxy = await serve(upstream=url)
        for agent in AGENTS.values():
            async with proxy.session.post(proxy.url + agent.api.path, json=agent.sample) as response:
                assert response.status == 200
            prompt = json.loads((await proxy.get("/slots"))[1])[0]["prompt"]
            assert set(re.findall("WM[A-Z]+", prompt)) == set(re.findall("WM[A-Z]+", json.dumps(agent.sample)))


async def test_a_named_call_and_a_strict_schema_are_forced_on_llama_server_and_ollama(serve, ollama):
    tools = [{"type": "function", "function": TOOLS[0]["function"] | {"strict": True}}]
    with real.llama_server() as url, real.llama_server(None, "--skip-chat-parsing") as without_parser:
        for upstream in (url, without_parser, ollama):
            proxy = await serve(upstream=upstream)
            choice = await chat(
                proxy.url,
                "Say hello.",
                tools=tools,
                max_tokens=300,
                tool_choice={"type": "function", "function": {"name": "weather"}},
            )
            assert "city" in json.loads(choice.message.tool_calls[0].function.arguments)
