"""The `wiremend` command. Each subcommand imports what it needs, so that `serve` starts quickly."""

import asyncio
import gc
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from proxy import __version__, system
from proxy.agents.catalog import AGENT_NAMES, CLIENT_NAMES
from proxy.config.loader import ConfigError, load_settings
from proxy.config.overrides import STARTER, asks_for_launch, check_engine_flags, overrides_from, starter_engine
from proxy.config.settings import Preset, Settings

_FILE = click.Path(dir_okay=False, path_type=Path)
_config_option = click.option(
    "--config", type=_FILE, envvar="WIREMEND_CONFIG", help="A YAML file with settings and rules."
)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except ConfigError as error:
            click.echo(error, err=True)
            context.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="wiremend")
def main() -> None:
    """A reverse proxy that makes any agent work on any LLM engine: it translates and mends requests and responses."""


_SERVE_OPTIONS = (
    click.option("--upstream", metavar="URL", envvar="WIREMEND_UPSTREAM", help="An engine that is already running."),
    click.option(
        "--model", metavar="GGUF_OR_HUB_REPO", envvar="WIREMEND_MODEL", help="A model to launch an engine for."
    ),
    click.option(
        "--engine", type=click.Choice(get_args(Preset)), envvar="WIREMEND_ENGINE", help="The engine to launch."
    ),
    click.option("--engine-args", metavar="ARGS", envvar="WIREMEND_ENGINE_ARGS", help="Further arguments for it."),
    click.option(
        "--gpu", metavar="LIST", envvar="WIREMEND_GPU", help="The GPUs that it may use, such as 0,1; or none."
    ),
    _config_option,
    click.option(
        "--listen",
        metavar="HOST:PORT",
        envvar="WIREMEND_LISTEN",
        help="By default 127.0.0.1:8400; for run, a free port.",
    ),
    click.option(
        "--inspect/--no-inspect",
        default=None,
        envvar="WIREMEND_INSPECT",
        help="Keep recent exchanges for the inspector.",
    ),
    click.option(
        "--store",
        metavar="WHERE",
        envvar="WIREMEND_STORE",
        help="For stored Responses: a SQLite file, memory, off, or a Redis URL.",
    ),
    click.option("--log-format", type=click.Choice(["text", "json"]), envvar="WIREMEND_LOG_FORMAT"),
)


def _serve_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SERVE_OPTIONS):
        command = option(command)
    return command


def _loader(context: click.Context, config: Path | None, options: dict[str, Any]) -> Callable[[], Settings]:
    """Return what reads the settings, now and at each reload."""
    from_flags = {
        name for name in options if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    }
    overrides = overrides_from(options, from_flags, os.environ)
    if load_settings(config, overrides).destinations:
        check_engine_flags(options)
        return lambda: load_settings(config, overrides)
    from proxy.diagnosis.choosing import choose_engine

    if not asks_for_launch(options):
        if url := choose_engine():
            return lambda: load_settings(config, overrides | {"upstream": url}).as_found()
        # The starter model is too small for an agent.
        if context.command.name != "serve" or importlib.util.find_spec("llama_cpp") is None:
            raise _no_engine()
    click.echo(f"No model or upstream was given, so wiremend runs the starter model, {STARTER}.", err=True)
    return lambda: load_settings(config, overrides | {"engine": starter_engine(options)})


def _no_engine() -> ConfigError:
    from proxy.engines.finding import HOW_TO_GET_ONE

    return ConfigError(f"No engine is running on this machine's usual ports. {HOW_TO_GET_ONE}")


@main.command()
@_serve_options
@click.pass_context
def serve(context: click.Context, /, config: Path | None, **options: Any) -> None:
    """Run the proxy. Flags beat WIREMEND_* variables, which beat the file."""
    gc.disable()  # while the libraries load, collections find nothing and only delay the start
    from proxy.gateway.main import serve

    load = _loader(context, config, options)
    context.exit(system.run(serve(load(), config, load)))


@main.command()
@click.argument("agent", type=click.Choice(AGENT_NAMES))
@_serve_options
@click.option("--model-name", metavar="NAME", help="The model for the agent to ask for, if the engine has several.")
@click.argument("arguments", nargs=-1, metavar="[-- AGENT_ARGUMENTS]")
@click.pass_context
def run(
    context: click.Context,
    /,
    agent: str,
    arguments: tuple[str, ...],
    config: Path | None,
    model_name: str | None,
    **options: Any,
) -> None:
    """Start a coding agent through the proxy, and end with its exit status."""
    from proxy.agents.run import run_agent

    load = _loader(context, config, options | {"listen": options["listen"] or "127.0.0.1:0"})
    try:
        context.exit(system.run(run_agent(agent, list(arguments), model_name, config, load)))
    except asyncio.CancelledError:  # by a signal, before the agent had started
        context.exit(1)


@main.command()
@click.argument("file", type=_FILE)
@click.option("--model", metavar="NAME", help="Print the rules that apply to this model.")
def check(file: Path, model: str | None) -> None:
    """Validate a configuration file."""
    from proxy.diagnosis.effective_rules import effective_rules

    settings = load_settings(file)
    click.echo(f"{file} is valid. Rules: {len(settings.models)}.", err=model is not None)
    if model is not None:
        click.echo(effective_rules(settings, model), nl=False)


@main.command()
@click.argument("url", required=False)
@click.option("--model", metavar="NAME", help="The model to probe, if the engine has several.")
@_config_option
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.pass_context
def doctor(context: click.Context, url: str | None, model: str | None, config: Path | None, as_json: bool) -> None:
    """Probe an engine for faults: by default, the one that is running.

    The key for a URL comes from WIREMEND_UPSTREAM_KEY.

    Exit status: 0 if all is fine or mended, 1 if a fault is not mendable or no agent would work, 2 if the engine could
    not be probed.
    """
    from proxy.diagnosis.choosing import choose_engine
    from proxy.diagnosis.doctor_report import run_doctor

    url = url or os.environ.get("WIREMEND_UPSTREAM") or load_settings(config).upstream
    if url:
        settings = load_settings(config, {"upstream": url})
    elif url := choose_engine():
        settings = load_settings(config, {"upstream": url}).as_found()
    else:
        raise _no_engine()
    context.exit(asyncio.run(run_doctor(settings, model, as_json=as_json)))


@main.command(name="settings")
@click.argument("client", type=click.Choice(CLIENT_NAMES))
@click.option("--url", default="http://127.0.0.1:8400", show_default=True, help="Where `wiremend serve` listens.")
@click.option("--model-name", metavar="NAME", help="By default, wiremend at that URL is asked.")
def print_settings(client: str, url: str, model_name: str | None) -> None:
    """Print what to paste into a client that `run` can't start."""
    from proxy.agents.snippets import settings_for

    click.echo(asyncio.run(settings_for(client, url, model_name)), nl=False)


@main.command()
@click.argument("file", type=click.File("rb"))
@click.option("--request", type=click.File("rb"), help="The request's JSON, which tells the tools and the switches.")
@click.option("--model", metavar="NAME", help="The model, if the response does not name it.")
@click.option("--tool", "tools", metavar="NAME", multiple=True, help="A tool that was offered; may be repeated.")
@click.option("--endpoint", metavar="PATH", help="The endpoint, if it can't be told from the response.")
@_config_option
@click.option(
    "--mended", is_flag=True, help="Write the mended response to standard output, and the report to standard error."
)
@click.option("--events", is_flag=True, help="Also show each event that was changed.")
def replay(file: Any, request: Any, config: Path | None, mended: bool, events: bool, **hints: Any) -> None:
    """Run a saved response (`curl -N` output, an exported capture, or - for standard input) through the repairs."""
    from proxy.diagnosis.replay import Hints, replay_file
    from proxy.diagnosis.replay_report import print_replay

    result = replay_file(file.read(), Hints(request.read() if request else None, **hints), load_settings(config))
    print_replay(result, sys.stderr if mended else sys.stdout, with_events=events)
    if mended:
        sys.stdout.buffer.write(result.mended)
