"""Streams real text as each family's answers, with tools offered, and lists every change.

    python -m bench.false_repairs [MEGABYTES]

The text is from the packages installed beside this interpreter and in `.engines/vllm`. The first corpus is any source,
Markdown, HTML and JSON, and must come through unchanged. The second is only passages that hold special tokens or tool
markup: docstrings, comments, paragraphs and chat templates. There the tools that a passage names are offered too.
"""

import ast
import random
import re
import sys
import sysconfig
from concurrent.futures import ProcessPoolExecutor
from os.path import commonprefix
from pathlib import Path

import orjson

from proxy.config.loader import built_in_catalog
from tests.support import speech
from tests.support.offline import exchange_for, run

KINDS = ("*.py", "*.md", "METADATA", "*.html", "*.json", "*.js", "*.h", "*.rst")
TOOLS = {name: {"path": "string"} for name in ("read", "write", "run", "get", "open", "print", "search", "list")}
LONGEST_ANSWER = 24_000
ROOTS = sorted(
    {*map(Path, map(sysconfig.get_path, ("purelib", "stdlib"))), *Path(".engines/vllm").glob("lib/*/site-packages")}
)
HOLDS_A_TOKEN = re.compile(
    r"<[|｜]\w[^<>\s]*>|</?(?:think|tool_call|(?:start|end)_of_turn)>|\[(?:TOOL_CALLS|INST)\]"
).search


def corpus(megabytes):
    shuffler = random.Random(0)
    queues = []
    for kind in KINDS:
        files = sorted({path for root in ROOTS for path in root.rglob(kind) if "wiremend" not in str(path)})
        shuffler.shuffle(files)
        queues.append(files)
    answers = []
    size = 0
    while size < megabytes * 1e6 and any(queues):
        for path in (queue.pop() for queue in queues if queue):
            text = path.read_bytes()[:LONGEST_ANSWER].decode(errors="ignore") if path.is_file() else ""
            if text.strip():
                answers.append((str(path).rpartition("-packages/")[2], text))
                size += len(text.encode())
    return answers


def passages():
    found = {}
    kinds = ("*.py", "*.md", "METADATA", "*.jinja")
    for path in sorted(path for root in ROOTS for kind in kinds for path in root.rglob(kind)):
        text = path.read_text("utf-8", "ignore") if path.is_file() and "wiremend" not in str(path) else ""
        if not HOLDS_A_TOKEN(text):
            continue
        if path.suffix == ".py":
            nodes = (
                it for it in ast.walk(ast.parse(text)) if isinstance(it, ast.Module | ast.ClassDef | ast.FunctionDef)
            )
            comments = (re.sub(r"(?m)^ *# ?", "", block).strip() for block in re.findall(r"(?m)(?:^ *#.*\n)+", text))
            parts = [*filter(None, map(ast.get_docstring, nodes)), *comments]
        else:
            parts = [text] if path.suffix == ".jinja" else re.split(r"\n(?=#+ )", text)
        found |= {part[:LONGEST_ANSWER]: str(path).rpartition("-packages/")[2] for part in parts if HOLDS_A_TOKEN(part)}
    return [(name, text) for text, name in found.items()]


def changes(family, answers):
    cutter = random.Random(family)
    found = []
    prefix, suffix = speech.chat_chunk({"content": "@"}).split(b'"@"')
    for name, text in answers:
        tokens = []
        at = 0
        while at < len(text):
            tokens.append(text[at : (at := at + cutter.randint(1, 9))])
        opening, _, closing = speech.events("chat", [""])
        body = b"".join([opening, *(prefix + orjson.dumps(token) + suffix for token in tokens), closing])
        named = {
            name: {}
            for name in re.findall(r'(?:"name": ?"|<function=|name=")([\w.]+)', text)[:8]
            if HOLDS_A_TOKEN(text)
        }
        exchange = exchange_for(model="m", rule={"family": family} if family else {}, tools=TOOLS | named)
        sent = run(exchange, [body])
        if sent != body:
            chunks = [orjson.loads(event[6:]) for event in sent.split(b"\n\n")[:-2]]
            got = "".join(part["delta"].get("content") or "" for chunk in chunks for part in chunk["choices"])
            if got != text or exchange.tally:
                at = len(commonprefix([got, text]))  # noqa: RUF071
                found.append((family, name, ",".join(exchange.tally), text[max(0, at - 50) : at + 50]))
    return found


def measure(title, answers):
    families = [None, *built_in_catalog().families]
    with ProcessPoolExecutor() as pool:
        found = [change for some in pool.map(changes, families, [answers] * len(families)) for change in some]
    for family, name, repairs, place in {change[1:]: change for change in found}.values():
        print(f"{family}: {name}: {repairs}: {place!r}")
    size = sum(len(text.encode()) for _, text in answers) / 1e6
    total = len(answers) * len(families)
    cut, called = (sum(repair in change[2] for change in found) for repair in ("end_of_turn", "tool_markup"))
    print(
        f"{title}: {len(answers)} texts, {size:.1f} MB, {len(families)} families: {len(found)} of {total} answers changed ({len(found) / total:.2%}), {cut} cut short, {called} with a call"
    )
    return len(found) / total


def main(megabytes):
    plain = [(name, text) for name, text in corpus(megabytes) if not HOLDS_A_TOKEN(text)]
    return measure("Any text", plain) > 0 or measure("Text with tokens", passages()) > 0.03


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 5))
