"""The official SDKs each finish a tool loop on the starter model, whose engine serves only chat and leaks its calls."""

import anthropic
import ollama
import openai
import pytest

from tests.support import real_engines as real

pytestmark = pytest.mark.engine

QUESTION = {"role": "user", "content": "What is the weather in Paris?"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "get_weather", "description": "Get the weather in a city."}
RESULT = "Sunny, 23 degrees."


@pytest.fixture(scope="module")
def granite():
    with real.llama_cpp_python("granite") as url:
        yield url


@pytest.fixture
async def proxy(serve, granite):
    return await serve(upstream=granite)


async def test_anthropic(proxy):
    async def ask(messages):
        options = {
            "model": "default",
            "max_tokens": 80,
            "extra_body": {"temperature": 0},
            "tools": [FUNCTION | {"input_schema": SCHEMA}],
        }
        async with (
            anthropic.AsyncAnthropic(base_url=proxy.url, api_key="x") as client,
            client.messages.stream(messages=messages, **options) as events,
        ):
            return await events.get_final_message()

    turn = await ask([QUESTION])
    (call,) = turn.content
    assert turn.stop_reason == "tool_use"
    assert call.input == {"city": "Paris"}
    assert turn.usage.input_tokens > 50
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": RESULT}]}
    assert "23" in (await ask([QUESTION, {"role": "assistant", "content": turn.content}, result])).content[0].text


async def test_openai_responses(proxy):
    async def ask(items):
        options = {
            "model": "default",
            "temperature": 0,
            "tools": [FUNCTION | {"type": "function", "parameters": SCHEMA}],
        }
        async with (
            openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="x") as client,
            client.responses.stream(input=items, **options) as events,
        ):
            return await events.get_final_response()

    (call,) = (await ask([QUESTION])).output
    assert "Paris" in call.arguments
    assert (
        "23"
        in (
            await ask([QUESTION, call, {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}])
        ).output_text
    )


async def test_ollama(proxy):
    client = ollama.AsyncClient(proxy.url)
    options = {
        "options": {"temperature": 0},
        "tools": [{"type": "function", "function": FUNCTION | {"parameters": SCHEMA}}],
    }
    turn = (await client.chat("default", [QUESTION], **options)).message
    assert turn.tool_calls[0].function.arguments == {"city": "Paris"}
    parts = await client.chat("default", [QUESTION, turn, {"role": "tool", "content": RESULT}], stream=True, **options)
    assert "23" in "".join([part.message.content async for part in parts])


async def test_an_overflow_and_a_json_format(proxy):
    assert (await proxy.ask("messages", prompt="word " * 3000, max_tokens=9)).error.startswith("prompt is too long")
    answer = await proxy.ask("ollama_chat", prompt="Name a city.", format=SCHEMA, options={"temperature": 0})
    assert answer.text.replace(" ", "").replace("\n", "").startswith('{"city":')
