"""Prints a replay: what the engine sent and the client gets, repair by repair."""

from collections import Counter
from collections.abc import Iterator
from typing import TextIO

from rich.console import Console
from rich.text import Text

from proxy.diagnosis.capture import Step
from proxy.diagnosis.replay import Replay
from proxy.repairs.ledger import EXPLANATIONS, Repair

_SHOWN_PER_REPAIR = 5
_SHOWN_LINES = 12
_LONGEST_LINE = 2000


def print_replay(replay: Replay, stream: TextIO) -> None:
    console = Console(file=stream, highlight=False, soft_wrap=True)
    for note in replay.notes:
        console.print(Text(printable(note), "dim"))
    counts: Counter[str] = Counter()
    for place, engine, client, repairs in _changes(replay.steps):
        counts.update(repairs)
        if any(counts[repair] <= _SHOWN_PER_REPAIR for repair in repairs):
            console.print(Text(f"\n{place}: {', '.join(repairs)}", "bold"))
            for sign, data, colour in (("-", engine, "red"), ("+", client, "green")):
                for line in _lines(data):
                    console.print(Text(f"{sign} {line}", colour))
    console.print()
    for repair, count in counts.items():
        console.print(Text.assemble((f"{repair} ×{count}", "bold"), f": {EXPLANATIONS[Repair(repair)]}"))
    if not counts:
        console.print("Nothing needed a repair.")


def printable(text: str) -> str:
    """Model text must not steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _changes(steps: list[Step]) -> Iterator[tuple[str, bytes, bytes, list[str]]]:
    """Events that were held back belong with the event that releases them."""
    first, engine = 1, []
    repairs: dict[str, None] = {}
    for number, step in enumerate(steps, 1):
        engine.append(step.engine)
        repairs |= dict.fromkeys(step.repairs)
        if step.client or number == len(steps):
            if repairs:
                yield (
                    f"Event {number}" if first == number else f"Events {first} to {number}",
                    b"".join(engine),
                    step.client,
                    list(repairs),
                )
            first, engine, repairs = number + 1, [], {}


def _lines(data: bytes) -> list[str]:
    lines = [printable(line.decode(errors="backslashreplace")[:_LONGEST_LINE]) for line in data.splitlines() if line]
    if len(lines) <= _SHOWN_LINES:
        return lines
    half = _SHOWN_LINES // 2
    return [*lines[:half], f"… {len(lines) - _SHOWN_LINES} more lines …", *lines[-half:]]
