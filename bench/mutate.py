"""How many small changes to the core do its tests notice? cosmic-ray's operators make the changes.

python -m bench.mutate [--sample 300] [--seed 0] [--jobs 2] [--every-operator]
"""

import contextlib
import difflib
import io
import itertools
import multiprocessing
import os
import queue
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click
import coverage
import parso
import pytest
from cosmic_ray.ast import ast_nodes
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

ROOT = Path(__file__).parents[1]
PACKAGES = ("exchange", "backends", "repairs")
TESTS = [f"tests/{folder}" for folder in ("repairs", "exchange", "backends", "protocols", "models", "wire")]
# These change the logic. Most of the others make code that raises at once, such as `>>` for `|`.
LOGIC = re.compile(
    r"AddNot|_Delete_Not|(And|Or|True|False)With|ZeroIteration"
    r"|_(Eq_NotEq|NotEq_Eq|Is_IsNot|IsNot_Is|Add_Sub|Sub_Add|Lt_GtE|Gt_LtE|LtE_Gt|GtE_Lt)$"
)
MOST_MEMORY = 4 << 30  # a mutant may fill it in an endless loop

# A test run is forked from a process that has these, since importing them takes longer than most mutants live.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["aiohttp.web", "anthropic", "cosmic_ray.plugins", "coverage", "hypothesis.strategies", "ollama", "openai"]
)


class Mutant(NamedTuple):
    path: Path
    operator: str
    occurrence: int

    def apply(self, source):
        return mutate_code(source, get_operator(self.operator)(), self.occurrence)

    def compiles(self):
        """One that doesn't would die with no test at all, as when the `*` of a signature becomes a `+`."""
        try:
            compile(self.apply((ROOT / self.path).read_text()), self.path, "exec")
        except SyntaxError:
            return False
        return True


def all_mutants(*, every_operator):
    names = sorted(name for name in operator_names() if every_operator or LOGIC.search(name))
    operators = {name: get_operator(name)() for name in names if not get_operator(name).arguments()}
    for path in sorted(file for package in PACKAGES for file in (ROOT / "proxy" / package).rglob("*.py")):
        nodes = list(ast_nodes(parso.parse(path.read_text())))
        for name, operator in operators.items():
            count = sum(1 for node in nodes for _ in operator.mutation_positions(node))
            yield from (Mutant(path.relative_to(ROOT), name, occurrence) for occurrence in range(count))


def copy_checkout(copy):
    for folder in ("proxy", "tests", "bench", "docs"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("node_modules"))
    shutil.copy(ROOT / "pyproject.toml", copy)
    return copy


def files_that_reach(copy):
    """Run the tests, which must pass, and return the test files that reach each line of each source file."""
    command = [sys.executable, "-m", "pytest", "-q", "--cov=proxy", "--cov-context=test", "--cov-report=", *TESTS]
    subprocess.run(command, cwd=copy, check=True)
    data = coverage.CoverageData(copy / ".coverage")
    data.read()
    found = {}
    for file in data.measured_files():
        for line, tests in data.contexts_by_lineno(file).items():
            found[Path(file).relative_to(copy), line] = {test.partition("::")[0] for test in tests if test}
    return found


def run_tests(copy, tests):
    os.chdir(copy)
    sys.path.insert(0, str(copy))
    sys.dont_write_bytecode = True  # or a later mutant of the same size might run this one's code
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    nowhere = io.StringIO()
    with contextlib.redirect_stdout(nowhere), contextlib.redirect_stderr(nowhere):
        sys.exit(pytest.main(["-x", "--tb=no", "--timeout=20", "--assert=plain", "-p", "no:cacheprovider", *tests]))


def passes(copy, tests):
    process = FORKS.Process(target=run_tests, args=(copy, tests))
    process.start()
    process.join()
    return process.exitcode == 0


def survivor(copy, reach, mutant):
    """Return the change, if no test notices it. The tests that are likeliest to notice it run first."""
    source = copy / mutant.path
    original = source.read_text()
    changed = mutant.apply(original)
    difference = list(difflib.unified_diff(original.splitlines(), changed.splitlines(), lineterm="", n=0))[2:]
    line = int(re.search(r"\d+", difference[0])[0])
    near = sorted(reach.get((mutant.path, line), ()), key=lambda test: (mutant.path.stem not in test, test))
    # A cache may hide from the coverage that a test depends on the line.
    rest = [*TESTS, *(f"--ignore={test}" for test in near)]
    source.write_text(changed)
    try:
        survives = all(passes(copy, tests) for tests in (near, rest) if tests)
    finally:
        source.write_text(original)
    return "\n".join([str(mutant.path), *difference]) if survives else None


@click.command(help=__doc__)
@click.option("--sample", default=300)
@click.option("--seed", default=0)
@click.option("--jobs", default=2)
@click.option("--every-operator", is_flag=True, help="Also change numbers, bounds, decorators and all operators.")
def main(sample, seed, jobs, every_operator):
    def judge(mutant):
        copy = idle_copies.get()
        try:
            return survivor(copy, reach, mutant)
        finally:
            idle_copies.put(copy)

    population = list(all_mutants(every_operator=every_operator))
    random.Random(seed).shuffle(population)
    chosen = list(itertools.islice(filter(Mutant.compiles, population), sample))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        copies = [copy_checkout(Path(scratch) / str(number)) for number in range(jobs)]
        reach = files_that_reach(copies[0])
        # If the rig itself made the tests fail, every mutant would seem to die.
        assert passes(copies[-1], TESTS), "The tests fail with no mutant."
        idle_copies = queue.SimpleQueue()
        for copy in copies:
            idle_copies.put(copy)
        died = 0
        for number, change in enumerate(pool.map(judge, chosen), 1):
            if change:
                print(f"Mutant {number} survives in {change}\n", flush=True)
            else:
                died += 1
    print(f"{died} of {sample} died ({died / sample:.0%}). They were drawn from {len(population)}.")


if __name__ == "__main__":
    main()
