"""CPU per token and per request, beside nginx and TensorZero. Needs Linux and two cores.

python -m bench.speed [--runs 3] [--only REGEX] [--alone] [--chart FILE]

LiteLLM joins the translated loads if the variable LITELLM names its command. If BASELINE names another checkout
of wiremend, that joins all loads.
"""

import asyncio
import contextlib
import os
import re
import statistics
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import click

from bench.speed.contenders import running
from bench.speed.driver import Driver
from bench.speed.report import draw_chart, print_ratios_to_baseline, print_table
from bench.speed.workloads import GATEWAYS, TRANSLATORS, all_loads


async def footprint(driver, paced, folder):
    """Return the seconds to start, MiB at 200 streams, and KiB for each further stream."""
    with running("wiremend", driver.port, folder) as proxy:
        peaks = []
        for clients in (200, 1000):
            measuring = asyncio.create_task(driver.measure(replace(paced, clients=clients, rate=8000 / clients), proxy))
            peaks.append(0)
            while not (await asyncio.wait([measuring], timeout=0.2))[0]:
                peaks[-1] = max(peaks[-1], proxy.process.memory_info().rss)
            measuring.result()
    return proxy.start_seconds, peaks[0] / 2**20, (peaks[1] - peaks[0]) / 800 / 2**10


def as_taken_by(contender, load):
    """LiteLLM could not keep up with 200 paced streams."""
    if contender.name != "LiteLLM":
        return load
    return replace(load, clients=min(load.clients, 10), rounds=min(load.rounds, 3))


async def benchmark(runs, only, names):
    driver = Driver()
    loads = all_loads()
    await driver.start()
    costs = defaultdict(list)
    delays = defaultdict(list)
    footprints = []
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        contenders = [stack.enter_context(running(name, driver.port, Path(folder))) for name in names]
        for contender in contenders:
            await driver.measure(replace(loads[0], clients=8, rate=2000), contender)
        for _ in range(runs):
            contenders.reverse()  # so that none always runs first
            for load in (load for load in loads if re.search(only, load.name)):
                for contender in (it for it in contenders if it.name in ("wiremend", "baseline", *load.peers)):
                    cost, delay = await driver.measure(as_taken_by(contender, load), contender)
                    costs[load.name, contender.name].append(cost)
                    if delay:
                        delays[contender.name].append(delay)
            if re.search(only, "footprint"):
                footprints.append(await footprint(driver, loads[0], Path(folder)))
    medians = {key: statistics.median(values) for key, values in costs.items()}
    print_table(loads, medians)
    if "baseline" in names:
        print_ratios_to_baseline(costs)
    for name in filter(delays.get, names):
        print(f"Median delay of a paced token through {name}: {statistics.median(delays[name]):.3f} ms")
    if footprints:
        start, memory, further = map(statistics.median, zip(*footprints, strict=True))
        print(f"Ready in {start:.2f} s; {memory:.1f} MiB at 200 streams; {further:.0f} KiB per further stream")
    return loads, medians


@click.command(help=__doc__)
@click.option("--runs", default=3)
@click.option("--only", default="", help="A regex on the names of loads.")
@click.option("--alone", is_flag=True, help="Leave the peers out.")
@click.option("--chart", type=click.Path(path_type=Path))
def main(runs, only, alone, chart):
    os.sched_setaffinity(0, {1})
    names = ["wiremend"] if alone else ["wiremend", *GATEWAYS]
    if "LITELLM" in os.environ:
        names += TRANSLATORS
    if "BASELINE" in os.environ:
        names.append("baseline")
    loads, medians = asyncio.run(benchmark(runs, only, names))
    if chart:
        draw_chart(loads, medians, chart)


main()
