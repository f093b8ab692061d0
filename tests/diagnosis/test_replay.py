import json
from pathlib import Path

import pytest
from aiohttp import web

from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.hearing import hear
from tests.support.markup import hermes
from tests.support.running_proxy import WIREMEND, free_port, run_command, until

SAME = "The result is the same as what the client got."


async def replay(data, *flags):
    return await run_command(*WIREMEND, "replay", "-", "--mended", *flags, stdin=data)


@pytest.mark.parametrize("endpoint", speech.ALL)
async def test_curl_output_is_recognised_and_mended(endpoint):
    saved = b"HTTP/1.1 200 OK\r\nA: b\r\n\r\n" + b"".join(speech.events(endpoint, ["a\x1b[2J", "<|im_end|>"]))
    status, mended, report = await replay(saved, "--model", "qwen3")
    assert status == 0
    assert hear(endpoint, mended.encode()).text == "a\x1b[2J"
    assert "markers ×1" in report
    assert "\x1b" not in report


async def test_tools_come_from_a_flag():
    saved = speech.whole("chat", hermes("f"))
    assert "--tool" in (await replay(saved))[2]
    assert hear("chat", (await replay(saved, "--tool", "f"))[1].encode(), stream=False).calls == [("f", {})]


@pytest.mark.parametrize("data", [b"", b"\xff<html>", b'{"wiremend_capture": 99}', b'{"wiremend_capture": 1, "steps'])
async def test_a_file_that_is_no_response_gets_a_message(data):
    status, _, report = await replay(data)
    assert status == 2
    assert "Traceback" not in report


async def test_a_capture_of_format_version_1_still_replays():
    _, mended, report = await replay((Path(__file__).parent / "capture-v1.json").read_bytes())
    answer = hear("chat", mended.encode())
    assert answer.reasoning == "Hm."
    assert answer.text == "é"
    assert answer.calls == [("f", {"x": "1"})]
    assert "⟦reasoning: <think>⟧Hm.⟦reasoning: </think>⟧" in report
    assert SAME in report


async def test_whatever_happened_a_capture_replays_to_what_the_client_got(serve, engine):
    proxy = await serve("--inspect", upstream=engine.url, timeouts={"idle": 0.3})
    abort = {"error": {"message": "Failed to parse input at pos 22: a\ufffd b"}}

    async def refuse(request, _):
        return web.json_response(abort, status=500)

    engine.says("", hermes("f"))
    second_try = engine.generate
    engine.says(f"<think>a</think>{hermes('f')}")
    broken = speech.events("chat", ["a\udce2", "\udc9c <"])[:-1]
    courses = [
        (engine.generate, True),
        (engine.generate, False),
        (lambda request, _: stream(request, *broken), True),
        (refuse, False),
        (second_try, True),
    ]
    for number, (generate, streams) in enumerate(courses, 1):
        engine.generate = generate
        async with proxy.post(stream=streams, tools={"f": {}}, headers={"Authorization": "Bearer hunter2"}) as response:
            got = await response.text()
        await until(lambda number=number: proxy.log.count("status=") == number)
        latest = json.loads((await proxy.get("/_wiremend/ui/state"))[1])["requests"][0]
        _, capture = await proxy.get(f"/_wiremend/ui/captures/{latest['id']}")
        _, mended, report = await replay(capture.encode())
        assert mended == got
        assert SAME in report
        assert "hunter2" not in capture


async def test_doctor_names_an_unknown_marker_and_suggests_its_rule(engine):
    engine.says("Paris.<|shut|>")
    status, out, _ = await run_command(*WIREMEND, "doctor", engine.url)
    assert status == 1
    assert "not mendable" in out
    assert "stop:\n  - <|shut|>" in out
    status, _, errors = await run_command(*WIREMEND, "doctor", f"127.0.0.1:{free_port()}")
    assert status == 2
    assert "could not be probed" in errors


async def test_doctor_says_how_each_agents_request_fares(engine):
    async def lacks(request, _):
        return web.json_response({"detail": "Not Found"}, status=404)

    async def verdicts():
        report = json.loads((await run_command(*WIREMEND, "doctor", engine.url, "--json"))[1])
        return {finding["check"]: finding["verdict"] for finding in report["agents"]}

    engine.paths["/v1/messages"] = lacks
    assert await verdicts() == {"Claude Code": "mended by wiremend", "Codex": "mended by wiremend", "opencode": "fine"}
    engine.paths["/props"] = {"default_generation_settings": {"n_ctx": 4096}}
    assert set((await verdicts()).values()) == {"context too small"}
    assert (await run_command(*WIREMEND, "doctor", engine.url))[0] == 1


@pytest.mark.parametrize(
    "capture", json.loads((Path(__file__).parent / "captures-v2.json").read_text()).items(), ids=lambda it: it[0]
)
async def test_a_capture_of_format_version_2_still_replays(capture):
    assert SAME in (await replay(json.dumps(capture[1]).encode()))[2]
