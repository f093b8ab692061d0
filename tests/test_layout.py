"""Where names may appear. Comments and docstrings may name an engine as the reason for something."""

import ast
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "proxy"
ENGINE = re.compile(r"ollama|llama.?(server|swap|cpp.?python)|vllm|sglang|mlx|lm.?studio|transformers", re.I)
PROTOCOL = re.compile(
    r"\b(MESSAGES|RESPONSES|COMPLETIONS|LLAMACPP|CHAT|APIS)\b|(?i:ollama|anthropic|openai|gemini|responses)|/v1"
)
PRESETS = ("engines/presets.py", "engines/launcher.py", "engines/fetch.py", "config/settings.py", "config/overrides.py")
# One protocol bears its engine's name.
OLLAMAS_PROTOCOL = re.compile(r"protocols\.ollama|_?ollama_(chat|generate)|_OLLAMA\b", re.I)


def code_of(path):
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)


def modules(folder=""):
    return [path.relative_to(SOURCE).as_posix() for path in sorted((SOURCE / folder).rglob("*.py"))]


def test_an_engines_name_appears_only_in_its_backend_and_in_launch_presets():
    found = {}
    for module in modules():
        if module.startswith("backends/") or module in (*PRESETS, "diagnosis/migration.py"):
            continue
        code = OLLAMAS_PROTOCOL.sub("", code_of(SOURCE / module))
        if module.startswith("protocols/") or module == "agents/catalog.py":  # which has that protocol's SDK
            code = re.sub("ollama", "", code, flags=re.I)
        if name := ENGINE.search(code):
            found[module] = name[0]
    assert found == {}


@pytest.mark.parametrize("module", modules("exchange"))
def test_the_exchange_names_no_protocol(module):
    assert PROTOCOL.findall(code_of(SOURCE / module)) == []
