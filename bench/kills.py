"""Kills a real engine at random points of an answer, and compares what the client gets with the undisturbed answer.

The model is led into reasoning, prose or tool markup by examples. A joint is sound if the client's text is what the
engine said before the kill followed by what it said afterwards, and the second request held all of the first part.
"""

import asyncio
import json
import random
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

from proxy.diagnosis.reading import read_response
from proxy.protocols.apis import CHAT
from proxy.repairs.request_info import RequestInfo
from tests.support import real_engines as real
from tests.support.hearing import hear
from tests.support.markup import hermes
from tests.support.offline import meaning, mend
from tests.support.running_proxy import RunningProxy, until
from tests.support.speech import chat_stream

TOOLS = {"note": {"text": "string"}}
# llama-server parses reasoning if the template shows some.
TEMPLATE_WITH_REASONING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>"
    "{% endif %}{{ m.content }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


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
    # The quote mark joins the tag's last token. Otherwise vLLM's parser would take the examples for the reasoning's end.
    "reasoning": {"messages": _led_by(lambda sentence: f'<think>{sentence}</think>"It is tame," people say.')},
    # The client has seen the first word, so the answer must go on and can't be asked for anew.
    "markup": {"messages": _led_by(lambda sentence: f"Noted.\n{hermes('note', text=sentence)}"), "tools": TOOLS},
}


async def latest_capture(proxy):
    (row, *_) = json.loads((await proxy.get("/_wiremend/ui/state"))[1])["requests"]
    return json.loads((await proxy.get(f"/_wiremend/ui/captures/{row['id']}"))[1])


def said_in(capture, attempt):
    body = "".join(step["engine"] for step in capture["steps"] if step["attempt"] == attempt)
    return read_response(CHAT, RequestInfo(), 200, body.encode())


async def length_said(proxy):
    said = said_in(await latest_capture(proxy), 0)
    return len(said.reasoning + said.content)


async def kill_once(proxy, request, length):
    """Kill the engine when it has said `length` characters, which may all be held back from the client."""
    async with proxy.post(**request) as response:
        reading = asyncio.create_task(response.read())

        async def is_due():
            return reading.done() or await length_said(proxy) >= length

        await until(is_due, 120)
        for process in proxy.descendants()[1:]:
            process.kill()
        answer = hear("chat", await reading)
    capture = await latest_capture(proxy)
    if len(capture["attempts"]) == 1 and not answer.error:
        return None, answer  # it had ended
    before = said_in(capture, 0)
    after = said_in(capture, len(capture["attempts"]) - 1)
    last = json.loads(capture["attempts"][-1]["request"] or capture["request"])["messages"][-1]
    is_sent_anew = last["role"] != "assistant"  # the client had seen nothing
    if is_sent_anew:
        before = replace(before, reasoning="", content="")
    sent = last.get("reasoning_content", "") + last["content"]
    if before.reasoning and "reasoning_content" not in last:  # vLLM goes on only from content
        sent = sent.removeprefix("<think>")
    is_all_sent = is_sent_anew or sent == before.reasoning + before.content
    deltas = [
        {"reasoning_content": before.reasoning},
        {"content": before.content},
        {"content" if before.content else "reasoning_content": after.reasoning},
        {"content": after.content},
    ]
    joined = mend(
        chat_stream(*deltas, finish="length" if answer.finish == "length" else "stop"),
        model="default",
        tools=request.get("tools"),
    )
    return is_all_sent and meaning(joined) == meaning(answer), answer


def launch_spec(engine, *, parses_reasoning):
    if engine == "vllm":  # of its parsers, this one needs no special tokens
        return real.vllm_spec(*["--reasoning-parser", "olmo3"] * parses_reasoning)
    args = real.SMALL + ["--chat-template", TEMPLATE_WITH_REASONING] * parses_reasoning
    return {"preset": engine, "model": str(real.model_file()), "args": args}


async def run(engine, kills, folder, *, parses_reasoning):
    spec = launch_spec(engine, parses_reasoning=parses_reasoning)
    kinds = ["reasoning"] if parses_reasoning else list(KINDS)
    proxy = await RunningProxy(folder).start("--inspect", engine=spec)
    dice = random.Random(0)
    counts = Counter()
    try:
        undisturbed = {}
        for kind in kinds:
            request = {"model": "default", "temperature": 0, "max_tokens": 60, **KINDS[kind]}
            answer = await proxy.ask(**request)
            assert {"prose": answer.text, "reasoning": answer.reasoning, "markup": answer.text and answer.calls}[
                kind
            ], answer
            assert bool(said_in(await latest_capture(proxy), 0).reasoning) == parses_reasoning
            undisturbed[kind] = request, answer, await length_said(proxy)
        while counts["kills"] < kills:
            kind = kinds[counts["kills"] % len(kinds)]
            request, expected, length = undisturbed[kind]
            is_sound, answer = await kill_once(proxy, request, dice.randint(1, length * 9 // 10))
            if is_sound is not None:
                counts.update(kills=1, sound=is_sound, equal=meaning(answer) == meaning(expected))
                print(kind, dict(counts), flush=True)
                if meaning(answer) != meaning(expected):
                    print(f"  undisturbed: {meaning(expected)}\n  resumed:     {meaning(answer)}", flush=True)
    finally:
        await proxy.stop()
    assert counts["sound"] == kills


@click.command(help=__doc__)
@click.option("--engine", type=click.Choice(["llama-server", "vllm"]), default="llama-server")
@click.option("--kills", default=20)
@click.option("--parser", is_flag=True, help="Let the engine parse the reasoning, and ask for nothing else.")
def main(engine, kills, parser):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(engine, kills, Path(folder), parses_reasoning=parser))


if __name__ == "__main__":
    main()
