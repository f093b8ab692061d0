"""What one request or one answer says never changes what the engine gets for another."""

import asyncio
import random

import pytest
from aiohttp import web

from tests.support import speech
from tests.support.running_proxy import until

LATE_SYSTEM = [{"role": "user", "content": "a"}, {"role": "system", "content": "b"}]
TOOLS = {"f": {"x": {"type": "string", "maxLength": 9}}}
# The endpoint and fields of a request, and the status and words with which its first send is refused.
REFUSED = [
    ("chat", {"temperature": 2}, 400, "Unsupported value: 'temperature' does not support 2"),
    ("chat", {"temperature": 0}, 500, "Failed to parse input at pos 0: unknown parameter temperature \ufffd"),
    ("chat", {"provider": {"sortt": 1}}, 400, "Unrecognized key 'sortt' in provider"),
    ("chat", {"messages": LATE_SYSTEM}, 400, "System message must be at the beginning."),
    ("chat", {"tools": {"f": {"x": {"type": "string", "maxLength": 99}}}}, 400, "Invalid schema: maxLength"),
    ("chat", {"reasoning_effort": "max"}, 400, "reasoning_effort must be low or high"),
    ("chat", {"messages": LATE_SYSTEM, "tools": TOOLS}, 500, "Something new went wrong."),
    ("responses", {}, 404, "Not Found"),
    ("messages", {}, 400, "Something new went wrong."),
]
HEALTHY = [
    ("chat", {"temperature": 0}),
    ("chat", {"provider": {"data_collection": "deny"}}),
    ("chat", {"messages": LATE_SYSTEM, "tools": TOOLS, "reasoning_effort": "high"}),
    ("responses", {}),
    ("messages", {"tools": TOOLS}),
]


def refuse_once(engine, status, words):
    async def refuse(request, _):
        engine.says("Hi.")
        return web.json_response({"error": {"message": words}}, status=status)

    engine.generate = refuse


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.mark.parametrize("seed", range(3))
async def test_a_healthy_request_goes_as_it_came_among_any_refused_ones(proxy, engine, seed):
    choose = random.Random(seed).choice
    for _ in range(150):
        endpoint, fields, status, words = choose(REFUSED)
        refuse_once(engine, status, words)
        await proxy.ask(endpoint, headers=bearer(choose("ab")), **fields)
        engine.says("Hi.")
        engine.received.clear()
        endpoint, fields = choose(HEALTHY)
        await proxy.ask(endpoint, headers=bearer(choose("ab")), **fields)
        sent = [received.body for received in engine.generations if received.body != b"{}"]  # but for a probe
        assert sent == [speech.dump(speech.request(endpoint, **fields))]


async def test_a_refusal_spares_only_the_same_keys_same_value_and_only_until_a_restart(proxy, engine, new_engine):
    async def first_send(to, key, value):
        to.received.clear()
        await proxy.ask(headers=bearer(key), service_tier=value)
        return to.generations[0].json.get("service_tier")

    refuse_once(engine, 400, "Unknown parameter: service_tier")
    assert await first_send(engine, "a", "flex") == "flex"
    assert await first_send(engine, "a", "flex") is None
    assert await first_send(engine, "a", "auto") == "auto"
    assert await first_send(engine, "b", "flex") == "flex"
    await engine.stop()
    waiting = asyncio.create_task(proxy.ask())
    await asyncio.sleep(0.5)
    back = await new_engine(port=engine.port)
    await waiting
    assert await first_send(back, "a", "flex") == "flex"


async def test_a_missing_endpoint_is_spared_once_a_probe_has_confirmed_it(proxy, engine):
    async def lacks(request, _):
        return web.json_response({"detail": "Not Found"}, status=404)

    engine.paths["/v1/messages"] = lacks
    for _ in range(3):
        await proxy.ask("messages")
    await until(lambda: any(received.body == b"{}" for received in engine.received))
    await asyncio.sleep(0.1)
    engine.received.clear()
    await proxy.ask("messages")
    assert [received.path for received in engine.generations] == ["/v1/chat/completions"]
