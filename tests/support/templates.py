"""Real chat templates, as the package trl collects them."""

from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from tests.support.running_proxy import missing


def template(name):
    try:
        return Path(distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja"))
    except PackageNotFoundError:
        return missing("trl is not installed: run `make .venv/.templates`")
