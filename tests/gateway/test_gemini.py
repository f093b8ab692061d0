"""Google's SDK on a chat-only engine that leaks its markup, and on a server that speaks its API."""

import base64
import json

import pytest
from aiohttp import web
from google import genai
from google.genai import errors, types

from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.markup import hermes
from tests.support.running_proxy import until

CALL = f"<think>Look it up.</think>One moment.{hermes('weather', city='Oslo')}<|im_end|>"
HELLO = {"contents": [{"parts": [{"text": "Hi"}]}]}
MODEL = "org/qwen3:q4"


def weather(city: str) -> str:
    return f"12 in {city}"


@pytest.fixture(params=["v1", "v1beta"])
async def client(proxy, chat_engine, request):
    async with genai.Client(api_key="k", http_options={"base_url": proxy.url, "api_version": request.param}).aio as it:
        yield it


@pytest.mark.parametrize("streams", [True, False])
async def test_a_chat_of_several_turns_with_a_tool(client, engine, streams):
    engine.says(CALL, "It is mild.<|im_end|>", "Cold.")
    chat = client.chats.create(model=MODEL, config={"tools": [weather], "system_instruction": "Be brief."})
    for question in ("Weather?", "Tomorrow?"):
        if streams:
            text = "".join([chunk.text or "" async for chunk in await chat.send_message_stream(question)])
        else:
            text = (await chat.send_message(question)).text
    sent = engine.chats[-1]
    assert text == "Cold."
    assert sent["model"] == MODEL
    assert sent["tools"][0]["function"]["parameters"]["properties"]["city"]["type"] == "string"
    said = ["Be brief.", "Weather?", "One moment.", "12 in Oslo", "It is mild.", "Tomorrow?"]
    assert [message["content"] for message in sent["messages"]] == said
    assert sent["messages"][3]["tool_call_id"] == sent["messages"][2]["tool_calls"][0]["id"]


async def test_settings_pictures_and_a_schema_arrive(client, engine):
    engine.says('```json\n{"a_b": null}\n```')
    picture = b"\xfb\xff\xfe" * 5
    schema = {"type": "OBJECT", "properties": {"a_b": {"type": "INTEGER", "nullable": True}}}
    config = {"top_k": 4, "max_output_tokens": 99, "response_mime_type": "application/json", "response_schema": schema}
    contents = ["Look.", types.Part.from_bytes(data=picture, mime_type="image/png")]
    answer = await client.models.generate_content(model=MODEL, contents=contents, config=config)
    (sent,) = engine.chats
    assert json.loads(answer.text) == {"a_b": None}
    assert answer.usage_metadata.total_token_count == 8
    assert json.dumps([sent["top_k"], sent["max_tokens"]]) == "[4, 99]"
    assert sent["response_format"]["json_schema"]["schema"]["properties"] == {"a_b": {"type": ["integer", "null"]}}
    assert sent["messages"][0]["content"][1]["image_url"]["url"].endswith(base64.b64encode(picture).decode())


async def test_the_methods_that_generate_nothing(client, engine):
    engine.paths["/v1/embeddings"] = {"data": [{"index": 0, "embedding": [0.5, 1.0]}]}
    assert [model.name async for model in await client.models.list()] == ["models/qwen3"]
    assert (await client.models.count_tokens(model=MODEL, contents="word " * 100)).total_tokens > 99
    assert (await client.models.embed_content(model=MODEL, contents="Hi")).embeddings[0].values == [0.5, 1.0]


async def test_a_search_that_nobody_would_run_is_refused(client):
    with pytest.raises(errors.ClientError, match="googleSearch"):
        await client.models.generate_content(model=MODEL, contents="News?", config={"tools": [{"google_search": {}}]})


async def test_a_stream_that_breaks_off_raises(client, engine):
    engine.generate = lambda request, _: stream(request, *speech.events("chat", ["a"])[:-1])
    with pytest.raises(errors.APIError, match="broke off"):
        _ = [chunk async for chunk in await client.models.generate_content_stream(model=MODEL, contents="Hi")]


@pytest.mark.parametrize("method", ["generateContent", "countTokens"])
async def test_our_key_in_the_url_goes_nowhere(serve, chat_engine, method):
    proxy = await serve(upstream=chat_engine.url, api_keys=["secret"])
    url = f"{proxy.url}/v1beta/models/qwen3:{method}"
    for key, status in (("secret", 200), ("wrong", 401)):
        async with proxy.session.post(url, params={"key": key}, json=HELLO) as answer:
            assert answer.status == status
    await until(lambda: "status=401" in proxy.log)
    assert "secret" not in proxy.log + repr(chat_engine.received)


async def test_the_engines_key_reaches_it_as_a_bearer_token(client, engine):
    await client.models.generate_content(model=MODEL, contents="Hi")
    assert engine.received[-1].headers["Authorization"] == "Bearer k"


async def test_a_server_that_speaks_gemini_is_passed_through_and_mended(proxy, engine):
    def chunk(part, **more):
        return speech.sse({"candidates": [{"content": {"role": "model", "parts": [part]}, **more}], "own": 1})

    signed = {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}, "thoughtSignature": "c2ln"}
    chunks = [chunk({"text": "One moment."}), chunk(signed, finishReason="STOP")]
    engine.generate = lambda request, _: stream(request, *chunks)
    body = HELLO | {"tools": [{"functionDeclarations": [{"name": "weather"}]}]}
    url = f"{proxy.url}/v1beta/models/qwen3:streamGenerateContent?alt=sse"
    async with proxy.session.post(url, json=body) as answer:
        events = [json.loads(line[6:]) for line in (await answer.read()).splitlines() if line]
    assert engine.received[-1].json == body
    assert [part for it in events for part in it["candidates"][0]["content"]["parts"]] == [
        {"text": "One moment."},
        signed,
    ]

    async def leak(request, received):
        return web.json_response({"candidates": [{"content": {"parts": [{"text": CALL}]}, "finishReason": "STOP"}]})

    engine.generate = leak
    async with proxy.session.post(f"{proxy.url}/v1/models/qwen3:generateContent", json=body) as answer:
        parts = (await answer.json())["candidates"][0]["content"]["parts"]
    assert parts[-1]["functionCall"]["args"] == {"city": "Oslo"}
