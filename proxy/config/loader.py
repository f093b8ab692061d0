"""Reads the configuration file. A mistake gets its file, line, key and a suggestion."""

import contextlib
import os
import re
import typing
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from proxy.config.settings import Settings, base_url
from proxy.models.catalog import Catalog
from proxy.models.schema import Family, Format
from proxy.wire.codec import as_objects

Place = tuple[str | int, ...]

_SECTIONS = ("models", "families", "formats", "limits", "timeouts", "allowed_hosts")
_QUOTED_FROM_FILE = re.compile(r""" (?<=tag |ias |hor |dle )['"].*""")  # it may be a key that starts with ! or *
_PLAINER = {
    "model_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "tuple_type": "expected a list",
    "string_type": "expected text; put it in quotes",
    "missing": "this key is required",
}


class ConfigError(Exception):
    pass


@cache
def built_in_catalog() -> Catalog:
    def rows(name: str) -> Any:
        return yaml.load(files("proxy.models").joinpath(name).read_bytes(), yaml.CSafeLoader).items()

    return Catalog(
        {name: Family.model_validate(row) for name, row in rows("families.yaml")},
        {name: Format.model_validate(row) for name, row in rows("formats.yaml")},
    )


def catalog_of(settings: Settings) -> Catalog:
    return built_in_catalog().extended(settings.families, settings.formats)


def load_settings(path: Path | None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """`overrides` come from flags and the environment, and beat the file."""
    overrides = overrides or {}
    root, values = _read(path) if path else (None, {})
    if "upstream" in overrides or "engine" in overrides:
        values = _without_main_engine(values, overrides.get("upstream"))
    try:
        settings = Settings.model_validate(_without_blanks(values) | dict(overrides))
    except ValidationError as error:
        mistakes = [(detail["loc"], _explain(detail)) for detail in _root_causes(error.errors())]
    else:
        mistakes = list(_dangling_names(settings))
        if not mistakes:
            return settings
    lines = []
    for place, message in mistakes:
        from_file = path and not (place and place[0] in overrides)
        lines.append(f"{f'{path}:{_line_of(root, place)}: ' if from_file else ''}{_spell(place)}{message}")
    raise ConfigError("\n".join(lines))


def _read(path: Path) -> tuple[yaml.Node | None, dict[str, Any]]:
    try:
        data = path.read_bytes()
        root = yaml.compose(data, yaml.SafeLoader)
        values = yaml.safe_load(data)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "Indent with spaces" if "'\\t'" in str(error.problem) else "Check the indentation"
        problem = _QUOTED_FROM_FILE.sub("", str(error.problem))
        raise ConfigError(f"{path}:{line}: {problem}. {hint}, and put keys, globs and tokens in quotes.") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{path}: {error.reason} at offset {error.position}. Save the file as UTF-8.") from None
    except Exception:  # noqa: BLE001 (PyYAML's constructors raise many kinds, in words that quote the value)
        raise ConfigError(f"{path}: a value does not fit its type or `!!` tag. Put it in quotes.") from None
    if values is not None and not isinstance(values, dict):
        raise ConfigError(f"{path}:1: expected keys and values, such as `upstream: http://127.0.0.1:8080`.")
    for key in _repeated_keys(root):
        raise ConfigError(f"{path}:{key.start_mark.line + 1}: {key.value}: this key is given twice. Merge the two.")
    return root, values or {}


def _without_main_engine(values: dict[str, Any], upstream: str | None) -> dict[str, Any]:
    """Leave out the file's main engine, and the keys that were given for it unless `upstream` is the same one."""
    kept = {key: value for key, value in values.items() if key not in ("upstream", "engine")}
    with contextlib.suppress(ValueError):
        if upstream and base_url(str(values.get("upstream"))) == base_url(upstream):
            return kept
    if not (values.get("upstream") or values.get("engine")):
        return kept
    kept.pop("upstream_key_env", None)
    for rule in as_objects(kept.get("models")):
        if not (rule.get("upstream") or rule.get("engine")):
            rule.pop("upstream_key_env", None)
    return kept


def _without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    """A section whose lines are all commented out is empty. Not so `api_keys`, where that would open the door."""
    return {key: value for key, value in values.items() if value is not None or key not in _SECTIONS}


def _repeated_keys(root: yaml.Node | None) -> Iterator[yaml.Node]:
    pending = [root]
    seen = set()
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            keys: set[str] = set()
            for key, value in node.value:
                if str(key.value) in keys:
                    yield key
                keys.add(str(key.value))
                pending.append(value)


def _dangling_names(settings: Settings) -> Iterator[tuple[Place, str]]:
    catalog = catalog_of(settings)
    users: list[tuple[Place, Any]] = [(("models", number), rule) for number, rule in enumerate(settings.models)]
    for place, row in (*users, *((("families", name), own) for name, own in settings.families.items())):
        if (family := getattr(row, "family", None)) and family not in catalog.families:
            yield (*place, "family"), f"unknown family. {_suggest(family, catalog.families)}"
        for name in row.tool_format:
            if name not in catalog.formats:
                yield (*place, "tool_format"), f"unknown format. {_suggest(name, catalog.formats)}"
    for place, row in (((), settings), *users):
        if row.upstream_key_env and not os.environ.get(row.upstream_key_env):
            yield (*place, "upstream_key_env"), "no such environment variable is set. Give its name, not the key."


def _root_causes(details: list[ErrorDetails]) -> list[ErrorDetails]:
    """A list whose only item is wrong is also reported as too short."""
    inner = {detail["loc"][:-1] for detail in details}
    return [detail for detail in details if not (detail["type"] == "too_short" and detail["loc"] in inner)]


def _explain(detail: ErrorDetails) -> str:
    if detail["type"] == "extra_forbidden":
        return f"unknown key. {_suggest(str(detail['loc'][-1]), _keys_at(detail['loc'][:-1]))}"
    if detail["type"] in ("literal_error", "enum"):
        choices = str(detail["ctx"]["expected"]).split("'")[1::2]
        return (
            f"unknown {'key' if detail['loc'][-1] == '[key]' else 'value'}. {_suggest(str(detail['input']), choices)}"
        )
    message = _PLAINER.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
    return f"{message[0].lower()}{message[1:]}."


def _suggest(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches  # a file without mistakes never needs it

    close = get_close_matches(word.lower(), list(choices), n=1, cutoff=0.55)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def _keys_at(place: Place) -> Iterable[str]:
    model: type[BaseModel] = Settings
    for step in place:
        pending = [model.model_fields[step].annotation] if step in model.model_fields else []
        while pending:
            annotation = pending.pop()
            if isinstance(annotation, type) and issubclass(annotation, BaseModel):
                model = annotation
            pending += typing.get_args(annotation)
    return model.model_fields


def _line_of(node: yaml.Node | None, place: Place) -> int:
    line = 0
    for step in place:
        if isinstance(node, yaml.MappingNode):
            key, node = next(((key, value) for key, value in node.value if key.value == step), (None, None))
            if key:
                line = key.start_mark.line
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
    return line + 1


def _spell(place: Place) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place if step != "[key]")
    return f"{''.join(steps).removeprefix('.')}: " if place else ""
