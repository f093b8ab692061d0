"""Ollama's other paths, and token counts, in front of an engine that lacks them."""

import anthropic
import ollama
import pytest

from tests.gateway.test_restarts import be_llama_server


async def test_ollamas_client_works_on_another_engine(proxy, engine):
    be_llama_server(engine)
    engine.paths["/v1/models"] = {"data": [{"id": "qwen3"}]}
    engine.paths["/v1/embeddings"] = {
        "data": [{"index": 1, "embedding": [0.0, 2.0]}, {"index": 0, "embedding": [3.0, 4.0]}]
    }
    client = ollama.AsyncClient(proxy.url)
    assert [[entry.model for entry in listing.models] for listing in (await client.list(), await client.ps())] == [
        ["qwen3"]
    ] * 2
    shown = await client.show("qwen3")
    assert {"tools", "thinking"} <= set(shown.capabilities)
    assert 4096 in shown.modelinfo.values()
    assert (await client.embed("qwen3", ["a", "b"])).embeddings == [[0.6, 0.8], [0.0, 1.0]]
    assert (await client.generate("qwen3", "Hi")).response == "Hello there."
    assert '"version"' in (await proxy.get("/api/version"))[1]


async def test_ollamas_own_404_stands(proxy, engine):
    engine.paths["/api/version"] = {"version": "1"}
    with pytest.raises(ollama.ResponseError, match="not found"):
        await ollama.AsyncClient(proxy.url).show("absent")


async def test_tokens_are_counted_only_where_the_engine_can(serve, engine):
    async def count():
        async with anthropic.AsyncAnthropic(base_url=(await serve(upstream=engine.url)).url, api_key="x") as client:
            return await client.messages.count_tokens(model="m", messages=[{"role": "user", "content": "word " * 80}])

    with pytest.raises(anthropic.NotFoundError):
        await count()
    be_llama_server(engine)
    assert 100 < (await count()).input_tokens < 120
