"""Streams real text as each family's answers, with tools offered, and lists every change.

    python -m bench.false_repairs [MEGABYTES]

The text is source, Markdown, HTML and JSON from the packages installed beside this interpreter.
"""

import random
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


def corpus(megabytes):
    roots = {Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib")}
    shuffler, queues = random.Random(0), []
    for kind in KINDS:
        files = sorted({path for root in roots for path in root.rglob(kind) if "wiremend" not in str(path)})
        shuffler.shuffle(files)
        queues.append(files)
    answers, size = [], 0
    while size < megabytes * 1e6 and any(queues):
        for path in (queue.pop() for queue in queues if queue):
            text = path.read_bytes()[:LONGEST_ANSWER].decode(errors="ignore") if path.is_file() else ""
            if text.strip():
                answers.append((str(path).rpartition("-packages/")[2], text))
                size += len(text.encode())
    return answers


def changes(family, answers):
    cutter, found = random.Random(family), []
    prefix, suffix = speech.chat_chunk({"content": "@"}).split(b'"@"')
    for name, text in answers:
        tokens, at = [], 0
        while at < len(text):
            tokens.append(text[at : (at := at + cutter.randint(1, 9))])
        opening, _, closing = speech.events("chat", [""])
        body = b"".join([opening, *(prefix + orjson.dumps(token) + suffix for token in tokens), closing])
        exchange = exchange_for(model="m", rule={"family": family} if family else {}, tools=TOOLS)
        sent = run(exchange, [body])
        if sent != body:
            chunks = [orjson.loads(event[6:]) for event in sent.split(b"\n\n")[:-2]]
            got = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
            if got != text or exchange.tally:
                at = len(commonprefix([got, text]))  # noqa: RUF071
                found.append(f"{family}: {name}: {','.join(exchange.tally)}: {text[max(0, at - 50) : at + 50]!r}")
    return found


def main(megabytes):
    answers, families = corpus(megabytes), [None, *built_in_catalog().families]
    with ProcessPoolExecutor() as pool:
        found = [line for lines in pool.map(changes, families, [answers] * len(families)) for line in lines]
    size = sum(len(text.encode()) for _, text in answers) / 1e6
    print(
        *found, f"{len(answers)} files, {size:.1f} MB, {len(families)} families: {len(found)} changed answers", sep="\n"
    )
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 5))
