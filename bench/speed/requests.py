"""What reading, translating and mending an agent's request costs, as a ratio to parsing and writing it with orjson.

python -m bench.speed.requests
"""

import statistics
import timeit
from functools import partial

import orjson

from bench.speed.agent_requests import agent_request
from proxy.backends.engine_info import EngineInfo
from proxy.exchange.exchange import Exchange
from proxy.protocols.apis import APIS
from proxy.repairs.profile import Profile
from proxy.repairs.request.limitations import Quirk
from proxy.wire.request_text import parse_request
from tests.support import speech

STRICT_TEMPLATE = frozenset(
    (Quirk.ONE_SYSTEM_MESSAGE, Quirk.NO_LATE_SYSTEM, Quirk.ALTERNATES, Quirk.NINE_CHARACTER_IDS)
)
WAYS = {
    "As it is": ("native", frozenset()),
    "Translated": ("chat", frozenset()),
    "Translated and mended": ("chat", STRICT_TEMPLATE),
}


def ratio(work, bare):
    """They take turns, since the machine's speed drifts."""
    return statistics.median(timeit.timeit(work, number=5) / timeit.timeit(bare, number=5) for _ in range(31))


def row(endpoint, turns):
    body = speech.dump(agent_request(endpoint, turns))
    cells = []

    def start(protocol, limitations):
        exchange = Exchange(APIS[endpoint], parse_request(body), body)
        exchange.start(Profile(protocol=protocol), EngineInfo(limitations=limitations))

    for way in WAYS.values():
        cells.append(f"{ratio(partial(start, *way), lambda: orjson.dumps(orjson.loads(body))):.1f}")
    return f"| {endpoint} | {len(body) // 1000} kB | {' | '.join(cells)} |"


if __name__ == "__main__":
    print(f"| Protocol | Size | {' | '.join(WAYS)} |\n|---|--:|--:|--:|--:|")
    for turns in (0, 200):
        for endpoint in speech.CHAT_STYLE:
            print(row(endpoint, turns))
