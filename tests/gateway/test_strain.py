"""Clients, logs and answers that would hold the proxy up."""

import asyncio
import io
import re
import resource
import sys

import aiohttp
import pytest

from bench import raw_http
from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.hearing import hear
from tests.support.running_proxy import WIREMEND, free_port, is_gone, until
from tests.support.transcripts import call

CHAT = "/v1/chat/completions"


async def connect(proxy, data):
    reader, writer = await asyncio.open_connection(*proxy.url[7:].split(":"))
    writer.write(data)
    return reader, writer


def whole_request():
    return raw_http.request_bytes("POST", CHAT, speech.dump(speech.request("chat", stream=False)))


async def test_a_log_that_nobody_reads_costs_only_lines(engine):
    port = free_port()
    argv = (*WIREMEND, "serve", "--upstream", engine.url, "--listen", f"127.0.0.1:{port}")
    process = await asyncio.create_subprocess_exec(*argv, stderr=asyncio.subprocess.PIPE)
    await process.stderr.readline()
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session:
        for _ in range(700):
            async with session.post(CHAT, json=speech.request("chat", model="模" * 500, stream=False)) as response:
                assert response.status == 200
        await asyncio.sleep(0.1)
        metrics = await (await session.get("/_wiremend/metrics")).text()
    assert float(re.search(r"\nwiremend_log_lines_dropped_total (.+)", metrics)[1]) > 0
    process.terminate()
    await until(lambda: process.returncode == 0)
    await process.communicate()  # closes the pipe


async def test_a_whole_response_is_in_flight_until_its_client_has_it(serve, engine):
    proxy = await serve(upstream=engine.url, limits={"requests": 1})
    engine.says("x" * 20_000_000)
    reader, writer = await connect(proxy, whole_request())
    await reader.readexactly(1)
    assert "already in flight" in (await proxy.ask()).error
    proxy.process.terminate()
    await asyncio.sleep(1.5)
    assert len(hear("chat", (await reader.read()).partition(b"\r\n\r\n")[2], stream=False).text) == 20_000_000
    writer.close()


@pytest.mark.parametrize(
    "beginning",
    [b"POST /v1/chat", b"POST /upload HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nabc"],
)
async def test_a_request_that_stops_half_way_is_closed(serve, engine, beginning):
    proxy = await serve(upstream=engine.url, timeouts={"client_read": 0.3})
    reader, writer = await connect(proxy, beginning)
    assert (await asyncio.wait_for(reader.readline(), 10))[9:12] in (b"", b"408")
    assert "\nwiremend_requests_in_flight 0" in (await proxy.get("/_wiremend/metrics"))[1]
    writer.close()


async def test_a_stream_to_an_http_1_0_client_ends(proxy):
    request = raw_http.request_bytes("POST", CHAT, speech.dump(speech.request("chat")))
    reader, writer = await connect(proxy, request.replace(b"HTTP/1.1", b"HTTP/1.0\r\nConnection: keep-alive"))
    assert (await asyncio.wait_for(reader.read(), 10)).endswith(speech.DONE)
    writer.close()


@pytest.mark.parametrize("streams", [True, False])
async def test_other_requests_are_served_while_a_costly_answer_is_read(proxy, engine, streams):
    costly = "Well\n" + "[\n" * 150_000
    body = b"".join(speech.events("chat", [costly])) if streams else speech.whole("chat", costly)
    engine.generate = lambda request, _: stream(request, body)
    asking = asyncio.create_task(proxy.ask(model="llama-4", stream=streams, tools={"f": {}}))
    served = 0
    await until(lambda: engine.generations)
    await asyncio.sleep(0.05)
    while not asking.done():
        served += (await proxy.get("/_wiremend/health"))[0] == 200
    assert (await asking).text == costly
    assert served > 5


async def test_a_name_of_a_million_spaces_is_read(proxy, engine):
    body = speech.chat_stream(call("{}", "f" + " " * 1_000_000 + "x", "a", type="function"), finish="tool_calls")
    engine.generate = lambda request, _: stream(request, body)
    assert (await proxy.ask(tools={"f": {}})).finish == "tool_calls"


async def test_connections_are_reused_after_streams_but_not_at_once(proxy, engine):
    answer = engine.generate
    ports = []

    async def note_port(request, received):
        ports.append(request.transport.get_extra_info("peername")[1])
        return await answer(request, received)

    engine.generate = note_port
    for _ in range(3):
        await proxy.ask()
        await asyncio.sleep(0.4)
    assert len(set(ports)) == 1


async def test_an_engine_that_closes_after_each_stream_unannounced_fails_no_request(serve, engine):
    proxy = await serve(upstream=engine.url, models=[{"match": "*", "retries": 0}])
    answer = engine.generate

    async def then_close(request, received):
        asyncio.get_running_loop().call_later(0.005, request.transport.close)
        return await answer(request, received)

    engine.generate = then_close
    assert {(await proxy.ask()).text for _ in range(50)} == {"Hello there."}


async def test_the_second_of_two_prompts_may_take_its_time(proxy, engine):
    first = b"".join(speech.events("completions", ["a"])).removesuffix(speech.DONE)

    async def one_slot(request, _):
        response = await stream(request, first)
        await asyncio.sleep(6.5)
        await response.write(first.replace(b'"index":0', b'"index":1') + speech.DONE)
        return response

    engine.generate = one_slot
    async with proxy.post("completions", prompt=["x", "y"]) as response:
        assert hear("completions", await response.read(), choice=1).text == "a"


async def test_an_interim_response_and_ipv6_are_taken(serve):
    async def answer(reader, writer):
        head, _ = await raw_http.read_request(reader)
        body = speech.whole("chat", head.decode())
        writer.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + raw_http.WHOLE % (len(body), body))
        writer.close()

    try:
        server = await asyncio.start_server(answer, "::1", 0)
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    async with server:
        address = f"[::1]:{server.sockets[0].getsockname()[1]}"
        assert f"Host: {address}" in (await (await serve(upstream=f"http://{address}")).ask(stream=False)).text


async def test_a_download_does_not_outlive_a_killed_proxy(serve, engine, tmp_path):
    engine.paths["/api/models/a/b/tree/main"] = engine.paths["/api/models/a/b"] = lambda *_: asyncio.Event().wait()
    hub = {"HF_ENDPOINT": engine.url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    (tmp_path / "llama-server").symlink_to(sys.executable)
    proxy = await serve(engine={"preset": "llama-server", "model": "a/b", "env": {"PATH": str(tmp_path)}}, env=hub)
    await until(lambda: engine.received)
    (download,) = proxy.descendants()
    proxy.process.kill()
    await until(lambda: is_gone(download), 5)


async def test_a_huge_request_that_must_be_translated_gets_a_reply_under_a_memory_cap(serve, engine):
    proxy = await serve(upstream=engine.url, models=[{"match": "*", "protocol": "chat"}])
    resource.prlimit(proxy.process.pid, resource.RLIMIT_AS, (1 << 30, 1 << 30))
    body = io.BytesIO(speech.dump(speech.request("messages", prompt="word " * (20 << 20), stream=False)))
    async with proxy.session.post(f"{proxy.url}/v1/messages", data=body) as response:
        assert response.status in (200, 413)
    assert (await proxy.ask("messages")).text == "Hello there."
