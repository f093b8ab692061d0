"""State on a chat-only engine that leaks its markup, with real SDKs that validate strictly."""

import json
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import agents
import openai
import pytest
import redis

from tests.support import speech
from tests.support.markup import hermes
from tests.support.real_engines import redis_server
from tests.support.running_proxy import need_program, run_command

CALL = f"<think>Look it up.</think>One moment.{hermes('weather', city='Oslo')}<|im_end|>"
TOOLS = [speech.tool("responses", "weather", {"city": "string"})]
MODEL = {"model": speech.QWEN}


def client_of(proxy, key="x"):
    return openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key=key, max_retries=0, _strict_response_validation=True)


def said(chat):
    return [message["content"] for message in chat["messages"]]


@pytest.fixture
async def client(proxy, chat_engine):
    async with client_of(proxy) as client:
        yield client


@pytest.mark.parametrize("streams", [True, False])
async def test_a_tool_loop_goes_on_from_the_previous_response(client, engine, streams):
    async def ask(**fields):
        if not streams:
            return await client.responses.create(**MODEL, tools=TOOLS, **fields)
        events = [event async for event in await client.responses.create(**MODEL, tools=TOOLS, stream=True, **fields)]
        return events[-1].response

    engine.says(CALL, "Mild.<|im_end|>")
    first = await ask(input="Weather?", instructions="Only for this turn.")
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "12"}
    second = await ask(input=[result], previous_response_id=first.id)
    assert second.output_text == "Mild."
    assert said(engine.chats[-1]) == ["Weather?", "One moment.", "12"]
    assert engine.chats[-1]["messages"][1]["reasoning_content"] == "Look it up."
    assert await client.responses.retrieve(second.id) == second


async def test_a_client_that_repeats_the_history_does_not_double_it(client, engine):
    first = await client.responses.create(**MODEL, input="One")
    again = [{"role": "user", "content": "One"}, {"role": "assistant", "content": "Hello there."}]
    await client.responses.create(
        **MODEL, input=[*again, {"role": "user", "content": "Two"}], previous_response_id=first.id
    )
    assert said(engine.chats[-1]) == ["One", "Hello there.", "Two"]


async def test_input_items_are_listed_in_pages_until_the_response_is_deleted(client):
    response = await client.responses.create(**MODEL, input=[{"role": "user", "content": word} for word in "abc"])
    pages = client.responses.input_items.list(response.id, order="asc", limit=2)
    assert [item.content[0].text async for item in pages] == ["a", "b", "c"]
    await client.responses.delete(response.id)
    with pytest.raises(openai.NotFoundError):
        await client.responses.retrieve(response.id)


async def test_what_is_not_stored_is_an_error_and_no_shorter_history(client, engine):
    unstored = await client.responses.create(**MODEL, input="One", store=False)
    for name in (unstored.id, "resp_elsewhere"):
        with pytest.raises(openai.BadRequestError, match="previous_response_id"):
            await client.responses.create(**MODEL, input="Two", previous_response_id=name)
    with pytest.raises(openai.NotFoundError):
        await client.responses.create(**MODEL, input="Two", conversation="conv_elsewhere")
    assert len(engine.chats) == 1


async def test_a_conversation_gathers_its_turns(client, engine):
    conversation = await client.conversations.create(items=[{"role": "user", "content": word} for word in ("a", "b")])
    await client.responses.create(**MODEL, input="c", conversation=conversation.id)
    items = [item async for item in client.conversations.items.list(conversation.id, order="asc")]
    await client.conversations.items.delete(items[0].id, conversation_id=conversation.id)
    await client.responses.create(**MODEL, input="d", conversation=conversation.id)
    assert said(engine.chats[-1]) == ["b", "c", "Hello there.", "d"]


async def test_a_summary_stands_for_the_turns_before_it(client, engine):
    engine.says("A long answer.", "<think>Hm.</think>The gist.", "Fine.")
    first = await client.responses.create(**MODEL, input="One")
    compacted = await client.responses.with_raw_response.compact(**MODEL, previous_response_id=first.id)
    await client.responses.create(
        **MODEL, input=[*compacted.http_response.json()["output"], {"role": "user", "content": "Two"}]
    )
    assert said(engine.chats[-1]) == ["One", "The earlier conversation, in summary:\n\nThe gist.", "Two"]


@pytest.mark.parametrize("way", ["previous", "conversation", "session"])
async def test_the_agents_sdk(client, engine, way):
    @agents.function_tool
    def weather(city: str) -> str:
        return "12"

    agents.set_tracing_disabled(True)
    engine.says(CALL, "Mild.", "Cold.")
    agent = agents.Agent("a", model=agents.OpenAIResponsesModel(speech.QWEN, client), tools=[weather])
    options = {
        "previous": {"auto_previous_response_id": True},
        "conversation": {"conversation_id": (await client.conversations.create()).id},
        "session": {"session": agents.OpenAIConversationsSession(openai_client=client)},
    }[way]
    first = await agents.Runner.run(agent, "Weather?", **options)
    if way == "previous":
        options = {"previous_response_id": first.last_response_id}
    second = await agents.Runner.run(agent, "Tomorrow?", **options)
    assert second.final_output == "Cold."
    assert said(engine.chats[-1]) == ["Weather?", "One moment.", "12", "Mild.", "Tomorrow?"]


async def test_vercel_with_its_defaults(proxy, chat_engine):
    chat_engine.says(CALL, "Mild.", "Cold.")
    script = Path(__file__).parent / "vercel" / "responses.mjs"
    status, out, errors = await run_command(need_program("node"), script, f"{proxy.url}/v1", speech.QWEN)
    assert status == 0, errors
    assert out.split() == ["Mild.", "Cold."]
    assert said(chat_engine.chats[-1]) == ["Weather in Oslo?", "One moment.", "12", "Mild.", "And tomorrow?"]


async def test_the_file_is_private_and_survives_a_kill(serve, chat_engine):
    first = await serve(upstream=chat_engine.url)
    async with client_of(first, "my-secret-key") as client:
        response = await client.responses.create(**MODEL, input="One")
    first.process.kill()
    async with client_of(await serve(upstream=chat_engine.url), "my-secret-key") as client:
        await client.responses.create(**MODEL, input="Two", previous_response_id=response.id)
    assert said(chat_engine.chats[-1]) == ["One", "Hello there.", "Two"]
    files = list((Path(os.environ["XDG_STATE_HOME"]) / "wiremend").iterdir())
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert not any(b"my-secret-key" in file.read_bytes() for file in files)


@pytest.mark.parametrize("is_inline", [True, False])
async def test_the_store_grows_linearly(serve, chat_engine, tmp_path, is_inline):
    proxy = await serve(upstream=chat_engine.url, store=str(tmp_path / "store"))
    history = []
    previous = None
    async with client_of(proxy) as client:
        for _ in range(60):
            history.append({"role": "user", "content": os.urandom(5000).hex()})
            fields = {"input": history} if is_inline else {"input": history[-1:], "previous_response_id": previous}
            response = await client.responses.create(**MODEL, **fields)
            history += [item.to_dict() for item in response.output]
            previous = response.id
    with closing(sqlite3.connect(tmp_path / "store")) as file:
        assert len(file.serialize()) < 3 * len(json.dumps(history))


@pytest.mark.parametrize("store", ["off", False, "/dev/null/store", "redis://127.0.0.1:1"])
async def test_an_answer_does_without_a_store(serve, chat_engine, store):
    async with client_of(await serve(upstream=chat_engine.url, store=store)) as client:
        response = await client.responses.create(**MODEL, input="One")
    assert response.output_text == "Hello there."
    assert response.store is False


async def test_replicas_on_redis_continue_each_others_conversations_for_one_key(serve, chat_engine, tmp_path):
    with redis_server(tmp_path) as url:
        one, other = [await serve(upstream=chat_engine.url, store=url, api_keys=["a", "b"]) for _ in range(2)]
        previous = None
        for number, proxy in enumerate((one, other, one)):
            async with client_of(proxy, "a") as client:
                previous = (await client.responses.create(**MODEL, input=str(number), previous_response_id=previous)).id
        assert said(chat_engine.chats[-1])[::2] == ["0", "1", "2"]
        async with client_of(other, "b") as stranger:
            with pytest.raises(openai.NotFoundError):
                await stranger.responses.retrieve(previous)
            with pytest.raises(openai.BadRequestError):
                await stranger.responses.create(**MODEL, input="Mine", previous_response_id=previous)
        with redis.Redis.from_url(url) as server:
            assert all(server.ttl(key) > 0 for key in server.scan_iter())


async def ask_on(socket, **fields):
    await socket.send_json({"type": "response.create", "store": False, **MODEL, **fields})
    while True:
        event = await socket.receive_json()
        if event["type"] in ("response.completed", "error"):
            return event


async def test_a_websocket_goes_on_from_what_only_it_has_seen(proxy, chat_engine):
    async with proxy.session.ws_connect(f"{proxy.url}/v1/responses") as socket:
        ahead = await ask_on(socket, input="One", generate=False)
        first = await ask_on(socket, input="Two", previous_response_id=ahead["response"]["id"])
        second = await ask_on(socket, input="Three", previous_response_id=first["response"]["id"])
    assert [said(chat) for chat in chat_engine.chats] == [["One", "Two"], ["One", "Two", "Hello there.", "Three"]]
    async with proxy.session.ws_connect(f"{proxy.url}/v1/responses") as socket:
        refusal = await ask_on(socket, input="Four", previous_response_id=second["response"]["id"])
    assert refusal["error"]["code"] == "previous_response_not_found"


STRAY_RESULT = [{"type": "function_call_output", "call_id": "call_elsewhere", "output": "12"}]


async def test_a_result_for_a_call_that_the_previous_response_lacks_is_an_error(client, engine):
    first = await client.responses.create(**MODEL, input="One")
    with pytest.raises(openai.BadRequestError, match="call_elsewhere"):
        await client.responses.create(**MODEL, input=STRAY_RESULT, previous_response_id=first.id)
    assert len(engine.chats) == 1


async def test_a_result_may_bring_its_call_along(client, engine):
    first = await client.responses.create(**MODEL, input="One")
    call = {"type": "function_call", "call_id": "call_elsewhere", "name": "weather", "arguments": "{}"}
    await client.responses.create(**MODEL, input=[call, *STRAY_RESULT], previous_response_id=first.id)
    assert said(engine.chats[-1])[-1] == "12"


async def test_on_a_websocket_a_failed_turn_ends_its_unstored_history(proxy, chat_engine):
    async with proxy.session.ws_connect(f"{proxy.url}/v1/responses") as socket:
        first = await ask_on(socket, input="One")
        previous = {"previous_response_id": first["response"]["id"]}
        failed = await ask_on(socket, input=STRAY_RESULT, **previous)
        later = await ask_on(socket, input="Two", **previous)
    assert "call_elsewhere" in failed["error"]["message"]
    assert later["error"]["code"] == "previous_response_not_found"
