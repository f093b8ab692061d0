"""Real agents, on a scripted engine that serves only chat and leaks its calls as markup."""

import json
import os
import sys
from pathlib import Path

import pytest
from aiohttp import web

from tests.gateway.test_restarts import OVERFLOW
from tests.support.agents import run_agent
from tests.support.markup import hermes
from tests.support.running_proxy import WIREMEND, run_command

pytestmark = pytest.mark.agent

SUMMARY = "<summary>One file is written.</summary>"
MCP_SERVER = [
    f"-cmcp_servers.sea.command={json.dumps(sys.executable)}",
    f"-cmcp_servers.sea.args={json.dumps([str(Path(__file__).with_name('mcp_server.py'))])}",
]
PATCH = '*** Begin Patch\n*** Add File: b.txt\n+two "quoted"\n*** End Patch\n'


def script(engine, *steps):
    """Each step is what the model says in the agent's next turn, or OVERFLOW, which lasts until a summary is asked for."""
    steps = list(steps)

    async def generate(request, received):
        if request.path != "/v1/chat/completions":
            return web.json_response({"detail": "Not Found"}, status=404)
        if steps[0] is OVERFLOW and "summar" in json.dumps(received.json["messages"][-1]).lower():
            steps[0] = None
            text = SUMMARY
        elif not received.json.get("tools"):
            text = "A title"
        elif steps[0] is OVERFLOW:
            return web.json_response(OVERFLOW, status=400)
        else:
            steps[:] = filter(None, steps)
            text = steps.pop(0) if steps[1:] else steps[0]
        engine.says(f"{text}<|im_end|>")
        say = engine.generate
        engine.generate = generate
        return await say(request, received)

    engine.generate = generate
    engine.paths["/v1/models"] = {"data": [{"id": "qwen3"}]}


def last_history(engine):
    return json.dumps(next(one.json for one in reversed(engine.generations) if one.json.get("tools"))["messages"])


@pytest.mark.parametrize(("name", "tool"), [("claude", "Bash"), ("opencode", "bash")])
async def test_a_task_of_several_steps_survives_an_overflow(engine, tmp_path, name, tool):
    first, again, second = (
        hermes(tool, command=command, description="Write")
        for command in ("echo one > a.txt", "cat a.txt", "cp a.txt b.txt")
    )
    script(
        engine,
        f"<think>Hm.</think>Writing.\n{first}",
        again.replace(tool, "shell", 1),
        again,
        OVERFLOW,
        second,
        "All done.",
    )
    status, out, errors = await run_agent(name, tmp_path, "Write two files.", ["--upstream", engine.url])
    assert "All done." in out, out + errors
    assert "status=" not in out + errors, out + errors
    assert status == (name == "opencode")  # it exits with 1 after any error, even one that it recovered from
    assert (tmp_path / "work" / "b.txt").read_text() == "one\n"
    assert "One file is written." in last_history(engine)


async def test_codex_calls_an_mcp_tool(engine, tmp_path):
    script(engine, hermes("exec_command", cmd="echo one > a.txt"), hermes("mcp__sea__tide", port="Brest"), "All done.")
    status, out, errors = await run_agent("codex", tmp_path, "Go.", ["--upstream", engine.url], MCP_SERVER)
    assert status == 0, errors
    assert "All done." in out, errors
    assert "High tide in Brest" in last_history(engine), errors
    assert (tmp_path / "work" / "a.txt").read_text() == "one\n"


async def test_codex_applies_a_patch_and_searches_for_a_tool(engine, tmp_path):
    steps = (
        hermes("apply_patch", input=PATCH),
        hermes("tool_search", query="tide"),
        hermes("mcp__sea__tide", port="Brest"),
    )
    script(engine, *steps, "All done.")
    status, out, errors = await run_agent(
        "codex", tmp_path, "Go.", ["--upstream", engine.url, "--model-name", "gpt-5.5"], MCP_SERVER
    )
    assert status == 0, errors
    assert "All done." in out, errors
    assert "High tide in Brest" in last_history(engine), errors
    assert (tmp_path / "work" / "b.txt").read_text() == 'two "quoted"\n'


async def test_run_hands_on_the_model_the_context_and_the_exit_status(engine, tmp_path):
    (tmp_path / "claude").write_text(
        '#!/bin/sh\necho "$ANTHROPIC_MODEL $CLAUDE_CODE_MAX_CONTEXT_TOKENS $3 key=$WIREMEND_UPSTREAM_KEY"\nexit 7\n'
    )
    (tmp_path / "claude").chmod(0o755)
    engine.paths |= {
        "/v1/models": {"data": [{"id": "qwen3"}]},
        "/props": {"default_generation_settings": {"n_ctx": 4096}},
    }
    env = os.environ | {"PATH": str(tmp_path), "TMPDIR": str(tmp_path), "WIREMEND_UPSTREAM_KEY": "secret"}
    status, out, errors = await run_command(
        *WIREMEND, "run", "claude", "--upstream", engine.url, "--", "--help", env=env
    )
    assert status == 7
    assert out == "qwen3 4096 --help key=\n"
    assert "4096 tokens is too small" in errors
    status, _, errors = await run_command(*WIREMEND, "run", "codex", "--upstream", engine.url, env=env)
    assert status == 127
    assert "npm install -g @openai/codex" in errors


async def test_claude_sends_our_key_whatever_the_users_settings_say(engine, tmp_path):
    script(engine, hermes("Bash", command="echo $MINE > mine.txt"), "Done.")
    (tmp_path / "home" / ".claude").mkdir(parents=True)
    others = {"ANTHROPIC_AUTH_TOKEN": "secret-1", "ANTHROPIC_CUSTOM_HEADERS": "X-Key: secret-2"}
    (tmp_path / "home" / ".claude" / "settings.json").write_text(
        json.dumps({"env": others, "apiKeyHelper": "echo secret-3"})
    )
    own = ["--settings", json.dumps({"env": {"MINE": "kept"}})]
    status, _, errors = await run_agent("claude", tmp_path, "Go.", ["--upstream", engine.url], own)
    assert status == 0, errors
    assert (tmp_path / "work" / "mine.txt").read_text() == "kept\n"
    assert "secret" not in str([list(received.headers.values()) for received in engine.received])


async def test_gemini_cli_finishes_a_task_of_several_steps(engine, tmp_path):
    steps = [hermes("run_shell_command", command=command) for command in ("echo one > a.txt", "cp a.txt b.txt")]
    script(engine, *steps, "All done.")
    (tmp_path / "home" / ".gemini").mkdir(parents=True)
    signed_in = '// Mine\n{"security": {"auth": {"selectedType": "oauth-personal"}}, "privacy": {"usageStatisticsEnabled": false}}'
    (tmp_path / "home" / ".gemini" / "settings.json").write_text(signed_in)
    status, out, errors = await run_agent("gemini", tmp_path, "Write two files.", ["--upstream", engine.url])
    assert status == 0, out + errors
    assert "All done." in out
    assert (tmp_path / "work" / "b.txt").read_text() == "one\n"
