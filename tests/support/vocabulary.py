"""Fragments from which property tests and the fuzzer build hostile model text."""

from proxy.config.loader import built_in_catalog
from tests.support.markup import FORMATS

TOOLS = {"f": {"x": "string", "n": "integer"}}
PROSE = [
    *" \n\"'`{}[]()<>,.:=*>é模",
    "\n\n",
    "```",
    "```py\n",
    "word",
    "f",
    "x",
    "1",
    "assistant",
    "user\n",
    "    ",
    "- ",
    "<!--",
    "-->",
    "<pre>",
    "</pre>",
    "\\",
]


def fragments(model):
    catalog = built_in_catalog()
    family = catalog.families.get(catalog.guess_family(model))
    own = [*family.stop, *family.strip, *family.header] if family else ["<|im_end|>", "</s>", "<s>"]
    if family and family.thinking:
        own += [*family.thinking.open, *family.thinking.close, *(family.thinking.answer or ())]
    formats = family.tool_format if family else ("hermes", "harmony")
    for name in formats:
        own += filter(None, catalog.formats[name].literals())
        if name in FORMATS:
            call = FORMATS[name][1]("f", {"x": "a b", "n": 1})
            own += [call, call, call[: len(call) // 2], call[len(call) // 2 :]]
    return [*own, "<think>", "</think>"]


MODELS = sorted({model for model, _ in FORMATS.values()} | {"Qwen3-8B", "Qwen3.5-9B", "granite-3.2", "DeepSeek-R1"})
