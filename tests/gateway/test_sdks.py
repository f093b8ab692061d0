"""Each official SDK finishes a two-step tool loop from leaked markup, and raises on a broken stream."""

import json
from pathlib import Path

import anthropic
import ollama
import openai
import pytest

from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.markup import hermes
from tests.support.running_proxy import missing, need_program, run_command

QUESTION = [{"role": "user", "content": "Weather in Oslo?"}]
NODE_CLIENT = Path(__file__).parent / "vercel"


def tools(endpoint):
    return [speech.tool(endpoint, "weather", {"city": "string"})]


@pytest.fixture(autouse=True)
def leaks(engine):
    engine.says(
        f"<think>Look it up.</think>One moment.{hermes('weather', city='Oslo')}<|im_end|>", "It is mild.<|im_end|>"
    )


@pytest.mark.parametrize("streams", [True, False])
async def test_openai_chat(proxy, engine, streams):
    async def step(messages):
        options = {"model": speech.QWEN, "messages": messages, "tools": tools("chat")}
        if not streams:
            return (await client.chat.completions.create(**options)).choices[0]
        async with client.chat.completions.stream(**options) as events:
            return (await events.get_final_completion()).choices[0]

    async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="x") as client:
        first = await step(QUESTION)
        (call,) = first.message.tool_calls
        assert first.finish_reason == "tool_calls"
        assert first.message.content == "One moment."
        assert first.message.reasoning_content == "Look it up."
        assert call.function.name == "weather"
        assert json.loads(call.function.arguments) == {"city": "Oslo"}
        second = await step(
            [*QUESTION, first.message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": "12"}]
        )
    assert second.message.content == "It is mild."
    assert second.finish_reason == "stop"
    assert engine.generations[1].json["messages"][1]["tool_calls"][0]["id"] == call.id


@pytest.mark.parametrize("streams", [True, False])
async def test_openai_responses(proxy, streams):
    async def step(items):
        options = {"model": speech.QWEN, "input": items, "tools": tools("responses")}
        if not streams:
            return await client.responses.create(**options)
        async with client.responses.stream(**options) as events:
            return await events.get_final_response()

    async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="x") as client:
        thought, message, call = (await step(QUESTION)).output
        assert thought.content[0].text == "Look it up."
        assert message.content[0].text == "One moment."
        assert call.name == "weather"
        assert json.loads(call.arguments) == {"city": "Oslo"}
        result = {"type": "function_call_output", "call_id": call.call_id, "output": "12"}
        assert (await step([*QUESTION, call.to_dict(), result])).output_text == "It is mild."


@pytest.mark.parametrize("streams", [True, False])
async def test_anthropic(proxy, streams):
    async def step(messages):
        options = {"model": speech.QWEN, "messages": messages, "tools": tools("messages"), "max_tokens": 99}
        if not streams:
            return await client.messages.create(**options)
        async with client.messages.stream(**options) as events:
            return await events.get_final_message()

    async with anthropic.AsyncAnthropic(base_url=proxy.url, api_key="x") as client:
        first = await step(QUESTION)
        thought, text, call = first.content
        assert first.stop_reason == "tool_use"
        assert thought.thinking == "Look it up."
        assert text.text == "One moment."
        assert call.input == {"city": "Oslo"}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "12"}]}
        second = await step([*QUESTION, {"role": "assistant", "content": first.content}, result])
    assert second.content[0].text == "It is mild."
    assert second.stop_reason == "end_turn"


@pytest.mark.parametrize("streams", [True, False])
async def test_ollama(proxy, streams):
    async def step(messages):
        reply = await ollama.AsyncClient(proxy.url).chat(speech.QWEN, messages, tools=tools("chat"), stream=streams)
        return [part.message async for part in reply] if streams else [reply.message]

    first = await step(QUESTION)
    (call,) = [call for message in first for call in message.tool_calls or ()]
    assert call.function.name == "weather"
    assert call.function.arguments == {"city": "Oslo"}
    assert "".join(message.thinking or "" for message in first) == "Look it up."
    second = await step([*QUESTION, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "12"}])
    assert "".join(message.content for message in second) == "It is mild."


async def test_vercel(proxy):
    if not (NODE_CLIENT / "node_modules").exists():
        missing("run `npm install` in tests/gateway/vercel")
    status, out, errors = await run_command(
        need_program("node"), NODE_CLIENT / "loop.mjs", f"{proxy.url}/v1", speech.QWEN
    )
    assert status == 0, errors
    assert json.loads(out) == {
        "asked": [{"city": "Oslo"}],
        "text": "It is mild.",
        "finishes": ["tool-calls", "stop"],
        "reasoning": "Look it up.",
    }


async def test_each_sdk_raises_on_a_stream_that_breaks_off(proxy, engine):
    async def drain(events):
        return [event async for event in await events]

    def breaks_off(endpoint):
        engine.generate = lambda request, _: stream(request, *speech.events(endpoint, ["a"])[:-1])

    async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="x") as client:
        breaks_off("chat")
        with pytest.raises(openai.APIError, match="broke off"):
            await drain(client.chat.completions.create(model="m", messages=QUESTION, stream=True))
        breaks_off("responses")
        with pytest.raises(openai.APIError, match="broke off"):
            await drain(client.responses.create(model="m", input="x", stream=True))
    async with anthropic.AsyncAnthropic(base_url=proxy.url, api_key="x") as client:
        breaks_off("messages")
        with pytest.raises(anthropic.APIError, match="broke off"):
            await drain(client.messages.create(model="m", messages=QUESTION, max_tokens=9, stream=True))
    breaks_off("ollama_chat")
    with pytest.raises(ollama.ResponseError, match="broke off"):
        await drain(ollama.AsyncClient(proxy.url).chat("m", QUESTION, stream=True))
