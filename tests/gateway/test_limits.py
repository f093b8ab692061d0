import asyncio
import gzip

from proxy.gateway.metrics import MOST_MODELS
from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.markup import hermes
from tests.support.running_proxy import until

CHAT = "/v1/chat/completions"


async def status_of(proxy, body, **headers):
    async with proxy.session.post(proxy.url + CHAT, data=body, headers=headers) as response:
        assert (await response.json(content_type=None)).keys() & {"error", "choices"}
        return response.status


async def test_a_body_past_the_limit_gets_a_413_however_it_is_sent(serve, engine):
    proxy = await serve(upstream=engine.url, limits={"request_bytes": 10_000})
    body = b'{"a":"%b"}' % (b"x" * 20_000)

    async def in_chunks():
        yield body

    assert await status_of(proxy, body) == 413
    assert await status_of(proxy, in_chunks()) == 413
    assert await status_of(proxy, gzip.compress(body), **{"Content-Encoding": "gzip"}) == 413
    assert engine.generations == []


async def test_deep_nesting_gets_a_400(proxy):
    assert await status_of(proxy, b'{"a":%b}' % (b"[" * 500 + b"]" * 500)) == 200
    assert await status_of(proxy, b'{"a":%b}' % (b"[" * 100_000 + b"]" * 100_000)) == 400


async def test_large_requests_and_arguments_fit_the_defaults(proxy, engine):
    assert (await proxy.ask(prompt="x" * (64 << 20))).finish == "stop"
    text = 'line "one"\n' * 100_000
    engine.says(hermes("f", x=text))
    assert (await proxy.ask(stream=False, tools={"f": {"x": "string"}})).calls == [("f", {"x": text})]


async def test_too_many_requests_get_a_429_with_retry_after(serve, engine):
    proxy = await serve(upstream=engine.url, limits={"requests": 2})
    answer = engine.generate
    go_on = asyncio.Event()

    async def wait(request, received):
        await go_on.wait()
        return await answer(request, received)

    engine.generate = wait
    first = [asyncio.create_task(proxy.ask()) for _ in range(2)]
    await until(lambda: len(engine.generations) == 2)
    async with proxy.post("messages") as response:
        assert response.status == 429
        assert response.headers["Retry-After"] == "1"
        assert (await response.json())["error"]["type"] == "rate_limit_error"
    assert (await proxy.get("/_wiremend/health"))[0] == 200
    go_on.set()
    assert [answer.finish for answer in (*await asyncio.gather(*first), await proxy.ask())] == ["stop"] * 3


async def test_an_event_a_response_or_held_text_past_its_limit_is_an_error(serve, engine):
    limits = {"event_bytes": 1000, "response_bytes": 1000, "held_characters": 1000}
    proxy = await serve(upstream=engine.url, limits=limits)
    text = hermes("f", x="x" * 3000)
    engine.says(text)
    assert "larger than 1000 bytes" in (await proxy.ask(stream=False)).error
    answer = await proxy.ask(tools={"f": {}})
    assert "more than 1000 characters" in answer.error
    assert len(answer.text) > 1000
    assert text.startswith(answer.text)
    engine.generate = lambda request, _: stream(request, speech.chat_chunk({"content": text})[:-10])
    assert "more than 1000 bytes" in (await proxy.ask()).error


async def test_a_client_that_stops_sending_gets_a_408(serve, engine):
    proxy = await serve(upstream=engine.url, timeouts={"client_read": 0.2})
    reader, writer = await asyncio.open_connection(*proxy.url[7:].split(":"))
    writer.write(b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
    assert b" 408 " in await reader.readline()
    writer.close()


async def test_model_names_cannot_flood_the_metrics(proxy):
    await asyncio.gather(
        *(proxy.ask(model=f"m{number}" + "x" * 5000, stream=False) for number in range(MOST_MODELS + 50))
    )
    lines = [
        line
        for line in (await proxy.get("/_wiremend/metrics"))[1].splitlines()
        if line.startswith("wiremend_requests_total")
    ]
    assert len(lines) == MOST_MODELS + 1
    assert max(map(len, lines)) < 200
