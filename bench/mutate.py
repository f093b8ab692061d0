"""How many small changes to the core do its tests notice? cosmic-ray's operators make the changes.

python -m bench.mutate [--sample 300] [--seed 0] [--jobs 2]
"""

import ast
import difflib
import queue
import random
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import parso
from cosmic_ray.ast import ast_nodes
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

ROOT = Path(__file__).parents[1]
PACKAGES = ("exchange", "backends", "repairs")
TESTS = ("tests/exchange", "tests/backends", "tests/repairs", "tests/protocols", "tests/core")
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
LONGEST_RUN = 240


def mutants():
    names = sorted(name for name in operator_names() if any(name.endswith(it) or f"/{it}" in name for it in OPERATORS))
    for path in sorted(file for package in PACKAGES for file in (ROOT / "proxy" / package).rglob("*.py")):
        nodes = list(ast_nodes(parso.parse(path.read_text())))
        for name in names:
            operator = get_operator(name)()
            count = sum(1 for node in nodes for _ in operator.mutation_positions(node))
            yield from ((path.relative_to(ROOT), name, occurrence) for occurrence in range(count))


def survives(copy, path, name, occurrence):
    """Return the change, if no test notices it."""
    original = (ROOT / path).read_text()
    changed = mutate_code(original, get_operator(name)(), occurrence)
    ast.parse(changed)
    (copy / path).write_text(changed)
    tests = sorted(TESTS, key=lambda folder: not folder.endswith(path.parts[1].replace("repairs", "core")))
    command = [sys.executable, "-B", "-m", "pytest", "-xq", "--timeout=20", "-p", "no:cacheprovider", *tests]
    try:
        passed = (
            subprocess.run(command, cwd=copy, capture_output=True, timeout=LONGEST_RUN, check=False).returncode == 0
        )
    finally:
        (copy / path).write_text(original)
    if not passed:
        return None
    lines = difflib.unified_diff(original.splitlines(), changed.splitlines(), lineterm="", n=0)
    return "\n".join([str(path), *list(lines)[2:]])


@click.command(help=__doc__)
@click.option("--sample", default=300)
@click.option("--seed", default=0)
@click.option("--jobs", default=2)
def main(sample, seed, jobs):
    def judge(mutant):
        copy = copies.get()
        try:
            return survives(copy, *mutant)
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
        died = 0
        for number, survivor in enumerate(pool.map(judge, chosen), 1):
            died += survivor is None
            print(survivor or "", f"{died} of {number} have died.", sep="\n", flush=True)


if __name__ == "__main__":
    main()
