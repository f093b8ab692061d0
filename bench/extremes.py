"""Tries each default limit, below it and past it, with the proxy under a memory cap.

    python -m bench.extremes

It prints the time, the proxy's peak memory, and the longest wait of a health probe that runs alongside.
"""

import asyncio
import gzip
import resource
import tempfile
import time
from pathlib import Path

from aiohttp import web

from tests.support import speech
from tests.support.fake_engine import FakeEngine, stream
from tests.support.hearing import hear
from tests.support.markup import FORMATS, hermes
from tests.support.running_proxy import RunningProxy
from tests.support.transcripts import call

MIB = 1 << 20
CAP = 1536 * MIB


def pieces(text, size=4000):
    return [text[at : at + size] for at in range(0, len(text), size)]


def asking(body, **headers):
    return {"body": body, "headers": headers}


def saying(text):
    return {"writes": speech.events("chat", pieces(text))}


def event_with(data):
    return {"writes": [speech.chat_stream({"content": "@"}).replace(b"@", data)]}


# name: (what to send, whether it is within the limits)
CASES = {
    "request of 120 MiB": (lambda: asking(b'{"prompt":"%b"}' % (b"x" * 120 * MIB)), True),
    "request of 129 MiB": (lambda: asking(b'{"prompt":"%b"}' % (b"x" * 129 * MIB)), False),
    "gzip of 1 GiB": (lambda: asking(gzip.compress(b" " * 64 * MIB) * 16, **{"Content-Encoding": "gzip"}), False),
    "request with 1 million values": (lambda: asking(b'{"a":[%b1]}' % (b"[]," * 500_000)), True),
    "request with 40 million values": (lambda: asking(b'{"a":[%b1]}' % (b"[]," * 40_000_000)), False),
    "lone surrogate after 64 MiB": (lambda: asking(b'{"a":"%b\\ud83d"}' % (b"x" * 64 * MIB)), False),
    "nesting of 900": (lambda: asking(b'{"a":%b}' % (b"[" * 899 + b"]" * 899)), True),
    "nesting of 1 million": (lambda: asking(b"[" * MIB), False),
    "event of 30 MiB": (lambda: event_with(b"x" * 30 * MIB), True),
    "event of 100 MiB": (lambda: event_with(b"x" * 100 * MIB), False),
    "event with 50,000 raw tabs": (lambda: event_with(b"word\t" * 50_000), True),
    "event with 10 million raw tabs": (lambda: event_with(b"a\t" * 10_000_000), False),
    "event with 10 million raw line breaks": (lambda: event_with(b"a\n" * 10_000_000), False),
    "JSON markup of 10 MiB": (lambda: saying(hermes("f", x='say "a"\n' * MIB)), True),
    "tagged markup of 10 MiB": (lambda: saying(FORMATS["qwen3_xml"][1]("f", {"x": "<b>a</b>\n\n" * MIB})), True),
    "markup of 20 MiB": (lambda: saying(hermes("f", x="x" * 20 * MIB)), False),
    "native arguments of 10 MiB": (
        lambda: {
            "writes": [speech.chat_stream(call('{"x":"', "f", "a"), *map(call, pieces("x" * 10 * MIB)), call('"}'))]
        },
        True,
    ),
    "20,000 calls": (lambda: saying(hermes("f", x="1") * 20_000), True),
    "50,000 false openers": (lambda: saying("a <tool_call> b, " * 50_000), True),
    "whole response of 100 MiB": (lambda: {"whole": speech.whole("chat", "x" * 100 * MIB)}, True),
    "whole response of 200 MiB": (lambda: {"whole": speech.whole("chat", "x" * 200 * MIB)}, False),
}


async def longest_wait(proxy, waits):
    while True:
        began = time.monotonic()
        await proxy.get("/_wiremend/health")
        waits.append(time.monotonic() - began)
        await asyncio.sleep(0.005)


async def attempt(engine, folder, body=None, headers=None, writes=None, whole=None):
    async def generate(request, _):
        return await stream(request, *writes) if writes else web.Response(body=whole or speech.whole("chat", "ok"))

    engine.generate = generate
    engine.received = []
    waits = []
    proxy = await RunningProxy(folder).start(upstream=engine.url)
    resource.prlimit(proxy.process.pid, resource.RLIMIT_AS, (CAP, CAP))
    body = body or speech.dump(speech.request("chat", stream=bool(writes), tools={"f": {"x": "string"}}))
    probing = asyncio.create_task(longest_wait(proxy, waits))
    began = time.monotonic()
    async with proxy.session.post(
        f"{proxy.url}/v1/chat/completions", data=_in_parts(body), headers=headers
    ) as response:
        reply = await response.read()
    seconds = time.monotonic() - began
    await asyncio.sleep(0.05)
    probing.cancel()
    peak = int(Path(f"/proc/{proxy.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
    await proxy.stop()
    assert "A bug in wiremend" not in proxy.log, proxy.log
    return hear("chat", reply, bool(writes)).error, f"{seconds:5.2f} s {peak:5} MiB, longest wait {max(waits):.2f} s"


async def _in_parts(body):
    for part in pieces(body, MIB):
        yield part


async def main():
    engine = await FakeEngine().start()
    with tempfile.TemporaryDirectory() as folder:
        for name, (make, is_within) in CASES.items():
            error, figures = await attempt(engine, Path(folder), **make())
            print(f"{name:40}{figures}  {(error or 'served')[:60]}", flush=True)
            assert (error is None) == is_within
    await engine.stop()


if __name__ == "__main__":
    asyncio.run(main())
