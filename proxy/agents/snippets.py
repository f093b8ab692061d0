"""`wiremend settings`: what to paste into a client."""

import json
import os
import shlex

import aiohttp
import click

from proxy.agents.catalog import SNIPPETS
from proxy.agents.filling import filled_file
from proxy.backends.identity import listed_names
from proxy.config.loader import ConfigError
from proxy.config.settings import base_url
from proxy.diagnosis.choosing import choose_model
from proxy.engines.prober import TROUBLE, Prober


async def settings_for(client: str, given_url: str, model: str | None) -> str:
    """Raises ConfigError."""
    try:
        url = base_url(given_url)
    except ValueError as error:
        raise ConfigError(f"--url: {error}") from None
    model = model or choose_model(await _models_at(url), "--model-name", may_take_first=False)
    place, content = SNIPPETS[client]
    click.echo(f"{place}:", err=True)
    key = "YOUR_KEY" if os.environ.get("WIREMEND_API_KEYS") else "unused"
    spellings = {"model": model, "json_model": json.dumps(model), "quoted_model": shlex.quote(model)}
    return filled_file(content, {"url": url, "key": key} | spellings) + "\n"


async def _models_at(url: str) -> list[str]:
    async with aiohttp.ClientSession() as session:
        try:
            listing = await Prober(session, url, {}, {}).ask("/v1/models")
        except TROUBLE:
            raise ConfigError(f"{url} lists no models. Start `wiremend serve` first, or give --model-name.") from None
    return listed_names(listing)
