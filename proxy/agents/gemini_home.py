"""A home folder of ours for Gemini CLI.

Only its settings file says whether prompts go to an API or to the user's Google account, and no flag or variable beats
that file. So it gets a copy of the user's, and links to their other files.
"""

import contextlib
import json
import re
from pathlib import Path

from platformdirs import user_state_path

from proxy.config.loader import ConfigError
from proxy.wire.codec import JsonObject, as_object

_LINKED = ("GEMINI.md", "commands", "extensions", "skills", "agents", "policies", "trustedFolders.json")
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.S)
_ASSUMED_CONTEXT = 1 << 20  # of a model that it doesn't know


def make_home(users_home: Path, usable_tokens: int) -> Path:
    """It lasts, since it also holds the agent's past conversations. Raises ConfigError."""
    theirs = users_home / ".gemini"
    ours = user_state_path("wiremend", appauthor=False) / "gemini" / ".gemini"
    settings = _read(theirs / "settings.json")
    settings["security"] = as_object(settings.get("security")) | {"auth": {"selectedType": "gemini-api-key"}}
    threshold = min(0.5, usable_tokens / _ASSUMED_CONTEXT)
    settings["model"] = as_object(settings.get("model")) | {"compressionThreshold": threshold}
    try:
        ours.mkdir(0o700, parents=True, exist_ok=True)
        (ours / "settings.json").write_text(json.dumps(settings), "utf-8")
    except OSError as error:
        raise ConfigError(f"Gemini CLI's settings can't be written to {ours}: {error.strerror}.") from None
    for name in _LINKED:
        if (theirs / name).exists():
            with contextlib.suppress(OSError):  # it is there already, or this user may make no links
                (ours / name).symlink_to(theirs / name)
    return ours.parent


def _read(file: Path) -> JsonObject:
    try:
        text = _STRING_OR_COMMENT.sub(lambda found: found[1] or "", file.read_text("utf-8-sig"))
        return dict(json.loads(text))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(f"{file} can't be read as a JSON object: {error}") from None
