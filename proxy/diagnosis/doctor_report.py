"""Prints the doctor's findings."""

import json
from dataclasses import asdict

import yaml
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Table
from rich.text import Text

from proxy.config.settings import Settings
from proxy.diagnosis.checks import Verdict
from proxy.diagnosis.doctor import Diagnosis, diagnose
from proxy.diagnosis.terminal import printable

_STEPS = 13
_COLOURS = {
    Verdict.FINE: "green",
    Verdict.MENDED: "cyan",
    Verdict.NOT_MENDABLE: "red",
    Verdict.NOT_PROVOKED: "dim",
    Verdict.SLOW: "yellow",
    Verdict.CONTEXT_TOO_SMALL: "yellow",
}


async def run_doctor(settings: Settings, model: str | None, *, as_json: bool) -> int:
    """Return the exit status."""
    errors = Console(stderr=True)
    columns = SpinnerColumn(), BarColumn(), TextColumn("{task.description}")
    progress = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    task = progress.add_task("", total=_STEPS)

    def advance(step: str) -> None:
        progress.start()  # only now, since the user may first be asked for a model
        progress.update(task, advance=1, description=step)

    try:
        diagnosis = await diagnose(settings, model, advance)
    finally:
        progress.stop()
    if as_json:
        print(json.dumps(asdict(diagnosis), indent=2))
    else:
        _print(diagnosis, Console(highlight=False))
    has_fault = any(finding.verdict is Verdict.NOT_MENDABLE for finding in diagnosis.checks)
    has_working_agent = any(finding.verdict in (Verdict.FINE, Verdict.MENDED) for finding in diagnosis.agents)
    return 1 if has_fault or not has_working_agent else 0


def _print(diagnosis: Diagnosis, console: Console) -> None:
    about = Table.grid(padding=(0, 2))
    facts = {
        "Engine": diagnosis.engine,
        "Model": diagnosis.model,
        "Family": diagnosis.family or "unknown",
        "End tokens": " ".join(diagnosis.end_tokens) or "unknown",
        "Context": f"{diagnosis.context_size} tokens" if diagnosis.context_size else "unknown",
        "Endpoints": " ".join(diagnosis.endpoints),
    }
    for name, value in facts.items():
        about.add_row(Text(name, "bold"), Text(printable(value)))
    checks = Table("Check", "Result", "Detail", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    checks.columns[0].no_wrap = checks.columns[1].no_wrap = True
    for finding in (*diagnosis.checks, *diagnosis.agents):
        checks.add_row(finding.check, Text(finding.verdict, _COLOURS[finding.verdict]), Text(printable(finding.detail)))
    console.print(about, "", checks, sep="\n")
    if rule := {key: value for finding in diagnosis.checks for key, value in (finding.rule or {}).items()}:
        text = yaml.safe_dump({"models": [{"match": diagnosis.model, **rule}]}, sort_keys=False, allow_unicode=True)
        console.print(
            "\nAdd this rule to your configuration, then run doctor again with --config:\n", Text(text), sep="\n"
        )
