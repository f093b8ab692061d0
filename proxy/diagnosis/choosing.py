"""Lets the user choose an engine or a model."""

import asyncio
import sys
from collections.abc import Sequence
from typing import TypeVar

import click

from proxy.config.loader import ConfigError
from proxy.diagnosis.terminal import printable
from proxy.engines.finding import find_engines
from proxy.models.names import can_chat

T = TypeVar("T")


def choose_engine() -> str | None:
    """Return the URL of an engine that is running. Raises ConfigError."""
    engines = asyncio.run(find_engines())
    if not engines:
        return None
    engine = _choose(engines, "engine", "--upstream")
    click.echo(f"Using {engine}.", err=True)
    return engine.url


def choose_model(listed: Sequence[str], flag: str, *, may_take_first: bool) -> str:
    """Raises ConfigError."""
    names = list(filter(can_chat, listed)) or listed
    if not names:
        raise ConfigError(f"The engine lists no model. Download one with it, or name one with {flag}.")
    return names[0] if may_take_first and not _has_terminal() else _choose(names, "model", flag)


def _choose(options: Sequence[T], noun: str, flag: str) -> T:
    if len(options) == 1:
        return options[0]
    lines = "\n".join(printable(f"  {number}. {option}") for number, option in enumerate(options, 1))
    if not _has_terminal():
        raise ConfigError(f"There are several {noun}s. Name one with {flag}:\n{lines}")
    click.echo(lines, err=True)
    number: int = click.prompt(f"Which {noun}", default=1, type=click.IntRange(1, len(options)), err=True)
    return options[number - 1]


def _has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())
