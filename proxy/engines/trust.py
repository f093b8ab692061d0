"""Whom to trust on HTTPS."""

import ssl
from typing import Any

from proxy.config.loader import ConfigError


def request_options(ca_file: str | None) -> dict[str, Any]:
    """Return aiohttp's options for trusting `ca_file` beside the system's authorities."""
    if ca_file is None:
        return {}
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise ConfigError(f"ca_file: {ca_file} is not a readable PEM file ({error.strerror or error}).") from None
    return {"ssl": context}
