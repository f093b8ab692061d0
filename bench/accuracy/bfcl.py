"""Questions of the Berkeley Function Calling Leaderboard (Apache 2.0), and its own checker, from the `bfcl-eval` wheel."""

import json
import random
import sys
from collections import defaultdict
from dataclasses import dataclass
from importlib.resources import files
from types import SimpleNamespace

import jsonschema_rs

CATEGORIES = ("simple_python", "parallel", "multiple", "live_simple", "irrelevance")

# The checker asks this table only whether dots in names were replaced. The real one imports every vendor's SDK.
sys.modules["bfcl_eval.constants.model_config"] = SimpleNamespace(
    MODEL_CONFIG_MAPPING=defaultdict(lambda: SimpleNamespace(underscore_to_dot=True))
)


@dataclass(frozen=True)
class Question:
    category: str
    entry: dict
    truth: list | None

    def request(self, *, strict):
        functions = (
            {**it, "name": it["name"].replace(".", "_"), "parameters": _json_schema(it["parameters"])}
            for it in self.entry["function"]
        )
        tools = [
            {"type": "function", "function": function | ({"strict": True} if strict else {})} for function in functions
        ]
        return {
            "model": "default",
            "messages": self.entry["question"][0],
            "tools": tools,
            "temperature": 0,
            "max_tokens": 256,
        }

    def judge(self, answer):
        """Return which of right, unusable and needless the answer is."""
        from bfcl_eval.constants.enums import Language
        from bfcl_eval.eval_checker.ast_eval.ast_checker import ast_checker

        schemas = {
            tool["function"]["name"]: tool["function"]["parameters"] for tool in self.request(strict=False)["tools"]
        }
        try:
            calls = [(name, dict(arguments)) for name, arguments in answer.calls]
        except (ValueError, TypeError):
            return {"unusable"}
        is_broken = any(
            name not in schemas or not jsonschema_rs.is_valid(schemas[name], given) for name, given in calls
        )
        is_empty = not (calls or answer.text.strip())
        is_unusable = any((answer.error, is_broken, is_empty, "<tool_call>" in answer.text))
        if self.truth is not None:
            made = [{name: given} for name, given in calls]
            checked = ast_checker(self.entry["function"], made, self.truth, Language.PYTHON, self.category, "m")
            verdict = "right" if checked["valid"] else None
        elif calls:
            verdict = "needless"
        else:
            verdict = None if answer.error else "right"
        return {verdict, "unusable" if is_unusable else None} - {None}


def draw(count, seed, skip):
    """Any stretch of the list has each category equally often."""
    dice = random.Random(seed)
    columns = []
    for category in CATEGORIES:
        answers = [] if category == "irrelevance" else _rows(f"possible_answer/BFCL_v4_{category}.json")
        truths = {answer["id"]: answer["ground_truth"] for answer in answers}
        entries = _rows(f"BFCL_v4_{category}.json")
        dice.shuffle(entries)
        columns.append([Question(category, entry, truths.get(entry["id"])) for entry in entries])
    return [question for row in zip(*columns, strict=False) for question in row][skip : skip + count]


def _rows(name):
    return [json.loads(line) for line in files("bfcl_eval").joinpath("data", name).read_text("utf-8").splitlines()]


def _json_schema(schema):
    from bfcl_eval.constants.type_mappings import GORILLA_TO_OPENAPI

    schema = schema | {"type": GORILLA_TO_OPENAPI.get(schema.get("type"), "string")}
    if "properties" in schema:
        schema["properties"] = {key: _json_schema(inner) for key, inner in schema["properties"].items()}
    return schema | {"items": _json_schema(schema["items"])} if "items" in schema else schema
