"""Writes the configuration's JSON Schema, and the tables of docs/ that follow from the code.

python -m bench.write_schema
"""

import ast
import inspect
import json
import re
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel

from proxy.config.loader import built_in_catalog
from proxy.config.settings import MIB, EngineSpec, Limits, RequestEdits, Rule, Settings, Timeouts
from proxy.models.schema import Family, Format, Tag, Thinking

ROOT = Path(__file__).parents[1]
MODELS = {
    model.__name__: model
    for model in (Settings, Rule, RequestEdits, EngineSpec, Limits, Timeouts, Family, Thinking, Format, Tag)
}

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.S)


def descriptions(model):
    """Return each field's docstring. pydantic can do this too, but then reads the source at every start."""
    found = {}
    for owner in model.__mro__[: model.__mro__.index(BaseModel)]:
        for field, after in pairwise(ast.parse(inspect.getsource(owner)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = after.value.value
    return found


def _needs_family(row):
    if row.ambiguous or not any(row.openers()):
        return "yes"
    return "without its opener" if row.bare else ""


def schema():
    whole = Settings.model_json_schema()
    for name, definition in [("Settings", whole), *whole["$defs"].items()]:
        texts = descriptions(MODELS[name]) if name in MODELS else {}
        for key, text in texts.items():
            definition["properties"][key]["description"] = text
    return json.dumps(whole, indent=2, ensure_ascii=False) + "\n"


def _code(words):
    spans = [word.strip().replace("\n", "\\n").replace("|", "\\|") for word in words]
    return " ".join(f"```` {span} ````" if "`" in span else f"`{span}`" for span in spans)


def _default(value):
    if type(value) is int and value >= MIB:
        return f"{value // MIB} Mi"
    return _code([json.dumps(value).strip('"')]) if isinstance(value, str | int | float) and str(value).strip() else ""


def table(name):
    catalog = built_in_catalog()
    if name == "families":
        rows = [("Family", "Names", "End tokens", "Tool formats")]
        rows += [
            (key, _code(row.match), _code(row.stop), ", ".join(row.tool_format))
            for key, row in catalog.families.items()
        ]
    elif name == "formats":
        rows = [("Format", "Grammar", "Starts with", "Needs the family or a rule")]
        for key, row in catalog.formats.items():
            rows.append((key, row.grammar, _code(list(row.openers())[:1]), _needs_family(row)))
    else:
        texts = descriptions(MODELS[name])
        rows = [("Key", "Default", "Meaning")]
        rows += [
            (_code([key]), _default(field.default), texts[key]) for key, field in MODELS[name].model_fields.items()
        ]
    return "".join(f"| {' | '.join(row)} |\n" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def generated_files():
    files = {ROOT / "conf" / "wiremend.schema.json": schema()}
    for page in (ROOT / "docs").glob("*.md"):
        files[page] = _GENERATED.sub(lambda found: found[1] + table(found[2]) + found[3], page.read_text("utf-8"))
    return files


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, "utf-8")
