"""Kills a real engine at random points of an answer, and compares what the client gets with the undisturbed answer.

The model is led into reasoning, prose or tool markup by examples. A joint is sound if the client's text is what the
engine said before the kill followed by what it said afterwards, and the second request held all of the first part.
"""

import asyncio
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

import click

from proxy.diagnosis.reading import read_response
from proxy.protocols.apis import CHAT
from proxy.repairs.request_info import RequestInfo
from tests.support import real_engines as real
from tests.support.hearing import hear
from tests.support.markup import hermes
from tests.support.offline import meaning, say
from tests.support.running_proxy import RunningProxy, until

TOOLS = {"note": {"text": "string"}}


def _led_by(answer):
    messages = []
    for animal in ("cat", "dog", "horse", "sheep"):
        sentence = f"The {animal} is an animal that lives with people, on farms and in towns all over the world."
        messages += [
            {"role": "user", "content": f"Describe the {animal}."},
            {"role": "assistant", "content": answer(sentence)},
        ]
    return [*messages, {"role": "user", "content": "Describe the goat."}]


KINDS = {
    "prose": {"messages": [{"role": "user", "content": "Tell a story about a lighthouse."}]},
    "reasoning": {"messages": _led_by(lambda sentence: f"<think>{sentence}</think>It is tame.")},
    "markup": {"messages": _led_by(lambda sentence: hermes("note", text=sentence)), "tools": TOOLS},
}


async def latest_capture(proxy):
    (row, *_) = json.loads((await proxy.get("/_wiremend/ui/state"))[1])["requests"]
    return json.loads((await proxy.get(f"/_wiremend/ui/captures/{row['id']}"))[1])


def said_in(capture, attempt):
    body = "".join(step["engine"] for step in capture["steps"] if step["attempt"] == attempt)
    return read_response(CHAT, RequestInfo(), 200, body.encode()).content


async def kill_once(proxy, request, length):
    """Kill the engine when it has said `length` characters, which may all be held back from the client."""
    async with proxy.post(**request) as response:
        reading = asyncio.create_task(response.read())

        async def is_due():
            return reading.done() or len(said_in(await latest_capture(proxy), 0)) >= length

        await until(is_due, 120)
        for process in proxy.descendants()[1:]:
            process.kill()
        answer = hear("chat", await reading)
    capture = await latest_capture(proxy)
    if len(capture["attempts"]) == 1 and not answer.error:
        return None, answer  # it had ended
    before, after = said_in(capture, 0), said_in(capture, len(capture["attempts"]) - 1)
    last = json.loads(capture["attempts"][-1]["request"] or capture["request"])["messages"][-1]
    is_sent_anew = last["role"] != "assistant"  # the client had seen nothing
    joined = say(
        [after] if is_sent_anew else [before, after],
        cut=answer.finish == "length",
        model="default",
        tools=request.get("tools"),
    )
    return (is_sent_anew or last["content"] == before) and meaning(joined) == meaning(answer), answer


async def run(engine, kills, folder):
    spec = (
        real.vllm_spec()
        if engine == "vllm"
        else {"preset": engine, "model": str(real.model_file()), "args": real.SMALL}
    )
    proxy, dice, counts = await RunningProxy(folder).start("--inspect", engine=spec), random.Random(0), Counter()
    try:
        undisturbed = {}
        for kind, fields in KINDS.items():
            request = {"model": "default", "temperature": 0, "max_tokens": 60, **fields}
            answer = await proxy.ask(**request)
            assert {"prose": answer.text, "reasoning": answer.reasoning, "markup": answer.calls}[kind], answer
            undisturbed[kind] = request, answer, len(said_in(await latest_capture(proxy), 0))
        while counts["kills"] < kills:
            kind = list(KINDS)[counts["kills"] % len(KINDS)]
            request, expected, length = undisturbed[kind]
            is_sound, answer = await kill_once(proxy, request, dice.randint(1, length * 2 // 3))
            if is_sound is not None:
                counts.update(kills=1, sound=is_sound, equal=meaning(answer) == meaning(expected))
                print(kind, dict(counts), flush=True)
    finally:
        await proxy.stop()
    assert counts["sound"] == kills


@click.command(help=__doc__)
@click.option("--engine", type=click.Choice(["llama-server", "vllm"]), default="llama-server")
@click.option("--kills", default=20)
def main(engine, kills):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(engine, kills, Path(folder)))


if __name__ == "__main__":
    main()
