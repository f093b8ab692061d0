"""Each agent, in an empty home, beside a real Ollama with default settings. The replies are scripted."""

import pytest

from tests.support import real_engines as real
from tests.support.agents import run_agent
from tests.support.dubbing import Dubbing
from tests.support.markup import hermes

pytestmark = pytest.mark.new_user

WRITE = "echo one > a.txt"
CALLS = {
    "claude": hermes("Bash", command=WRITE),
    "codex": hermes("exec_command", cmd=WRITE),
    "opencode": hermes("bash", command=WRITE, description="Write"),
    "kilo": hermes("bash", command=WRITE, description="Write"),
    "gemini": hermes("run_shell_command", command=WRITE),
    "qwen": hermes("run_shell_command", command=WRITE),
    "copilot": hermes("bash", command=WRITE, description="Write"),
    "aider": "a.txt\n```\none\n```\n\nAll done.",
}
USERS_KEYS = dict.fromkeys(
    ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"),
    "users-secret",
)


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with real.ollama_as_installed(tmp_path_factory.mktemp("ollama"), qwen3="") as url:
        yield url


@pytest.mark.parametrize("is_found", [True, False], ids=["found", "named"])
@pytest.mark.parametrize("name", CALLS)
async def test_one_command_finishes_a_task(ollama, tmp_path, name, is_found):
    def script(chat):
        text = str(chat["messages"])
        if name == "aider":
            return CALLS[name]
        return CALLS[name] if "<tools>" in text and WRITE not in text else "All done."

    engine = await Dubbing(ollama, script).start()
    flags = [] if is_found else ["--upstream", engine.url]
    status, out, errors = await run_agent(
        name, tmp_path, "Write a file.", flags, WIREMEND_FIND_PORTS=str(engine.port), **USERS_KEYS
    )
    await engine.stop()
    assert status == 0, out + errors
    assert "All done." in out
    assert (tmp_path / "work" / "a.txt").read_text() == "one\n"
    assert "users-secret" not in repr(engine.received)
