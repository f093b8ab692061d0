"""Runs a real coding agent through `wiremend run`, with a home of its own and no way out of this machine."""

import json
import os
from pathlib import Path

from tests.support.running_proxy import WIREMEND, missing, run_command

PROGRAMS = Path(__file__).parents[1] / "agents" / "node_modules" / ".bin"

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
    "npm_config_offline": "true",
}
_CODEX_SETTINGS = (
    *("check_for_update_on_startup=false", "analytics.enabled=false", 'otel.metrics_exporter="none"'),
    *("features.plugins=false", "features.apps=false"),
)
_HEADLESS = {
    "claude": ["--allowedTools=Bash", "-p"],
    "codex": [
        *(f"-c{setting}" for setting in _CODEX_SETTINGS),
        "exec",
        "--skip-git-repo-check",
        "--sandbox=danger-full-access",
    ],
    "opencode": ["run", "--pure"],
}


async def run_agent(name, folder, prompt, flags, arguments=()):
    """It works in `folder / "work"`. Return its exit status, its output and its errors."""
    if not (PROGRAMS / name).exists():
        missing(f"{name} is not installed: run `npm install` in tests/agents")
    for part in ("home", "work"):
        (folder / part).mkdir(exist_ok=True)
    places = {
        "HOME": str(folder / "home"),
        "TMPDIR": str(folder),
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
    }
    command = (*WIREMEND, "run", name, *flags, "--", *arguments, *_HEADLESS[name], prompt)
    return await run_command(*command, env=_QUIET | places, cwd=folder / "work")
