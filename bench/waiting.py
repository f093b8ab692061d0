"""The prompt tokens that real agents wait for on a real llama-server, directly and through `wiremend run`.

python -m bench.waiting [--agents claude,codex,opencode] [--templates qwen3,qwen3_coder]

Each agent starts twice in one folder, with a new engine each time, and the second start is measured. It gets three
user messages; each leads to a tool loop with reasoning, and the second to a sub-agent. The replies are scripted,
so on both sides the engine also reads each reply, which it would otherwise have written.
"""

import asyncio
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import click
from aiohttp import web

from proxy.agents.setups import Endpoint, Invocation, set_up
from proxy.protocols.apis import api_at, normal_path
from tests.support import agents, speech
from tests.support.fake_engine import FakeEngine, stream
from tests.support.real_engines import caching_llama_server
from tests.support.running_proxy import WIREMEND, RunningProxy, free_port, run_command
from tests.support.templates import template

STEPS = 4
READING = 4  # seconds that the person takes before each message
THOUGHT = "I should look at the next file before I decide anything. " * 8
SHELL = {"claude": ("Bash", "command"), "codex": ("exec_command", "cmd"), "opencode": ("bash", "command")}
SUB_AGENT = {
    "claude": ("Agent", {"subagent_type": "general-purpose", "run_in_background": False}),
    "opencode": ("task", {"subagent_type": "general"}),
}
GO_ON = {"claude": ["--continue"], "codex": ["resume", "--last"], "opencode": ["--continue"]}


class Meter(FakeEngine):
    """Has the engine read each prompt, in whichever protocol it comes, and takes the reply from a ghost writer."""

    def __init__(self, engine_url, ghost_url):
        super().__init__()
        self.waited = 0
        self.ahead = 0
        self.seconds = 0
        self._engine_url = engine_url
        self._ghost_url = ghost_url
        self.generate = self.otherwise = self._answer

    async def _answer(self, request, received):
        api = api_at(normal_path(received.path))
        if api is None or api.is_raw:
            return await self._pass_on(request, received, self._engine_url)
        began = time.monotonic()
        one_token = received.json | {"stream": False, "stream_options": None, "max_tokens": 1, "max_output_tokens": 1}
        async with aiohttp.request("POST", self._engine_url + received.path, json=one_token) as answer:
            read = await answer.json()
        if answer.status != 200:
            return web.json_response(read, status=400)
        self.seconds += time.monotonic() - began
        usage = read["usage"]
        details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
        self.waited += (usage.get("prompt_tokens") or usage["input_tokens"]) - details.get("cached_tokens", 0)
        return await self._pass_on(request, received, self._ghost_url)

    async def _pass_on(self, request, received, url):
        options = {"data": received.body or None, "headers": {"Content-Type": "application/json"}}
        async with aiohttp.request(received.method, url + received.path, **options) as answer:
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            counted = 0
            async for data in answer.content.iter_any():
                for cached, processed in re.findall(rb'"cache":(\d+),"processed":(\d+)', data):
                    self.ahead += int(processed) - int(cached) - counted
                    counted = int(processed) - int(cached)
                await response.write(data)
            return response


class Script(FakeEngine):
    def __init__(self, agent):
        super().__init__()
        self.is_chat_only = True
        self.generate = self._generate
        self._agent = agent

    async def _generate(self, request, received):
        message = self._reply(received.json)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        if not received.json.get("stream"):
            return web.json_response({"choices": [{"index": 0, "message": message, "finish_reason": finish}]})
        return await stream(request, speech.chat_stream(message, finish=finish))

    def _reply(self, chat):
        messages = chat["messages"]
        tasks = [
            (place, found)
            for place, it in enumerate(messages)
            for found in re.findall(r"TASK-(\w+)", str(it))
            if it["role"] == "user"
        ]
        if not (chat.get("tools") and tasks):
            return {"role": "assistant", "content": "A title"}
        place, task = tasks[-1]
        step = sum(message["role"] == "tool" for message in messages[place:])
        message = {"role": "assistant", "content": "", "reasoning_content": THOUGHT}
        steps = 1 if task == "sub" else STEPS
        if step >= steps:
            return message | {"content": "All done."}
        name, key = SHELL[self._agent]
        arguments = {key: f"seq {1000 * (step + 1)} {1000 * (step + 1) + 200}"}
        if task == "2" and step == 2 and self._agent in SUB_AGENT:
            name, arguments = SUB_AGENT[self._agent]
            arguments = arguments | {"prompt": "TASK-sub"}
        if self._agent != "codex":
            arguments = arguments | {"description": "Look"}
        function = {"name": name, "arguments": json.dumps(arguments)}
        return message | {
            "tool_calls": [{"index": 0, "id": f"call_{os.urandom(8).hex()}", "type": "function", "function": function}]
        }


def write_person(name, folder):
    """Write a program of the agent's name, which types each message after a pause."""
    program = agents.program(name)
    headless = agents.HEADLESS[name]
    lines = [f"#!{sys.executable}", "import subprocess, sys, time"]
    for number in (1, 2, 3):
        go_on = GO_ON[name] if number > 1 else []
        words = [*go_on, *headless] if name == "claude" else [*headless, *go_on]
        lines.append(f"time.sleep({READING})")
        lines.append(
            f"subprocess.run([{program!r}, *sys.argv[1:], *{words!r}, 'TASK-{number}'], check=True, stdin=subprocess.DEVNULL)"
        )
    folder.mkdir()
    (folder / name).write_text("\n".join(lines))
    (folder / name).chmod(0o755)


async def start(name, template_name, folder, ghost_url, port, *, is_direct):
    environment = agents.environment(folder)
    environment["PATH"] = f"{folder}/bin{os.pathsep}{environment['PATH']}"
    with caching_llama_server(template(template_name), "--logit-bias", "81+100") as url:  # a token that is valid text
        meter = await Meter(url, ghost_url).start(port)
        command = [*WIREMEND, "run", name, "--upstream", meter.url]
        if is_direct:
            to = Endpoint(meter.url, "unused", "default", 65536)
            arguments, environment = set_up(name, to, Invocation([], environment), folder)
            command = [folder / "bin" / name, *arguments]
        status, out, errors = await run_command(*command, env=environment, cwd=folder / "work")
        await meter.stop()
    assert status == 0, out + errors
    assert out.count("All done.") >= 3, out + errors
    return meter


async def second_start(name, template_name, *, is_direct):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        port = free_port()  # an opening goes only to the engine that it was saved for
        write_person(name, folder / "bin")
        script = await Script(name).start()
        ghost = await RunningProxy(folder / "ghost").start(upstream=script.url, store="off")
        try:
            starts = 1 if is_direct else 2  # without us, nothing of the first start is left
            for _ in range(starts):
                meter = await start(name, template_name, folder, ghost.url, port, is_direct=is_direct)
        finally:
            await ghost.stop()
            await script.stop()
    return meter


@click.command(help=__doc__)
@click.option("--agents", "names", default="claude,codex,opencode")
@click.option("--templates", default="qwen3,qwen3_coder")
def main(names, templates):
    print("| Template | Agent | Directly: tokens | s | Through `run`: tokens | s | Read ahead | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for template_name in templates.split(","):
        for name in names.split(","):
            direct = asyncio.run(second_start(name, template_name, is_direct=True))
            ours = asyncio.run(second_start(name, template_name, is_direct=False))
            cells = [f"{meter.waited:,} | {meter.seconds:.1f}" for meter in (direct, ours)]
            ratio = ours.waited / direct.waited
            print(f"| {template_name} | {name} | {' | '.join(cells)} | {ours.ahead:,} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
