"""Prints a replay: what the engine said, what the client gets, and the repairs that made the difference."""

from collections.abc import Iterator
from typing import TextIO

from rich.console import Console
from rich.text import Text

from proxy.diagnosis.capture import Step
from proxy.diagnosis.replay import Replay
from proxy.diagnosis.terminal import printable
from proxy.diagnosis.transcript import transcript
from proxy.repairs.names import EXPLANATIONS
from proxy.wire.codec import JsonObject


def print_replay(replay: Replay, stream: TextIO, *, with_events: bool) -> None:
    console = Console(file=stream, highlight=False, soft_wrap=True)
    shown = transcript(replay.exchange)
    for note in replay.notes:
        console.print(Text(printable(note), "dim"))
    for number, attempt in enumerate(shown["attempts"], 1):
        which = f" (attempt {number}, {attempt['purpose']})" if len(shown["attempts"]) > 1 else ""
        _print_side(console, f"The engine said{which}", attempt)
    _print_side(console, "The client gets", shown["client"])
    if with_events:
        for place, engine, client, repairs in _changes(replay.exchange.steps):
            console.print(Text(f"\n{place}: {', '.join(repairs)}", "bold"))
            for sign, data, colour in (("-", engine, "red"), ("+", client, "green")):
                for line in filter(None, data.splitlines()):
                    console.print(Text(f"{sign} {printable(line.decode(errors='backslashreplace'))}", colour))
    console.print()
    for repair, count in replay.exchange.tally.items():
        console.print(Text.assemble((f"{repair} ×{count}", "bold"), f": {EXPLANATIONS[repair]}"))
    if not replay.exchange.tally:
        console.print("Nothing needed a repair.")


def _print_side(console: Console, title: str, side: JsonObject) -> None:
    console.print(Text(f"\n{title}", "bold"))
    rows = [(name, _marked(side[name])) for name in ("reasoning", "content") if side[name]]
    rows += [("call", Text(printable(f"{call['name']} {call['arguments']}", "\n"))) for call in side["calls"]]
    rows += [(name, Text(printable(side[name]))) for name in ("finish", "error", "note") if side.get(name)]
    for name, text in rows or [("nothing", Text())]:
        for number, line in enumerate(text.split("\n", allow_blank=True)):
            console.print(Text.assemble((f"  {'' if number else name:<10} ", "dim"), line))


def _marked(segments: list[JsonObject]) -> Text:
    text = Text()
    for segment in segments:
        words = printable(segment["text"], "\n\t")
        if segment["repair"]:
            text.append(f"⟦{segment['repair']}: {words}⟧", "yellow")
        else:
            text.append(words)
    return text


def _changes(steps: list[Step]) -> Iterator[tuple[str, bytes, bytes, list[str]]]:
    """Events that were held back belong with the event that releases them."""
    first = 1
    last = 0
    engine = list[bytes]()
    repairs: dict[str, None] = {}
    for step in steps:
        last += bool(step.engine)
        engine.append(step.engine)
        repairs |= dict.fromkeys(step.repairs)
        if step.client or step is steps[-1]:
            if repairs:
                yield (
                    f"Events {first} to {last}" if first < last else f"Event {last}",
                    b"".join(engine),
                    step.client,
                    list(repairs),
                )
            first = last + 1
            engine = []
            repairs = {}
