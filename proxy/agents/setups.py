"""Points each agent at the proxy, in a way that changes none of the user's files."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from proxy.agents.catalog import AGENT_ROWS, KEY_VARIABLE, AgentRow
from proxy.agents.filling import filled_file, filled_text
from proxy.agents.gemini_home import make_home
from proxy.config.loader import ConfigError
from proxy.wire.codec import JsonObject, as_object

_CLAUDES_OTHER_WAYS_IN = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
)
_MOST_OUTPUT = 32_000
_ASSUMED_CONTEXT = 131_072  # opencode needs a figure; an overflow makes it compact all the same


class Endpoint(NamedTuple):
    url: str
    key: str
    model: str
    context_size: int | None

    @property
    def output_limit(self) -> int:
        """Agents keep this much of the context free, so a small context needs a small limit."""
        return min(_MOST_OUTPUT, (self.context_size or _ASSUMED_CONTEXT) // 4)


class Invocation(NamedTuple):
    """How an agent is started."""

    arguments: list[str]
    environment: Mapping[str, str]


def _claude(to: Endpoint, given: Invocation, scratch: Path) -> Invocation:
    models = ("MODEL", "DEFAULT_OPUS_MODEL", "DEFAULT_SONNET_MODEL", "DEFAULT_HAIKU_MODEL")
    own = {f"ANTHROPIC_{name}": to.model for name in models}
    own |= {"CLAUDE_CODE_SUBAGENT_MODEL": to.model, "ANTHROPIC_BASE_URL": to.url, "ANTHROPIC_AUTH_TOKEN": to.key}
    own |= dict.fromkeys(_CLAUDES_OTHER_WAYS_IN, "")
    if to.context_size:
        own["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(to.context_size)
        own["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(to.output_limit)
    # A settings file beats the environment, and `--settings` beats the user's files. Only the last one counts.
    arguments, users = _without_settings(given.arguments)
    settings = users | {"env": as_object(users.get("env")) | own, "apiKeyHelper": ""}
    file = scratch / "settings.json"  # on the command line, every local user could read the key
    file.write_text(json.dumps(settings), "utf-8")
    return Invocation(["--settings", str(file), *arguments], {**given.environment, **own})


def _without_settings(arguments: list[str]) -> tuple[list[str], JsonObject]:
    """Take the user's own `--settings` out, and return what they hold."""
    kept: list[str] = []
    settings: JsonObject = {}
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if word == "--":
            kept += [word, *words]
        elif flag == "--settings":
            settings = _read_settings(value if equals else next(words, ""))
        else:
            kept.append(word)
    return kept, settings


def _read_settings(value: str) -> JsonObject:
    try:
        text = value if value.lstrip().startswith("{") else Path(value).read_text("utf-8-sig")
        return dict(json.loads(text))
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(f"--settings is neither a JSON object nor a file that holds one: {error}") from None


def _codex(to: Endpoint, given: Invocation, scratch: Path) -> Invocation:
    provider = {"name": "wiremend", "base_url": f"{to.url}/v1", "wire_api": "responses", "env_key": KEY_VARIABLE}
    values = {"model": to.model, "model_provider": "wiremend", "model_context_window": to.context_size}
    values |= {f"model_providers.wiremend.{key}": value for key, value in provider.items()}
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items() if value)
    own = [word for pair in pairs for word in ("-c", pair)]
    return Invocation([*own, *given.arguments], {**given.environment, KEY_VARIABLE: to.key})


def _opencode(variable: str, to: Endpoint, given: Invocation, scratch: Path) -> Invocation:
    try:
        users = dict(json.loads(given.environment.get(variable) or "{}"))
    except (ValueError, TypeError):
        raise ConfigError(f"{variable} is not a JSON object.") from None
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{to.url}/v1", "apiKey": f"{{env:{KEY_VARIABLE}}}"},
        "models": {to.model: {"limit": {"context": to.context_size or _ASSUMED_CONTEXT, "output": to.output_limit}}},
    }
    own = dict.fromkeys(("model", "small_model"), f"wiremend/{to.model}")
    config = users | own | {"provider": users.get("provider", {}) | {"wiremend": provider}}
    variables = {variable: json.dumps(config), KEY_VARIABLE: to.key}
    return Invocation(given.arguments, {**given.environment, **variables})


def _from_row(row: AgentRow, to: Endpoint, given: Invocation, scratch: Path) -> Invocation:
    context = to.context_size or _ASSUMED_CONTEXT
    values: dict[str, object] = {"url": to.url, "key": to.key, "model": to.model, "scratch": str(scratch)}
    values |= {"context": context, "output": to.output_limit}
    for name, content in row.files.items():
        (scratch / name).write_text(filled_file(content, values), "utf-8")
    environment = {name: value for name, value in given.environment.items() if name not in row.unset}
    environment |= {name: filled_text(value, values) for name, value in row.environment.items()}
    return Invocation([*(filled_text(word, values) for word in row.arguments), *given.arguments], environment)


def _gemini(to: Endpoint, given: Invocation, scratch: Path) -> Invocation:
    users_home = Path(given.environment.get("GEMINI_CLI_HOME") or Path.home())
    home = make_home(users_home, (to.context_size or _ASSUMED_CONTEXT) - to.output_limit)
    arguments, environment = _from_row(AGENT_ROWS["gemini"], to, given, scratch)
    return Invocation(arguments, {**environment, "GEMINI_CLI_HOME": str(home)})


# These merge our settings with the user's, which no row can say.
_OWN_SETUPS: dict[str, Callable[[Endpoint, Invocation, Path], Invocation]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": partial(_opencode, "OPENCODE_CONFIG_CONTENT"),
    "kilo": partial(_opencode, "KILO_CONFIG_CONTENT"),
}


def set_up(name: str, to: Endpoint, given: Invocation, scratch: Path) -> Invocation:
    if name in _OWN_SETUPS:
        return _OWN_SETUPS[name](to, given, scratch)
    return _from_row(AGENT_ROWS[name], to, given, scratch)
