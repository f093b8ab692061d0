"""The agents that `run` starts, and the clients whose settings are printed, as rows of data.

In a row, `$url`, `$key`, `$model`, `$context`, `$output` and `$scratch` stand for the values of one run.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

KEY_VARIABLE = "WIREMEND_AGENT_KEY"


@dataclass(frozen=True)
class AgentRow:
    title: str
    install: str
    environment: Mapping[str, str] = field(default_factory=dict)
    unset: tuple[str, ...] = ()  # variables that would lead it, or a key, elsewhere
    arguments: tuple[str, ...] = ()
    files: Mapping[str, object] = field(default_factory=dict)  # in the scratch folder: text, or else JSON


AGENT_ROWS = {
    "claude": AgentRow("Claude Code", "npm install -g @anthropic-ai/claude-code"),
    "codex": AgentRow("Codex", "npm install -g @openai/codex"),
    "opencode": AgentRow("opencode", "npm install -g opencode-ai"),
    "kilo": AgentRow("Kilo", "npm install -g @kilocode/cli"),
    "gemini": AgentRow(
        "Gemini CLI",
        "npm install -g @google/gemini-cli",
        environment={"GOOGLE_GEMINI_BASE_URL": "$url", "GEMINI_API_KEY": "$key", "GEMINI_MODEL": "$model"},
        unset=("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA", "GEMINI_CLI_CUSTOM_HEADERS"),
    ),
    "qwen": AgentRow(
        "Qwen Code",
        "npm install -g @qwen-code/qwen-code",
        environment={
            "OPENAI_BASE_URL": "$url/v1",
            "OPENAI_API_KEY": "$key",
            "OPENAI_MODEL": "$model",
            "QWEN_CODE_SYSTEM_SETTINGS_PATH": "$scratch/settings.json",
        },
        arguments=("--auth-type=openai", "--model=$model", "--openai-base-url=$url/v1"),
        files={"settings.json": {"model": {"generationConfig": {"contextWindowSize": "$context"}}}},
    ),
    "copilot": AgentRow(
        "Copilot CLI",
        "npm install -g @github/copilot",
        environment={
            "COPILOT_PROVIDER_BASE_URL": "$url/v1",
            "COPILOT_PROVIDER_TYPE": "openai",
            "COPILOT_PROVIDER_API_KEY": "$key",
            "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": "$context",
            "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS": "$output",
            "COPILOT_MODEL": "$model",
            "COPILOT_OFFLINE": "true",
        },
        unset=("COPILOT_PROVIDER_BEARER_TOKEN", "COPILOT_PROVIDER_WIRE_MODEL", "COPILOT_PROVIDER_MODEL_ID"),
    ),
    "aider": AgentRow(
        "aider",
        "uv tool install --python 3.12 aider-chat",
        # The user's `.env` files beat the environment, and the one that is named here beats those.
        arguments=(
            *("--env-file=$scratch/env", "--model-metadata-file=$scratch/models.json", "--openai-api-base=$url/v1"),
            *("--model=openai/$model", "--weak-model=openai/$model", "--editor-model=openai/$model"),
        ),
        files={
            "env": "OPENAI_API_KEY='$key'\nAIDER_OPENAI_API_KEY='$key'\nOPENAI_BASE_URL=$url/v1\n",
            "models.json": {
                "openai/$model": {"max_input_tokens": "$context", "litellm_provider": "openai", "mode": "chat"}
            },
        },
    ),
}

# Each is where the settings go, and the settings: text, or else JSON.
SNIPPETS: dict[str, tuple[str, object]] = {
    "cline": ("Run this", "cline auth -p openai-compatible -k $key -m $quoted_model -b $url/v1"),
    "continue": (
        "Add this to ~/.continue/config.yaml",
        'models:\n  - {name: wiremend, provider: openai, model: $json_model, apiBase: "$url/v1", apiKey: $key}',
    ),
    "crush": (
        "Put this into crush.json",
        {
            "providers": {
                "wiremend": {
                    "type": "openai-compat",
                    "base_url": "$url/v1",
                    "api_key": "$key",
                    "models": [{"id": "$model", "name": "$model"}],
                }
            }
        },
    ),
    "pi": (
        "Put this into ~/.pi/agent/models.json",
        {
            "providers": {
                "wiremend": {
                    "baseUrl": "$url/v1",
                    "api": "openai-completions",
                    "apiKey": "$key",
                    "models": [{"id": "$model"}],
                }
            }
        },
    ),
    "mistral-vibe": (
        "Put this into ~/.vibe/config.toml",
        'active_model = "wiremend"\n\n[[providers]]\nname = "wiremend"\napi_base = "$url/v1"\n\n'
        '[[models]]\nname = $json_model\nprovider = "wiremend"\nalias = "wiremend"',
    ),
    "editor": ('Choose the provider "OpenAI compatible", and enter', "Base URL: $url/v1\nAPI key: $key\nModel: $model"),
    "openai": ("In Python", 'client = openai.OpenAI(base_url="$url/v1", api_key="$key")\nmodel = $json_model'),
    "anthropic": ("In Python", 'client = anthropic.Anthropic(base_url="$url", api_key="$key")\nmodel = $json_model'),
    "google-genai": (
        "In Python",
        'client = genai.Client(api_key="$key", http_options={"base_url": "$url"})\nmodel = $json_model',
    ),
    "ollama": ("In Python", 'client = ollama.Client("$url")\nmodel = $json_model'),
}

AGENT_NAMES = tuple(AGENT_ROWS)
CLIENT_NAMES = tuple(SNIPPETS)
