"""What the inspector page shows. Prompts and answers are kept only with `inspect`, and within bounds."""

import time
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from itertools import islice
from typing import Any

from proxy.diagnosis.capture import RecordingMender
from proxy.engines.supervisor import ManagedEngine
from proxy.gateway.routing import Routing
from proxy.gateway.visit import Visit
from proxy.repairs.ledger import EXPLANATIONS
from proxy.wire.codec import JsonObject

MOST_CAPTURES = 50
MOST_CAPTURED_BYTES = 64 << 20
_LISTED = 100
_MINUTES = 60
_INVALID_TEXT = {"invalid_text": "Put U+FFFD for invalid text in the request, as the model's rule asks."}


class Inspector:
    def __init__(self) -> None:
        self.captures: OrderedDict[int, RecordingMender] = OrderedDict()
        self._recent: deque[tuple[int, float, dict[str, Any]]] = deque(maxlen=_LISTED)
        self._minutes: deque[tuple[int, Counter[tuple[str, str]]]] = deque(maxlen=_MINUTES)

    def record(self, visit: Visit, model_label: str, fields: dict[str, Any]) -> None:
        now = time.time()
        self._recent.append((visit.number, now, fields))
        if fields["repairs"]:
            if not self._minutes or self._minutes[-1][0] != int(now // 60):
                self._minutes.append((int(now // 60), Counter()))
            self._minutes[-1][1].update((model_label, repair) for repair in fields["repairs"])
        if isinstance(visit.mender, RecordingMender):
            self.captures[visit.number] = visit.mender
            while (
                len(self.captures) > MOST_CAPTURES or sum(c.size for c in self.captures.values()) > MOST_CAPTURED_BYTES
            ):
                self.captures.popitem(last=False)

    def state(self, visits: Iterable[Visit], routing: Routing, engines: Iterable[ManagedEngine]) -> JsonObject:
        targets = (routing.default, *(target for _, target in routing.own_targets))
        return {
            "now": time.time(),
            "inspect": routing.settings.inspect,
            "explanations": {str(repair): text for repair, text in EXPLANATIONS.items()} | _INVALID_TEXT,
            "live": [_live(visit) for visit in islice(visits, _LISTED)],
            "recent": [
                {"id": number, "at": at, "captured": number in self.captures, **fields}
                for number, at, fields in reversed(self._recent)
            ],
            "counts": [
                {"minute": minute, "model": model, "repair": repair, "count": count}
                for minute, counts in self._minutes
                for (model, repair), count in counts.items()
            ],
            "engines": [
                *({"name": target.url, "state": target.state} for target in targets if target and target.url),
                *map(_engine, engines),
            ],
        }


def _live(visit: Visit) -> JsonObject:
    elapsed = round((time.monotonic() - visit.began) * 1000)
    return {
        "id": visit.number,
        "path": visit.path[:200],
        "model": visit.model,
        "ms": elapsed,
        "repairs": visit.repairs(),
    }


def _engine(engine: ManagedEngine) -> JsonObject:
    layers = engine.running.child.gpu_layers if engine.running else 0
    return {
        "name": engine.name,
        "state": engine.state,
        "restarts": engine.restarts,
        "requests": engine.leases,
        "gpu_layers": layers,
    }
