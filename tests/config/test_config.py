import json
import re

import jsonschema
import pytest
import yaml

from bench.write_schema import ROOT, generated_files
from proxy.config.loader import ConfigError, catalog_of, load_settings
from proxy.config.profiles import build_profile
from tests.support.offline import says
from tests.support.running_proxy import WIREMEND, run_command

EXAMPLE = ROOT / "conf" / "wiremend.yaml"


def load(tmp_path, text):
    (tmp_path / "w.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_settings(tmp_path / "w.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models:\n  - match: a\n    famly: glm-5", "w.yaml:3: models[0].famly: unknown key. Did you mean 'family'?"),
        (
            "models:\n  - match: a\n    family: glm5",
            "w.yaml:3: models[0].family: unknown family. Did you mean 'glm-5'?",
        ),
        ("models:\n  - {match: a, tool_format: hermez}", "Did you mean 'hermes'?"),
        (
            "models:\n  - match: a\n    repairs:\n      marker: off",
            "w.yaml:4: models[0].repairs.marker: unknown key. Did you mean 'markers'?",
        ),
        ("models:\n  - {match: a, missing_finish: stopp}", "Did you mean 'stop'?"),
        ("models:\n  - family: glm-5", "w.yaml:2: models[0].match: this key is required."),
        ("models:\n  - match: *qwen", "put keys, globs and tokens in quotes"),
        ("models:\n\t- match: a", "Indent with spaces"),
        ("models: [{match: a, stop: [yes]}]", "put it in quotes"),
        ("engine: {command: llama-server}", "needs ${PORT}"),
        ("engine: {modle: a}", "Did you mean 'model'?"),
        ("limits: {requests: 0}", "limits.requests: input should be greater than 0"),
        ("upstream: a\nupstream: b", "w.yaml:2: upstream: this key is given twice"),
        ("upstream: http://a/v1/chat/completions", "base URL"),
        ("upstream_key_env: sk-123", "Give its name, not the key"),
        ("upstream: 127.0.0.1:8400", "wiremend's own address"),
        ("api_keys:", "expected a list"),
        ("- a", "expected keys and values"),
        ("listen: caf\xe9".encode("latin-1"), "Save the file as UTF-8"),
    ],
)
def test_a_mistake_gets_its_place_and_a_suggestion(tmp_path, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(tmp_path, text)


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding, line_end):
    assert load(tmp_path, EXAMPLE.read_text().replace("\n", line_end).encode(encoding)) == load_settings(EXAMPLE)


def test_the_schema_and_the_docs_are_in_step_with_the_code():
    assert [path.name for path, text in generated_files().items() if path.read_text("utf-8") != text] == [], (
        "run `make schema`"
    )


def test_the_example_and_each_one_in_the_docs_is_valid(tmp_path):
    schema = json.loads((ROOT / "conf" / "wiremend.schema.json").read_text())
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    examples = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    assert examples
    for text in (EXAMPLE.read_text(), re.sub(r"# (?=- match|  engine)", "", EXAMPLE.read_text()), *examples):
        jsonschema.validate(yaml.safe_load(text), schema)
        load(tmp_path, text)


def test_a_user_declares_a_format_and_a_family(tmp_path):
    page = (ROOT / "docs" / "models.md").read_text()
    settings = load(tmp_path, re.search(r"```yaml\n(formats:.*?)```", page, re.S)[1])
    profile = build_profile(catalog_of(settings), settings.rule_for("acme-7b"), "acme-7b", None, settings.limits)
    answer = says('<plan>Hm.</plan><run>f<with>{"x": 1}</run><|over|>more', profile=profile, tools={"f": {}})
    assert answer.reasoning == "Hm."
    assert answer.text == ""
    assert answer.calls == [("f", {"x": 1})]


async def test_check_prints_a_models_effective_rules(tmp_path):
    status, out, _ = await run_command(*WIREMEND, "check", EXAMPLE, "--model", "My-Tune-2")
    rules = yaml.safe_load(out)
    assert status == 0
    assert rules["family"] == "glm-5"
    assert rules["tool_format"] == ["glm47"]
    assert {"<END>", "<|user|>"} <= set(rules["stop"])
    (tmp_path / "bad.yaml").write_text("lisen: 1")
    assert await run_command(*WIREMEND, "check", "bad.yaml", cwd=tmp_path) == (
        2,
        "",
        "bad.yaml:1: lisen: unknown key. Did you mean 'listen'?\n",
    )
