"""Points each agent at the proxy, by arguments and variables alone, so that none of the user's files changes."""

import json
from collections.abc import Callable, Mapping
from typing import NamedTuple

from proxy.config.loader import ConfigError

_KEY_VARIABLE = "WIREMEND_AGENT_KEY"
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


class Setup(NamedTuple):
    arguments: list[str]
    environment: dict[str, str]


def _claude(to: Endpoint, environment: Mapping[str, str]) -> Setup:
    models = ("MODEL", "DEFAULT_OPUS_MODEL", "DEFAULT_SONNET_MODEL", "DEFAULT_HAIKU_MODEL")
    own = {f"ANTHROPIC_{name}": to.model for name in models} | {
        "ANTHROPIC_BASE_URL": to.url,
        "CLAUDE_CODE_SUBAGENT_MODEL": to.model,
    }
    own |= {"ANTHROPIC_API_KEY": "", **{f"CLAUDE_CODE_USE_{cloud}": "" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")}}
    if to.context_size:
        own |= {
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(to.context_size),
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(to.output_limit),
        }
    # The `env` of a settings file beats the environment, and `--settings` beats the user's files.
    return Setup(["--settings", json.dumps({"env": own})], own | {"ANTHROPIC_AUTH_TOKEN": to.key})


def _codex(to: Endpoint, environment: Mapping[str, str]) -> Setup:
    provider = {"name": "wiremend", "base_url": f"{to.url}/v1", "wire_api": "responses", "env_key": _KEY_VARIABLE}
    values = {"model": to.model, "model_provider": "wiremend", "model_context_window": to.context_size}
    values |= {f"model_providers.wiremend.{key}": value for key, value in provider.items()}
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in values.items() if value)
    return Setup([word for pair in pairs for word in ("-c", pair)], {_KEY_VARIABLE: to.key})


def _opencode(to: Endpoint, environment: Mapping[str, str]) -> Setup:
    try:
        users = dict(json.loads(environment.get("OPENCODE_CONFIG_CONTENT") or "{}"))
    except (ValueError, TypeError):
        raise ConfigError("OPENCODE_CONFIG_CONTENT is not a JSON object.") from None
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{to.url}/v1", "apiKey": f"{{env:{_KEY_VARIABLE}}}"},
        "models": {to.model: {"limit": {"context": to.context_size or _ASSUMED_CONTEXT, "output": to.output_limit}}},
    }
    own = dict.fromkeys(("model", "small_model"), f"wiremend/{to.model}")
    config = users | own | {"provider": users.get("provider", {}) | {"wiremend": provider}}
    return Setup([], {"OPENCODE_CONFIG_CONTENT": json.dumps(config), _KEY_VARIABLE: to.key})


SETUPS: dict[str, Callable[[Endpoint, Mapping[str, str]], Setup]] = {
    "claude": _claude,
    "codex": _codex,
    "opencode": _opencode,
}
