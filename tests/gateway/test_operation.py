import asyncio
import json
import signal

import aiohttp
import pytest

from proxy.config.loader import load_settings
from proxy.gateway.log import Log
from proxy.gateway.main import listening
from proxy.repairs.text.reader import TextReader
from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.hearing import hear
from tests.support.running_proxy import WIREMEND, run_command, until


def pause_mid_stream(engine):
    go_on = asyncio.Event()
    usual = engine.generate

    async def generate(request, _):
        engine.generate = usual
        opening, first, *rest = speech.events("chat", ["a", "<X>b"])
        response = await stream(request, opening, first)
        await go_on.wait()
        await response.write(b"".join(rest))
        return response

    engine.generate = generate
    return go_on


async def test_a_reload_keeps_running_streams_and_wrong_rules_keep_the_old(proxy, engine):
    engine.says("a<X>b")
    go_on = pause_mid_stream(engine)
    async with proxy.post() as running:
        proxy.configure(upstream=engine.url, models=[{"match": "*", "strip": "<X>"}])
        await until(lambda: "Reloaded" in proxy.log)
        go_on.set()
        assert hear("chat", await running.read()).text == "a<X>b"
    assert (await proxy.ask()).text == "ab"
    for count, wrong in enumerate(("models: [{mach: x}]", "", "listen: 127.0.0.1:0"), 1):
        proxy.config.write_text(wrong)
        proxy.process.send_signal(signal.SIGHUP)
        await until(lambda count=count: proxy.log.count("the old one stays") >= count)
        assert (await proxy.ask()).text == "ab"


async def test_sigterm_lets_a_stream_finish(proxy, engine):
    go_on = pause_mid_stream(engine)
    async with proxy.post() as running:
        proxy.process.terminate()
        await until(lambda: "Waiting up to" in proxy.log)
        go_on.set()
        assert hear("chat", await running.read()).finish == "stop"
    assert await proxy.process.wait() == 0


async def test_after_the_drain_a_stream_ends_with_an_error_event(serve, engine):
    proxy = await serve(upstream=engine.url, timeouts={"drain": 0.2})
    pause_mid_stream(engine)
    async with proxy.post() as running:
        proxy.process.terminate()
        answer = hear("chat", await running.read())
    assert answer.text == "a"
    assert answer.error == "wiremend is shutting down."


async def test_json_logs(serve, engine):
    proxy = await serve("--log-format", "json", upstream=engine.url)
    await proxy.ask()
    await until(lambda: '"request"' in proxy.log)
    last = [json.loads(line) for line in proxy.log.splitlines()][-1]
    assert last["model"] == speech.QWEN
    assert last["status"] == 200
    assert last["repairs"] == []


async def test_flags_beat_variables_which_beat_the_file(serve, new_engine):
    in_file, in_variable, in_flag = [await new_engine() for _ in range(3)]
    env = {"WIREMEND_UPSTREAM": in_variable.url}
    await (await serve(upstream=in_file.url, env=env)).ask()
    await (await serve("--upstream", in_flag.url, upstream=in_file.url, env=env)).ask()
    assert [len(engine.generations) for engine in (in_file, in_variable, in_flag)] == [0, 1, 1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--upstream", "ftp://x"], "upstream: write it as http://"),
        (["--upstream", "http://u:hunter2@127.0.0.1:1"], "no password"),
        (["--upstream", "127.0.0.1:1", "--model", "x"], "not both"),
        (["--upstream", "127.0.0.1:1", "--listen", "nowhere"], "HOST:PORT"),
        (["--config", "absent.yaml"], "No such file"),
    ],
)
async def test_a_mistake_on_the_command_line_gets_a_message(flags, words):
    status, _, errors = await run_command(*WIREMEND, "serve", *flags)
    assert status == 2
    assert words in errors
    assert "Traceback" not in errors
    assert "hunter2" not in errors


async def test_a_port_in_use_gets_a_message(engine):
    status, _, errors = await run_command(
        *WIREMEND, "serve", "--upstream", "127.0.0.1:1", "--listen", f"127.0.0.1:{engine.port}"
    )
    assert status == 2
    assert "Cannot listen" in errors


async def test_a_bug_in_a_repair_ends_that_response_only(engine, monkeypatch, tmp_path):
    def buggy(self, text, usual=TextReader.feed):
        return 1 / 0 if ">" in text else usual(self, text)

    monkeypatch.setattr(TextReader, "feed", buggy)
    settings = load_settings(None, {"upstream": engine.url, "listen": "127.0.0.1:0"})
    answers = []
    engine.says("abc<|im_end|>", "abc<|im_end|>", "fine")
    with (tmp_path / "log").open("w") as file:
        async with listening(settings, None, lambda: settings, Log(file.fileno())) as server:
            for streams in (True, False, True):
                request = speech.request("chat", stream=streams)
                async with aiohttp.request("POST", f"{server.url}/v1/chat/completions", json=request) as response:
                    answers.append(hear("chat", await response.read(), streams))
    assert [bool(answer.error) for answer in answers] == [True, True, False]
    assert (tmp_path / "log").read_text().count("A bug in wiremend") == 2
