import asyncio
import gzip
import ssl

import aiohttp
import pytest
import trustme
from aiohttp import web
from yarl import URL

from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.running_proxy import free_port, until


async def test_method_path_query_and_headers_pass_as_they_are(proxy, engine):
    async def answer(request, received):
        headers = [
            ("Set-Cookie", "a=1"),
            ("Set-Cookie", "b=2"),
            ("Location", f"{engine.url}/next"),
            ("Content-Encoding", "gzip"),
        ]
        return web.Response(status=302, headers=headers, body=gzip.compress(b"moved", mtime=0))

    engine.paths["/a/b/c~"] = answer
    path = "/a%2Fb/c%7E?q=%20+x&q=2"
    headers = {"X-Long": "x" * 20_000, "Connection": "X-Hop", "X-Hop": "1"}
    for _ in range(2):
        async with aiohttp.request(
            "PATCH",
            URL(proxy.url + path, encoded=True),
            headers=headers,
            data=b"\xff",
            allow_redirects=False,
            skip_auto_headers=["User-Agent", "Accept"],
        ) as response:
            assert response.status == 302
            assert await response.read() == b"moved"
            assert response.headers["Location"] == "/next"
            assert response.headers.getall("Set-Cookie") == ["a=1", "b=2"]
    received = engine.received[-1]
    assert received.method == "PATCH"
    assert received.path == path
    assert received.body == b"\xff"
    assert len(received.headers["X-Long"]) == 20_000
    assert not {"User-Agent", "Accept", "Cookie", "X-Hop"} & set(received.headers)


async def test_health_and_metrics_are_the_engines(proxy, engine):
    engine.paths |= {"/health": {"engine": 1}, "/metrics": {"engine": 2}}
    assert [await proxy.get(path) for path in ("/health", "/metrics")] == [
        (200, '{"engine": 1}'),
        (200, '{"engine": 2}'),
    ]
    async with proxy.session.head(proxy.url + "/health") as response:
        assert response.status == 200
        assert response.content_length == 13
        assert await response.read() == b""


async def test_an_upload_streams_and_may_be_of_any_size(serve, engine):
    proxy = await serve(upstream=engine.url, limits={"request_bytes": 1000})
    engine.paths["/upload"] = {}

    async def parts():
        for _ in range(8):
            yield b"\xff" * 100_000

    async with proxy.session.post(proxy.url + "/upload", data=parts(), expect100=True) as response:
        assert response.status == 200
        assert len(engine.received[-1].body) == 800_000


async def test_a_download_streams_and_a_broken_one_is_seen_to_break(proxy, engine):
    seen = asyncio.Event()

    async def answer(request, received):
        response = await stream(request, b"first")
        await seen.wait()
        request.transport.close()
        return response

    engine.paths["/file"] = answer
    async with proxy.session.get(proxy.url + "/file") as response:
        assert await response.content.readany() == b"first"
        seen.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()


async def test_a_websocket_passes_both_ways(proxy, engine):
    async def echo(request, received):
        socket = web.WebSocketResponse(protocols=["b"])
        await socket.prepare(request)
        await socket.send_str((await socket.receive_str()).upper())
        await socket.send_bytes(await socket.receive_bytes())
        await socket.close(code=4001, message=b"bye")
        return socket

    engine.paths["/v1/realtime"] = echo
    async with proxy.session.ws_connect(proxy.url + "/v1/realtime", protocols=["a", "b"]) as socket:
        await socket.send_str("é")
        await socket.send_bytes(b"\xff")
        assert socket.protocol == "b"
        assert await socket.receive_str() == "É"
        assert await socket.receive_bytes() == b"\xff"
        closing = await socket.receive()
        assert closing.data == 4001
        assert closing.extra == "bye"
    with pytest.raises(aiohttp.WSServerHandshakeError, match="404"):
        await proxy.session.ws_connect(proxy.url + "/nothing")


async def test_the_engines_cors_answer_also_covers_our_own_errors(serve, engine):
    async def preflight(request, received):
        return web.Response(headers={"Access-Control-Allow-Origin": request.headers["Origin"]})

    engine.paths["/v1/chat/completions"] = preflight
    proxy = await serve(upstream=engine.url, api_keys=["k"])
    origin = {"Origin": "http://app.example"}
    asking = origin | {"Access-Control-Request-Method": "POST"}
    async with proxy.session.options(proxy.url + "/v1/chat/completions", headers=asking) as response:
        assert response.status == 200
    for headers, allowed in ((origin, origin["Origin"]), ({"Origin": "http://other.example"}, None)):
        async with proxy.post(headers=headers) as response:
            assert response.status == 401
            assert response.headers.get("Access-Control-Allow-Origin") == allowed


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/"])
async def test_the_upstream_may_be_written_with_or_without_v1(serve, engine, suffix):
    proxy = await serve(upstream=f"{engine.url}/base{suffix}")
    assert (await proxy.ask()).text == "Hello there."
    assert engine.generations[0].path == "/base/v1/chat/completions"
    async with proxy.session.get(URL(proxy.url + "/%2e%2e/admin", encoded=True)) as response:
        assert response.status == 400


async def test_an_unreachable_engine_is_a_502_that_says_what_was_tried(serve):
    proxy = await serve(upstream=(url := f"http://127.0.0.1:{free_port()}"))
    for endpoint in speech.ALL:
        async with proxy.post(endpoint) as response:
            assert response.status == 502
            assert f"POST {url}/" in await response.text()
    assert (await proxy.get("/_wiremend/ready"))[0] == 503
    assert (await proxy.get("/_wiremend/health"))[0] == 200


async def test_an_engines_error_keeps_its_status_and_gets_the_protocols_shape(proxy, engine):
    body = b'{"error": {"code": 400, "message": "too long", "n_ctx": 5}}'

    async def refuse(request, received):
        return web.Response(status=400, body=body, headers={"Retry-After": "3"})

    engine.generate = refuse
    async with proxy.post() as response:
        assert response.status == 400
        assert await response.read() == body
        assert response.headers["Retry-After"] == "3"
    async with proxy.post("messages") as response:
        assert await response.json() == {
            "type": "error",
            "error": {"type": "invalid_request_error", "message": "too long"},
        }


async def test_an_engine_that_compresses_or_sends_no_chunks_is_still_mended(proxy, engine):
    async def answer(request, received):
        if received.json["stream"]:
            body = b"".join(speech.events("chat", ["a<|im_end|>"]))
        else:
            body = speech.whole("chat", "a<|im_end|>")
        return web.Response(body=gzip.compress(body), headers={"Content-Encoding": "gzip"})

    engine.generate = answer
    assert [(await proxy.ask(stream=streams)).text for streams in (True, False)] == ["a", "a"]


async def test_https_is_verified_and_takes_an_own_authority(serve, new_engine, tmp_path):
    authority = trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    engine = await new_engine(ssl_context=context)
    assert "not trusted" in (await (await serve(upstream=engine.url)).ask()).error
    proxy = await serve(upstream=engine.url, ca_file=str(tmp_path / "ca.pem"))
    assert [(await proxy.ask(stream=streams)).text for streams in (True, False)] == ["Hello there."] * 2


async def test_an_http_1_0_client_gets_a_stream_without_chunks(proxy):
    reader, writer = await asyncio.open_connection(*proxy.url[7:].split(":"))
    body = speech.dump(speech.request("chat"))
    writer.write(b"POST /v1/chat/completions HTTP/1.0\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
    reply = (await reader.read()).partition(b"\r\n\r\n")[2]
    writer.close()
    assert reply == b"".join(speech.events("chat", ["Hel", "lo ", "the", "re."]))


async def test_the_log_and_the_metrics_name_repairs_and_hold_no_text(serve, engine):
    proxy = await serve(upstream=engine.url)
    engine.says("private answer<|im_end|>")
    await proxy.ask(prompt="private prompt")
    await proxy.ask(model='x"\n2027 forged')
    await proxy.get("/v1/models?key=private")
    await until(lambda: "status=404" in proxy.log)
    assert "model=Qwen/Qwen3-8B status=200" in proxy.log
    assert "repairs=markers" in proxy.log
    assert "private" not in proxy.log
    assert "\n2027 forged" not in proxy.log
    _, metrics = await proxy.get("/_wiremend/metrics")
    assert 'wiremend_repairs_total{model="Qwen/Qwen3-8B",repair="markers"} 1.0' in metrics
    assert 'wiremend_time_to_first_token_seconds_count{model="Qwen/Qwen3-8B"} 1.0' in metrics
    assert "wiremend_streams_in_flight 0.0" in metrics
