"""Runs a real coding agent through `wiremend run`, with a home of its own and no way out of this machine."""

import json
import os
import shutil
from pathlib import Path

from tests.support.running_proxy import WIREMEND, missing, run_command

_ROOT = Path(__file__).parents[2]
PROGRAMS = os.pathsep.join(
    str(_ROOT / folder)
    for folder in ("tests/agents/node_modules/.bin", "tests/agents/more/node_modules/.bin", ".engines/aider/bin")
)

_QUIET = {
    **dict.fromkeys(
        (
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_AUTOUPDATER",
            "DISABLE_ERROR_REPORTING",
        ),
        "1",
    ),
    **{f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")},
    "OPENCODE_CONFIG_CONTENT": json.dumps({"autoupdate": False, "share": "disabled"}),
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "WIREMEND_FIND_PORTS": "",
    "npm_config_offline": "true",
}
_CODEX_SETTINGS = (
    *("check_for_update_on_startup=false", "analytics.enabled=false", 'otel.metrics_exporter="none"'),
    *("features.plugins=false", "features.apps=false"),
)
HEADLESS = {
    "claude": ["--allowedTools=Bash", "-p"],
    "codex": [
        *(f"-c{setting}" for setting in _CODEX_SETTINGS),
        "exec",
        "--skip-git-repo-check",
        "--sandbox=danger-full-access",
    ],
    "opencode": ["run", "--pure"],
    "kilo": ["run", "--auto"],
    "gemini": ["--yolo", "-p"],
    "qwen": ["--yolo", "-p"],
    "copilot": ["--allow-all-tools", "-p"],
    "aider": [
        "--yes-always",
        "--no-git",
        "--no-check-update",
        "--no-analytics",
        "--no-show-release-notes",
        "--message",
    ],
}


def program(name):
    return shutil.which(name, path=PROGRAMS) or missing(f"{name} is not installed: see tests/agents, or `make agents`")


def environment(folder):
    """Also make the folders `home` and `work`."""
    for part in ("home", "work"):
        (folder / part).mkdir(exist_ok=True)
    return _QUIET | {
        "HOME": str(folder / "home"),
        "TMPDIR": str(folder),
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
    }


async def run_agent(name, folder, prompt, flags, arguments=(), **variables):
    """It works in `folder / "work"`. Return its exit status, its output and its errors."""
    program(name)
    command = (*WIREMEND, "run", name, *flags, "--", *arguments, *HEADLESS[name], prompt)
    return await run_command(*command, env=environment(folder) | variables, cwd=folder / "work")
