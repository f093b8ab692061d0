"""A stand-in, built from LM Studio's documentation and its users' reports. The real one has not been run."""

import json

import pytest
from aiohttp import web

from tests.support import speech

OVERFLOWS = [
    "The number of tokens to keep from the initial prompt is greater than the context length (n_keep: 9000 >= n_ctx: 4096)",
    "Trying to keep the first 9000 tokens when context overflows. However, the model is loaded with context length of only 4096 tokens",
]


@pytest.fixture
def lm_studio(engine):
    async def unexpected(request, _):
        return web.json_response(
            {"error": f"Unexpected endpoint or method. ({request.method} {request.path}). Returning 200 anyway"}
        )

    async def chat(request, received, answer=engine.generate):
        if received.json.get("max_tokens") == 1:
            return web.json_response({"usage": {"prompt_tokens": len(received.body.split())}})
        return await answer(request, received)

    instance = {"id": speech.QWEN, "config": {"context_length": 4096}}
    model = {"key": speech.QWEN, "loaded_instances": [instance], "capabilities": {"vision": False}}
    engine.paths = {"/api/v1/models": {"models": [model]}, "/v1/chat/completions": chat}
    engine.otherwise = engine.generate = unexpected
    return engine


async def test_namespaced_tools_reach_it_as_functions(proxy, lm_studio):
    tools = [{"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "read"}]}]
    async with proxy.session.post(
        f"{proxy.url}/v1/responses", json={"model": speech.QWEN, "input": "Hi", "tools": tools}
    ) as response:
        assert response.status == 200
    assert lm_studio.generations[-1].json["tools"][0]["function"]["name"] == "files__read"


@pytest.mark.parametrize("streams", [True, False])
async def test_an_older_one_that_we_cannot_tell_is_translated_for_despite_its_200(proxy, lm_studio, streams):
    del lm_studio.paths["/api/v1/models"]
    assert (await proxy.ask("messages", stream=streams)).text == "Hello there."


async def test_ollamas_catalog_is_answered_despite_its_200(proxy, lm_studio):
    lm_studio.paths["/v1/models"] = {"data": [{"id": "a"}]}
    _, listing = await proxy.get("/api/tags")
    assert [model["name"] for model in json.loads(listing)["models"]] == ["a"]


@pytest.mark.parametrize("words", OVERFLOWS)
async def test_its_overflow_is_reported_in_the_words_that_agents_know(proxy, lm_studio, words):
    async def refuse(request, _):
        return web.json_response({"error": words}, status=400)

    lm_studio.paths["/v1/chat/completions"] = refuse
    assert (await proxy.ask()).error.startswith("prompt is too long: 9000 tokens > 4096 maximum")
