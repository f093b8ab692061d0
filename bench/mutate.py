"""How many small changes to the core do its tests notice? cosmic-ray's operators make the changes.

python -m bench.mutate [--sample 300] [--seed 0] [--jobs 2]
"""

import difflib
import queue
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import coverage
import parso
from cosmic_ray.ast import ast_nodes
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

ROOT = Path(__file__).parents[1]
PACKAGES = ("exchange", "backends", "repairs")
TESTS = ("tests/exchange", "tests/backends", "tests/repairs", "tests/protocols", "tests/models", "tests/wire")
# The others mostly make code that raises at once, such as `>>` for `|`, which would flatter the figure.
OPERATORS = ("AddNot", "ReplaceAndWithOr", "ReplaceOrWithAnd", "ReplaceTrueWithFalse", "ReplaceFalseWithTrue")
OPERATORS += (
    "_Delete_Not",
    "ZeroIteration",
    "_Eq_NotEq",
    "_NotEq_Eq",
    "_Is_IsNot",
    "_IsNot_Is",
    "_Add_Sub",
    "_Sub_Add",
)
OPERATORS += ("_Lt_GtE", "_Gt_LtE", "_LtE_Gt", "_GtE_Lt")


def mutants():
    names = sorted(name for name in operator_names() if any(name.endswith(it) or f"/{it}" in name for it in OPERATORS))
    for path in sorted(file for package in PACKAGES for file in (ROOT / "proxy" / package).rglob("*.py")):
        nodes = list(ast_nodes(parso.parse(path.read_text())))
        for name in names:
            operator = get_operator(name)()
            count = sum(1 for node in nodes for _ in operator.mutation_positions(node))
            yield from ((path.relative_to(ROOT), name, occurrence) for occurrence in range(count))


def tests_by_line(copy):
    """Return a function that gives the tests which run some lines of a file, so that no others need be run."""
    command = [sys.executable, "-m", "pytest", "-q", "--cov=proxy", "--cov-context=test", "--cov-report=", *TESTS]
    subprocess.run(command, cwd=copy, capture_output=True, check=True)
    data = coverage.CoverageData(copy / ".coverage")
    data.read()
    contexts = {Path(file).relative_to(copy): data.contexts_by_lineno(file) for file in data.measured_files()}

    def tests_for(path, lines):
        names = {name for line in lines for name in contexts[path].get(line, ())}
        return list(TESTS) if "" in names else sorted({re.split(r"[\[|]", name)[0] for name in names})

    return tests_for


def survives(copy, tests_for, path, name, occurrence):
    """Return the change, if no test notices it."""
    original = (ROOT / path).read_text()
    changed = mutate_code(original, get_operator(name)(), occurrence)
    difference = list(difflib.unified_diff(original.splitlines(), changed.splitlines(), lineterm="", n=0))[2:]
    line = int(re.search(r"\d+", difference[0])[0])
    tests = tests_for(path, [line]) or tests_for(path, range(line - 3, line))  # a statement may begin further up
    (copy / path).write_text(changed)
    command = [sys.executable, "-B", "-m", "pytest", "-xq", "--timeout=20", "-p", "no:cacheprovider", *tests]
    try:
        is_noticed = bool(tests) and subprocess.run(command, cwd=copy, capture_output=True, check=False).returncode != 0
    finally:
        (copy / path).write_text(original)
    return None if is_noticed else "\n".join([str(path), *difference])


@click.command(help=__doc__)
@click.option("--sample", default=300)
@click.option("--seed", default=0)
@click.option("--jobs", default=2)
def main(sample, seed, jobs):
    def judge(mutant):
        copy = copies.get()
        try:
            return survives(copy, tests_for, *mutant)
        finally:
            copies.put(copy)

    chosen = random.Random(seed).sample(list(mutants()), sample)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        copies = queue.SimpleQueue()
        for number in range(jobs):
            copy = Path(scratch) / str(number)
            for folder in ("proxy", "tests", "bench"):
                shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("node_modules"))
            shutil.copy(ROOT / "pyproject.toml", copy)
            copies.put(copy)
        tests_for = tests_by_line(copy)
        died = 0
        for number, survivor in enumerate(pool.map(judge, chosen), 1):
            died += survivor is None
            print(survivor or "", f"{died} of {number} have died.", sep="\n", flush=True)


if __name__ == "__main__":
    main()
