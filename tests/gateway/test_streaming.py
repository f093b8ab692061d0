import asyncio

import pytest
from aiohttp import web

from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.hearing import hear
from tests.support.running_proxy import until


async def forever(left):
    try:
        await asyncio.Event().wait()
    finally:
        left.set()


async def test_a_delta_reaches_the_client_before_the_engine_sends_the_next(proxy, engine):
    for endpoint in speech.ALL:
        words = ["one", "two", "three"]
        received = asyncio.Queue()
        opening, *deltas, closing = speech.events(endpoint, words)

        async def lockstep(request, _, opening=opening, deltas=deltas, closing=closing, received=received):
            response = await stream(request, opening)
            for delta in deltas:
                await response.write(delta)
                await received.get()
            await response.write(closing)
            return response

        engine.generate = lockstep
        body = b""
        async with asyncio.timeout(10), proxy.post(endpoint) as response:
            for word in words:
                while word.encode() not in body:
                    body += await response.content.readany()
                received.put_nowait(word)
            assert body + await response.read() == opening + b"".join(deltas) + closing


async def test_we_hang_up_on_an_engine_that_runs_on_past_its_end_token(proxy, engine):
    for endpoint in speech.ALL:
        left = asyncio.Event()

        async def run_on(request, _, endpoint=endpoint, left=left):
            await stream(request, *speech.events(endpoint, ["Hi.", "<|im_end|>", "\n", "user"])[:-1])
            await forever(left)

        engine.generate = run_on
        answer = await proxy.ask(endpoint)
        assert answer.text == "Hi."
        assert answer.finish == "stop"
        await asyncio.wait_for(left.wait(), 5)


@pytest.mark.parametrize(("streams", "sent"), [(True, None), (True, 2), (False, None)])
async def test_a_client_that_leaves_cancels_the_engines_request(proxy, engine, streams, sent):
    arrived = asyncio.Event()
    left = asyncio.Event()

    async def slow(request, _):
        if sent:
            await stream(request, *speech.events("chat", ["a"])[:sent])
        arrived.set()
        await forever(left)

    engine.generate = slow
    asking = asyncio.create_task(proxy.ask(stream=streams))
    await arrived.wait()
    asking.cancel()
    await asyncio.wait_for(left.wait(), 5)
    await until(lambda: "status=499" in proxy.log)


async def test_all_that_the_engine_sent_before_it_died_reaches_a_slow_client(proxy, engine):
    words = ["word " * 200] * 3000

    async def die(request, _):
        response = await stream(request, *speech.events("chat", words)[:-1])
        request.transport.close()
        return response

    engine.generate = die
    async with proxy.post() as response:
        await asyncio.sleep(0.5)
        answer = hear("chat", await response.read())
    assert answer.text == "".join(words)
    assert "broke off" in answer.error
    assert len(engine.generations) == 1


async def test_with_no_retries_a_request_that_the_engine_may_have_begun_is_not_repeated(serve, engine):
    proxy = await serve(upstream=engine.url, models=[{"match": "*", "retries": 0}])

    async def hang_up(request, _):
        request.transport.close()
        return web.Response()

    await proxy.ask(stream=False)
    engine.generate = hang_up
    assert all([(await proxy.ask(stream=streams)).error for streams in (False, True)])
    assert len(engine.generations) == 3


async def test_an_engine_that_closes_after_every_stream_causes_no_error(proxy, engine):
    async def close_after(request, received):
        if not received.json["stream"]:
            return web.Response(body=speech.whole("chat", "a"))
        response = await stream(request, *speech.events("chat", ["a"]))
        await response.write_eof()
        asyncio.get_running_loop().call_later(0.001, request.transport.close)
        return response

    engine.generate = close_after
    assert {(await proxy.ask(stream=number % 3 > 0)).text for number in range(100)} == {"a"}


async def test_keep_alives_fill_a_silence_in_each_protocols_form(serve, engine):
    proxy = await serve(upstream=engine.url, timeouts={"keep_alive": 0.1})
    signs = {
        "chat": b": keep-alive",
        "messages": b"event: ping",
        "responses": b"event: keepalive",
        "ollama_chat": b'"content":""',
    }
    for endpoint, sign in signs.items():
        go_on = asyncio.Queue()

        async def silent(request, _, endpoint=endpoint, go_on=go_on):
            opening, *rest = speech.events(endpoint, ["a"])
            await go_on.get()
            response = await stream(request, opening)
            await go_on.get()
            await response.write(b"".join(rest))
            return response

        engine.generate = silent
        async with proxy.post(endpoint) as response:
            body = await response.content.readany()
            go_on.put_nowait(None)
            while body.count(sign) < 2:
                body += await response.content.readany()
            go_on.put_nowait(None)
            assert hear(endpoint, body + await response.read()).text == "a"


async def test_a_refusal_after_keep_alives_goes_into_the_stream(serve, engine):
    proxy = await serve(upstream=engine.url, timeouts={"keep_alive": 0.1})

    async def refuse_late(request, _):
        await asyncio.sleep(0.4)
        return web.json_response({"error": {"message": "too long"}}, status=400)

    engine.generate = refuse_late
    assert [(await proxy.ask(endpoint)).error for endpoint in speech.CHAT_STYLE] == ["too long"] * 4


async def test_a_silent_engine_ends_in_an_error_after_the_text_so_far(serve, engine):
    proxy = await serve(upstream=engine.url, timeouts={"idle": 0.3, "whole_response": 0.3})

    async def stall(request, received):
        if received.json["stream"]:
            await stream(request, *speech.events("chat", ["a <"])[:-1])
        await asyncio.Event().wait()

    engine.generate = stall
    answer = await proxy.ask()
    assert answer.text == "a <"
    assert answer.error == "The engine sent nothing for 0.3 s."
    async with proxy.post(stream=False) as response:
        assert response.status == 504


async def test_an_engine_that_finishes_but_never_closes_still_gives_a_whole_answer(serve, engine):
    proxy = await serve(upstream=engine.url, timeouts={"idle": 0.3})

    async def linger(request, _):
        await stream(request, speech.chat_stream({"content": "a"}).removesuffix(speech.DONE))
        await asyncio.Event().wait()

    engine.generate = linger
    answer = await proxy.ask()
    assert answer.text == "a"
    assert answer.finish == "stop"


async def test_a_slow_reader_slows_the_engine_and_one_that_stops_is_dropped(serve, engine):
    proxy = await serve(upstream=engine.url, timeouts={"client_write": 0.5})
    left = asyncio.Event()
    written = [0]
    opening, delta, _ = speech.events("chat", ["x" * 50_000])

    async def flood(request, _):
        try:
            response = await stream(request, opening)
            while True:
                await response.write(delta)
                written[0] += len(delta)
        finally:
            left.set()

    engine.generate = flood
    async with proxy.post():
        await asyncio.wait_for(left.wait(), 20)
    assert written[0] < 40 << 20  # what the sockets' buffers hold
