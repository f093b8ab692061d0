"""Holds many streams on loopback while clients leave, the engine stalls and is killed, and the rules reload.

Each response must be complete and as expected, or an explicit error. None may hang, and the proxy's memory and
file descriptors must return to their level.
"""

import asyncio
import contextlib
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import psutil
import uvloop

from bench import raw_http
from bench.soak_engine import expected_for
from proxy.protocols.apis import APIS
from tests.support import speech
from tests.support.hearing import hear
from tests.support.running_proxy import RunningProxy

PATIENCE = 60
WAVES = 3
FIRST_KILL = 4  # seconds into a wave, when even a short one is at its height
SETTINGS = {
    "engine": {"command": [sys.executable, "-m", "bench.soak_engine", "${PORT}"]},
    "timeouts": {"idle": 8, "whole_response": 8, "keep_alive": 2},
}


async def one_request(port, number, kills):
    dice = random.Random(number)
    began = time.monotonic()
    endpoint = dice.choice(speech.ALL)
    streams = dice.random() < 0.9
    quirk = dice.choices([None, "leave", "break", "stall"], [94, 3, 2, 1])[0]
    body = speech.dump(speech.request(endpoint, stream=streams, plan=[number, quirk, dice.uniform(0.1, 0.4)]))
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        writer.write(raw_http.request_bytes("POST", APIS[endpoint].path, body))
        if quirk == "leave":
            await asyncio.sleep(dice.random())
            return "client left"
        status, reply = await asyncio.wait_for(raw_http.read_response(reader), PATIENCE)
    answer = hear(endpoint, reply, streams and status == 200)
    was_caught = not quirk and any(began < moment for moment in kills)
    if answer.error:
        assert expected_for(number).startswith(answer.text.removesuffix("<|im_")), answer
        assert quirk or was_caught, answer
    else:
        assert answer.text == expected_for(number), answer
        assert answer.finish == "stop", answer
    return ("explicit error" if answer.error else "complete") + " after a kill" * was_caught


async def disturb(proxy, done, kills, kill_every):
    """Reload every second, and now and then kill the engine."""
    for second in range(1, sys.maxsize):
        await asyncio.sleep(1)
        if second % 2:
            proxy.configure(**SETTINGS, models=[{"match": f"unused-{second}"}])
        if second % kill_every == FIRST_KILL:
            for process in proxy.descendants()[1:]:
                process.kill()
            kills.append(time.monotonic())
        done["most in flight"] = max(done["most in flight"], await in_flight(proxy, "streams"))


async def in_flight(proxy, what):
    _, text = await proxy.get("/_wiremend/metrics")
    return int(float(text.partition(f"\nwiremend_{what}_in_flight ")[2].split()[0]))


async def soak(streams, requests, folder):
    proxy = await RunningProxy(folder).start(env={"WIREMEND_STORE": str(folder / "store")}, **SETTINGS)
    done = Counter()
    levels = []
    process = psutil.Process(proxy.process.pid)
    port = int(proxy.url.rpartition(":")[2])
    began = time.monotonic()
    kills = []

    async def client(numbers):
        for number in numbers:
            done[await one_request(port, number, kills)] += 1

    async def note_level():
        await asyncio.sleep(4.5)  # pooled connections expire
        assert await in_flight(proxy, "requests") == 0
        levels.append((process.memory_info().rss >> 20, process.num_fds()))

    try:
        await proxy.ask("responses", plan=[0, None, 0])  # which opens the store
        await note_level()
        for wave in range(WAVES):
            numbers = iter(range(1 + wave, requests + 1, WAVES))
            disturbing = asyncio.create_task(disturb(proxy, done, kills, kill_every=15))
            # A tenth of the requests do not stream, and some clients are between requests.
            await asyncio.gather(*(client(numbers) for _ in range(streams * 13 // 10)))
            assert not disturbing.done(), disturbing.exception()
            disturbing.cancel()
            await note_level()
    finally:
        await proxy.stop()
    done["reloads"] = proxy.log.count("Reloaded")
    done["kills"] = len(kills)
    print(f"{requests} requests in {time.monotonic() - began:.0f} s: {dict(done)}")
    print(f"(MiB, file descriptors) at rest, before and after each wave: {levels}")
    assert "A bug in wiremend" not in proxy.log
    assert done["complete"] > requests / 2
    assert done["complete after a kill"] >= streams
    assert done["explicit error after a kill"] <= done["complete after a kill"] / 99
    assert done["most in flight"] >= streams
    assert levels[-1][0] <= levels[1][0] * 1.15
    assert levels[-1][1] <= levels[0][1] + 2


@click.command(help=__doc__)
@click.option("--streams", default=2000)
@click.option("--requests", default=100_000)
def main(streams, requests):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(soak(streams, requests, Path(folder)))


if __name__ == "__main__":
    main()
