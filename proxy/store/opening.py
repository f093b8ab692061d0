"""From the setting `store` to a shelf."""

from pathlib import Path

from platformdirs import user_state_path

from proxy.store.shelf import MemoryShelf, Shelf

_REDIS_SCHEMES = ("redis://", "rediss://", "unix://")


def open_shelf(setting: str | None, largest: int) -> Shelf | None:
    """It does no I/O yet. The libraries are imported here, since most processes need one of them at most."""
    if setting == "off":
        return None
    if setting == "memory":
        return MemoryShelf(largest)
    if setting and setting.startswith(_REDIS_SCHEMES):
        from proxy.store.redis_shelf import RedisShelf

        return RedisShelf(setting)
    from proxy.store.sqlite_shelf import SqliteShelf

    path = Path(setting).expanduser() if setting else user_state_path("wiremend", appauthor=False) / "store.sqlite3"
    return SqliteShelf(path, largest)


class Store:
    """The shelf that the present settings name."""

    def __init__(self) -> None:
        self.shelf: Shelf | None = None
        self._settings: tuple[str | None, int] | None = None
        self._former: list[Shelf] = []  # requests from before a reload may still use them

    def configure(self, setting: str | None, largest: int) -> None:
        if (setting, largest) == self._settings:
            return
        if self.shelf:
            self._former.append(self.shelf)
        self._settings = setting, largest
        self.shelf = open_shelf(setting, largest)

    async def close(self) -> None:
        for shelf in filter(None, (*self._former, self.shelf)):
            await shelf.close()
