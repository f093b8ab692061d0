"""Addresses and model names as people and agents give them, and finding the engine."""

import asyncio
import json
import os

import pytest
import yaml
from aiohttp import web

from tests.support import speech
from tests.support.running_proxy import WIREMEND, run_command

LLAMA_SERVER = {"default_generation_settings": {"n_ctx": 65536}}


def serves_only(engine, *models):
    say = engine.generate

    async def generate(request, received):
        if not request.path.startswith("/v1/") or "//" in request.path:
            return web.json_response({"detail": "Not Found"}, status=404)
        if received.json["model"] not in models:
            return web.json_response({"error": {"message": f"model '{received.json['model']}' not found"}}, status=404)
        return await say(request, received)

    engine.generate = generate
    engine.paths["/v1/models"] = {"data": [{"id": model} for model in models]}


@pytest.mark.parametrize("spelling", ["{}", "/v1/v1{}", "//v1{}", "/v1/{}", "/v1{}/", "/v1//v1{}"])
async def test_a_path_as_people_type_it(proxy, engine, spelling):
    serves_only(engine, speech.QWEN)
    async with proxy.session.post(
        proxy.url + spelling.format("/chat/completions"), json=speech.request("chat")
    ) as answer:
        assert answer.status == 200
    assert engine.received[-1].path == "/v1/chat/completions"
    assert speech.QWEN in (await proxy.get(spelling.format("/models")))[1]


async def test_a_path_that_is_the_engines_own_stays_so(proxy, engine):
    async with proxy.session.post(f"{proxy.url}/completions", json=speech.request("completions")) as answer:
        assert answer.status == 200
    assert [one.path for one in engine.generations] == ["/completions"]


@pytest.mark.parametrize("endpoint", ["chat", "messages"])
@pytest.mark.parametrize("asked", ["claude-haiku-4-5", "gemini-3-flash-preview", "gpt-5.5", "o3-mini"])
async def test_a_hosted_models_name_goes_to_the_only_model(proxy, engine, endpoint, asked):
    serves_only(engine, "qwen3", "nomic-embed-text")
    assert (await proxy.ask(endpoint, model=asked)).text == "Hello there."
    assert engine.generations[-1].json["model"] == "qwen3"


@pytest.mark.parametrize(("asked", "models"), [("qwen4", ["qwen3"]), ("gpt-oss", ["qwen3"]), ("gpt-5", ["qwen3", "b"])])
async def test_any_other_unknown_name_gets_the_list(proxy, engine, asked, models):
    serves_only(engine, *models)
    async with proxy.post(model=asked) as answer:
        assert answer.status == 404
        assert f"There are: {', '.join(models)}." in await answer.text()


async def run_stand_in(tmp_path, *engines):
    """The agent is a script that prints its model."""
    (tmp_path / "claude").write_text('#!/bin/sh\necho "$ANTHROPIC_MODEL"\n')
    (tmp_path / "claude").chmod(0o755)
    ports = ",".join(str(engine.port) for engine in engines)
    own = {"PATH": str(tmp_path), "TMPDIR": str(tmp_path), "WIREMEND_FIND_PORTS": ports}
    return await run_command(*WIREMEND, "run", "claude", env=os.environ | own | {"WIREMEND_UPSTREAM_KEY": "secret"})


async def test_run_takes_the_one_engine_that_it_can_identify(new_engine, tmp_path):
    stranger = await new_engine()
    engine = await new_engine()
    for server in (stranger, engine):
        serves_only(server, "qwen3")
    engine.paths["/props"] = LLAMA_SERVER
    status, out, errors = await run_stand_in(tmp_path, stranger, engine)
    assert status == 0
    assert out == "qwen3\n"
    assert f"Using llama-server at {engine.url}." in errors
    assert not any("Authorization" in one.headers for one in (*stranger.received, *engine.received))


async def test_without_a_terminal_the_choices_are_listed(new_engine, tmp_path):
    engines = [await new_engine(), await new_engine()]
    for engine in engines:
        serves_only(engine, "qwen3", "gemma4")
        engine.paths["/props"] = LLAMA_SERVER
    assert engines[1].url in (await run_stand_in(tmp_path, *engines))[2]
    status, _, errors = await run_stand_in(tmp_path, engines[0])
    assert status == 2
    assert "2. gemma4" in errors


async def test_at_a_terminal_the_user_chooses(engine):
    serves_only(engine, "qwen3", "gemma4")
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"2\n")
    command = (*WIREMEND, "settings", "editor", "--url", engine.url)
    process = await asyncio.create_subprocess_exec(
        *command, stdin=terminal, stderr=terminal, stdout=asyncio.subprocess.PIPE
    )
    out, _ = await process.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert b"Model: gemma4" in out


async def test_with_no_engine_it_says_how_to_get_one(tmp_path):
    status, _, errors = await run_stand_in(tmp_path)
    assert status == 2
    assert "ollama pull" in errors


@pytest.mark.parametrize(("client", "parse"), [("crush", json.loads), ("pi", json.loads), ("continue", yaml.safe_load)])
async def test_printed_settings_parse_and_name_the_model(proxy, engine, client, parse):
    serves_only(engine, "org/a: b")
    _, out, _ = await run_command(*WIREMEND, "settings", client, "--url", f"{proxy.url}/v1/")
    assert "org/a: b" in str(parse(out))
    assert f"{proxy.url}/v1" in out
