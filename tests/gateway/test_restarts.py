"""Requests that wait for an engine, and clients that are kept waiting."""

import asyncio
import time

import pytest
from aiohttp import web

from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.hearing import hear, sse_events
from tests.support.running_proxy import free_port

OVERFLOW = {"error": {"code": 400, "message": "request (5000 tokens) exceeds the available context size (4096 tokens)"}}


def be_llama_server(engine, model="a.gguf"):
    async def render(request, received):
        return web.json_response({"prompt": received.body.decode() + str(received.json["messages"][-1]["content"])})

    async def tokenize(request, received):
        return web.json_response({"tokens": [0] * (len(received.json["content"]) // 8)})

    engine.paths["/props"] = {"default_generation_settings": {"n_ctx": 4096}, "model_path": model}
    engine.paths |= {"/apply-template": render, "/tokenize": tokenize}


@pytest.mark.parametrize(("model", "goes_on"), [("a.gguf", True), ("/replica/a.gguf", True), ("another.gguf", False)])
async def test_streams_go_on_when_the_same_model_is_back(proxy, engine, new_engine, model, goes_on):
    async def begin(request, _):
        await stream(request, *speech.events("chat", ["One", " two"])[:-1])
        await asyncio.Event().wait()

    be_llama_server(engine)
    engine.generate = begin
    responses = [await proxy.post() for _ in range(4)]
    beginnings = [await response.content.readuntil(b" two") for response in responses]
    await engine.stop()
    await asyncio.sleep(0.5)
    back = await new_engine(port=engine.port)
    be_llama_server(back, model)
    back.says(" three.")
    for beginning, response in zip(beginnings, responses, strict=True):
        answer = hear("chat", beginning + await response.read())
        assert answer.text == ("One two three." if goes_on else "One two")
        assert (answer.error is None) == goes_on


async def test_a_router_that_serves_is_asked_though_its_health_path_fails(proxy, engine):
    async def unhealthy(request, _):
        return web.Response(status=503)

    async def drop_once(request, received, answer=engine.generate):
        if len(engine.generations) == 2:
            request.transport.abort()
        return await answer(request, received)

    engine.paths["/health"] = unhealthy
    engine.generate = drop_once
    await proxy.ask()
    assert (await asyncio.wait_for(proxy.ask(), 20)).text == "Hello there."


async def test_a_first_request_waits_for_the_model_to_be_loaded_and_probed(proxy, engine):
    async def loading(request, _):
        return web.json_response({"error": {"message": "Loading model", "code": 503}}, status=503)

    engine.paths["/props"] = loading
    asking = asyncio.create_task(proxy.ask("messages"))
    await asyncio.sleep(1.5)
    be_llama_server(engine)
    assert (await asking).text == "Hello there."
    assert [received.path for received in engine.generations] == ["/v1/chat/completions"]


async def test_a_keep_alive_makes_no_event_without_data(serve, engine):
    async def slow(request, received, answer=engine.generate):
        await asyncio.sleep(0.5)
        return await answer(request, received)

    engine.generate = slow
    proxy = await serve(upstream=engine.url, timeouts={"keep_alive": 0.1})
    async with proxy.post() as response:
        body = await response.read()
    assert body.startswith(b": keep-alive")
    assert all(b"data:" in event for event in body.split(b"\n\n")[:-1])


async def test_a_crowd_waits_for_a_restart_and_comes_back_in_waves(proxy, engine, new_engine):
    await proxy.ask()
    await engine.stop()
    asking = asyncio.gather(*(proxy.ask(stream=False) for _ in range(30)))
    await asyncio.sleep(1)
    back = await new_engine(port=engine.port)
    arrivals = []

    async def note(request, received, answer=back.generate):
        arrivals.append(time.monotonic())
        return await answer(request, received)

    back.generate = note
    assert {answer.text for answer in await asking} == {"Hello there."}
    assert arrivals[-1] - arrivals[0] > 0.2
    assert [one.path for one in back.received].count("/health") == 1
    assert 'repair="resume"' in (await proxy.get("/_wiremend/metrics"))[1]


async def test_the_wait_is_bounded_and_only_for_an_engine_that_has_answered(serve, engine):
    never = await serve(upstream=f"127.0.0.1:{free_port()}")
    assert "could not be reached" in (await asyncio.wait_for(never.ask(), 10)).error
    for settings in ({"timeouts": {"restart": 0.5}}, {"models": [{"match": "*", "retries": 0}]}):
        proxy = await serve(upstream=engine.url, **settings)
        await proxy.ask()
        await engine.stop()
        assert "could not be reached" in (await asyncio.wait_for(proxy.ask(), 10)).error
        await engine.start()


async def test_a_client_that_leaves_cancels_its_second_try(serve, engine):
    proxy = await serve(upstream=engine.url, timeouts={"keep_alive": 0.1})
    cancelled = asyncio.Event()
    engine.says("")

    async def slow_the_second_time(request, received, first=engine.generate):
        if len(engine.generations) == 1:
            return await first(request, received)
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    engine.generate = slow_the_second_time
    async with proxy.post(tools={"f": {}}) as response:
        await response.content.readuntil(b": keep-alive")
    await asyncio.wait_for(cancelled.wait(), 10)
    assert len(engine.generations) == 2


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
async def test_an_overflow_that_waits_for_a_slot_keeps_its_400(serve, engine, endpoint):
    async def queued(request, received, answer=engine.generate):
        await asyncio.sleep(1)
        return (
            web.json_response(OVERFLOW, status=400) if len(received.body) > 20_000 else await answer(request, received)
        )

    be_llama_server(engine)
    engine.generate = queued
    proxy = await serve(upstream=engine.url, timeouts={"keep_alive": 0.1})
    async with proxy.post(endpoint, prompt="word " * 5000) as response:
        assert response.status == 400
        assert "maximum context length is 4096" in await response.text()
    async with proxy.post(endpoint, prompt="word " * 2000) as response:
        first = await response.content.readany()
        assert b"Hel" not in first
        assert hear(endpoint, first + await response.read()).text == "Hello there."


async def test_codex_is_kept_waiting_with_events_that_count(serve, engine):
    async def slow(request, received, answer=engine.generate):
        await asyncio.sleep(0.8)
        return await answer(request, received)

    engine.generate = slow
    proxy = await serve(upstream=engine.url, timeouts={"keep_alive": 0.1})
    async with proxy.post("responses", store=False) as response:
        body = await response.read()
    assert [kind for kind, _ in sse_events(body)][:3] == ["response.created", "keepalive", "keepalive"]
    assert len(hear("responses", body).response_ids) == 1
