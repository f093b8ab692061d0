"""What refusals have shown about one model on one engine, for as long as it may be trusted."""

import time
from collections import Counter, OrderedDict
from dataclasses import replace

from proxy.backends.engine_info import EngineInfo, Refusal

LIFETIME = 3600.0
MISSES_BEFORE_A_PROBE = 3  # fewer may be a router's blip

_MOST_REFUSALS = 256


class RefusalMemory:
    def __init__(self) -> None:
        self._refusals: OrderedDict[tuple[str, Refusal], float] = OrderedDict()  # by the client's key; until when
        self._missing_apis: dict[str, float] = {}
        self._misses: Counter[str] = Counter()

    @property
    def is_empty(self) -> bool:
        return not (self._refusals or self._missing_apis or self._misses)

    def added_to(self, engine: EngineInfo, key: str) -> EngineInfo:
        now = time.monotonic()
        refusals = (refusal for (owner, refusal), until in self._refusals.items() if owner == key and until > now)
        missing = (name for name, until in self._missing_apis.items() if until > now)
        return replace(engine, refusals=frozenset(refusals), missing_apis=frozenset(missing))

    def note_refusals(self, key: str, refusals: frozenset[Refusal]) -> None:
        for refusal in refusals:
            self._refusals[key, refusal] = time.monotonic() + LIFETIME
            self._refusals.move_to_end((key, refusal))
        while len(self._refusals) > _MOST_REFUSALS:
            self._refusals.popitem(last=False)

    def note_miss(self, api_name: str) -> bool:
        """A request found no such endpoint. Tell whether it is time to probe for it."""
        self._misses[api_name] += 1
        if self._misses[api_name] < MISSES_BEFORE_A_PROBE:
            return False
        del self._misses[api_name]
        return True

    def note_hit(self, api_name: str) -> None:
        self._misses.pop(api_name, None)

    def note_missing(self, api_name: str) -> None:
        """A probe has confirmed it."""
        self._missing_apis[api_name] = time.monotonic() + LIFETIME
