"""Keeps one context size for each weights file, on an engine that loads its model anew at each change of size.

The engine's own list of loaded models is the record, so a size is forgotten when its model is unloaded.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from proxy.backends.engine_info import EngineInfo, Growth
from proxy.backends.registry import BACKENDS
from proxy.engines.prober import TROUBLE, Prober


@dataclass
class ContextSize:
    """Of one weights file."""

    _asked: Counter[int] = field(default_factory=Counter)  # by requests in flight, whose size may not be loaded yet
    _in_vain: tuple[int, int] | None = None  # a size that a failed request had loaded, and the one before it

    def present(self, loaded: int | None) -> int:
        if self._in_vain and loaded == self._in_vain[0]:
            loaded = self._in_vain[1]
        else:
            self._in_vain = None
        return max([loaded or 0, *+self._asked])

    @contextlib.contextmanager
    def asked_for(self, size: int) -> Iterator[None]:
        self._asked[size] += 1
        try:
            yield
        finally:
            self._asked[size] -= 1

    def note_growth(self, before: int, size: int, *, has_helped: bool) -> None:
        self._in_vain = None if has_helped else (size, before)


class Contexts:
    def __init__(self) -> None:
        self._sizes: dict[tuple[str, str], ContextSize] = {}
        self._weights: dict[str, dict[str, str]] = {}  # of the loaded models, by the engine's URL and their name

    def of(self, url: str, growth: Growth) -> ContextSize:
        return self._sizes.setdefault((url, growth.weights), ContextSize())

    async def present_size(self, prober: Prober, engine: EngineInfo, model: str) -> int | None:
        """Return the size below which a request would make the engine load its model anew."""
        growth = engine.growth
        assert growth
        sizes = self.of(prober.url, growth)
        try:
            loaded = await self._loaded_size(prober, engine)
            if not (loaded or growth.smallest or sizes.present(None)):
                loaded = await prober.run(BACKENDS[engine.kind].load_context(model))
        except TROUBLE:
            loaded = engine.context_size
        return max(sizes.present(loaded), growth.smallest or 0) or engine.context_size

    async def _loaded_size(self, prober: Prober, engine: EngineInfo) -> int | None:
        """The engine lists the name that loaded the weights, which may be another model's."""
        assert engine.growth
        backend = BACKENDS[engine.kind]
        loaded = await prober.run(backend.loaded_contexts())
        known = self._weights.get(prober.url, {})
        weights = {name: known.get(name) or await prober.run(backend.weights_of(name)) for name in loaded}
        self._weights[prober.url] = weights
        return next((size for name, size in loaded.items() if weights[name] == engine.growth.weights), None)
