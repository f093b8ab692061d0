"""Settings that come from flags and the environment."""

import re
from collections.abc import Mapping
from typing import Any

from proxy.config.loader import ConfigError

STARTER = "ibm-granite/granite-4.0-350m"

_ENGINE_KEYS = {"model": "model", "engine": "preset", "engine_args": "args", "gpu": "gpu"}


def overrides_from(options: Mapping[str, Any], from_flags: set[str], environment: Mapping[str, str]) -> dict[str, Any]:
    overrides = {
        key: options[key]
        for key in ("upstream", "listen", "inspect", "log_format", "store")
        if options[key] is not None
    }
    if keys := environment.get("WIREMEND_API_KEYS", "").strip(" ,\n"):
        overrides["api_keys"] = [key for key in re.split(r"[,\n]", keys) if key.strip()]  # a key may hold spaces
    if hosts := environment.get("WIREMEND_ALLOWED_HOSTS", "").replace(",", " ").split():
        overrides["allowed_hosts"] = hosts
    if ca_file := environment.get("WIREMEND_CA_FILE"):
        overrides["ca_file"] = ca_file
    launches = _launches(options)
    if launches and options["upstream"]:
        launch_is_flag = bool({"model", "engine"} & from_flags)
        if launch_is_flag == ("upstream" in from_flags):
            raise ConfigError("Give either --upstream or --model, not both.")
        launches = launch_is_flag
    if launches:
        overrides.pop("upstream", None)
        overrides["engine"] = _engine(options)
    return overrides


def starter_engine(options: Mapping[str, Any]) -> dict[str, Any]:
    return _engine(options) | {"model": STARTER}


def asks_for_launch(options: Mapping[str, Any]) -> bool:
    return bool(_engine(options))


def check_engine_flags(options: Mapping[str, Any]) -> None:
    """For settings that name an engine already."""
    if _engine(options) and not (_launches(options) or options["upstream"]):
        raise ConfigError(
            "--engine, --engine-args and --gpu go with --model. For an engine in the file, set them there."
        )


def _launches(options: Mapping[str, Any]) -> bool:
    return bool(options["model"]) or options["engine"] == "ollama"


def _engine(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: options[option] for option, key in _ENGINE_KEYS.items() if options[option]}
