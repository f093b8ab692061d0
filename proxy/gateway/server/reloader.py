"""Reloads the configuration on SIGHUP, and when its file changes."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

from proxy.config.loader import ConfigError
from proxy.config.settings import Settings
from proxy.gateway.server.app import Gateway

POLL = 0.5

log = logging.getLogger("wiremend")


class Reloader:
    def __init__(self, gateway: Gateway, path: Path | None, load: Callable[[], Settings]) -> None:
        self._gateway = gateway
        self._path = path
        self._load = load
        self._applied = self._seen = self._read()

    def reload(self) -> None:
        self._applied = self._read()
        before = self._gateway.routing.settings
        try:
            if self._path and not (self._applied or b"").strip():
                raise ConfigError(f"{self._path} is empty or missing.")
            settings = self._load()
            for key in ("api_keys", "allowed_hosts"):  # a file that is half written must not open the door
                if getattr(before, key) and not getattr(settings, key):
                    raise ConfigError(f"{key}: removing the last entry takes a restart.")
            self._gateway.configure(settings.model_copy(update={"listen": before.listen}))
        except ConfigError as error:
            log.error("The new configuration is wrong, so the old one stays.\n%s", error)
        else:
            log.info(
                "Reloaded the configuration.%s",
                "" if settings.listen == before.listen else " A new listen address needs a restart.",
            )

    async def check_file(self) -> None:
        """Compares contents, since file events do not cross bind mounts. A file that is still being written waits."""
        before = self._seen
        self._seen = self._read()
        if self._seen == before != self._applied:
            self.reload()

    def _read(self) -> bytes | None:
        with contextlib.suppress(OSError):
            return self._path.read_bytes() if self._path and self._path.is_file() else None
        return None
