"""A key, and a request, go only where they were meant to."""

import json

import aiohttp
import pytest
from aiohttp import web

from proxy.config.loader import ConfigError, load_settings
from tests.support.running_proxy import WIREMEND, run_command, until


def keys_seen(engine):
    return {received.headers.get("Authorization") for received in engine.received}


async def test_a_files_key_does_not_follow_another_upstream(serve, engine, new_engine, monkeypatch):
    monkeypatch.setenv("HOSTED_KEY", "secret")
    other = await new_engine()
    settings = {"upstream": engine.url, "upstream_key_env": "HOSTED_KEY"}
    for upstream in (other.url, f"{engine.url}/v1/"):
        proxy = await serve("--upstream", upstream, **settings)
        await proxy.ask()
    await run_command(*WIREMEND, "doctor", other.url, "--config", proxy.config)
    assert keys_seen(other) == {None}
    assert keys_seen(engine) == {"Bearer secret"}


async def test_the_model_list_shows_a_clients_key_only_to_the_main_engine(serve, engine, new_engine):
    other = await new_engine()
    proxy = await serve(upstream=engine.url, models=[{"match": "q*", "upstream": other.url}])
    await proxy.get("/v1/models", headers={"Authorization": "Bearer mine"})
    assert keys_seen(engine) == {"Bearer mine"}
    assert keys_seen(other) == {None}


async def test_a_key_may_hold_spaces_or_come_from_a_variable(serve, engine):
    for proxy in (
        await serve(upstream=engine.url, env={"WIREMEND_API_KEYS": "a long phrase"}),
        await serve(upstream=engine.url, api_keys=["${API_KEY}"], env={"API_KEY": "a long phrase"}),
    ):
        answers = [await proxy.ask(headers={"x-api-key": key}) for key in ("a long phrase", "a", "${API_KEY}")]
        assert [bool(answer.error) for answer in answers] == [False, True, True]


@pytest.mark.parametrize("key", ["${UNSET_VARIABLE}", "!hunter2", "*hunter2", "!!int hunter2"])
def test_a_key_that_cannot_be_read_is_refused_and_not_printed(tmp_path, key):
    (tmp_path / "w.yaml").write_text(f"api_keys:\n  - {key}\n")
    with pytest.raises(ConfigError) as error:
        load_settings(tmp_path / "w.yaml")
    assert "hunter2" not in str(error.value)


async def test_a_bad_reload_keeps_the_keys_and_the_file_is_still_watched(serve, engine):
    proxy = await serve(upstream=engine.url, api_keys=["k"])
    for count, text in enumerate((f"upstream: {engine.url}", "inspect: !!bool maybe"), 1):
        proxy.config.write_text(text)
        await until(lambda count=count: proxy.log.count("the old one stays") == count)
        assert "API key" in (await proxy.ask()).error
    proxy.configure(upstream=engine.url, api_keys=["new"])
    await until(lambda: "Reloaded" in proxy.log)
    assert (await proxy.ask(headers={"x-api-key": "new"})).text


async def test_an_upload_and_a_models_entry_go_to_that_models_engine(serve, engine, new_engine):
    local = await new_engine()
    proxy = await serve(upstream=engine.url, models=[{"match": "whisper", "upstream": local.url}])
    form = aiohttp.FormData()
    form.add_field("file", b'\r\nContent-Disposition: form-data; name="model"\r\n\r\nother\r\n', filename="model")
    form.add_field("model", "whisper")
    for data in (form, {"model": "whisper"}):
        async with proxy.session.post(f"{proxy.url}/v1/audio/transcriptions", data=data):
            pass
    await proxy.get("/v1/models/whisper")
    assert len(local.received) == 3
    assert engine.received == []
    assert b"other" in local.received[0].body


async def test_a_redirect_does_not_hand_out_the_engines_address(proxy, engine):
    async def redirect(request, _):
        return web.Response(status=307, headers={"Location": f"{engine.url}/v2/chat/completions"})

    engine.generate = redirect
    for streams in (True, False):
        body = json.dumps({"model": "m", "stream": streams})
        async with proxy.session.post(f"{proxy.url}/v1/chat/completions", data=body, allow_redirects=False) as response:
            assert response.status == 307
            assert response.headers["Location"] == "/v2/chat/completions"


async def test_a_translated_request_carries_its_key_as_chat_endpoints_want_it(serve, engine):
    proxy = await serve(upstream=engine.url, models=[{"match": "*", "protocol": "chat"}])
    await proxy.ask("messages", headers={"x-api-key": "mine"})
    assert keys_seen(engine) == {"Bearer mine"}
