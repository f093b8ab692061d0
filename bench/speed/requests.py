"""What reading, translating and mending an agent's request costs, as a ratio to parsing and writing it with orjson.

python -m bench.speed.requests
"""

import timeit

import orjson

from bench.speed.agent_requests import agent_request
from proxy.exchange.engine_info import EngineInfo
from proxy.exchange.exchange import Exchange
from proxy.protocols.apis import APIS
from proxy.repairs.profile import Profile
from proxy.repairs.request.quirks import Quirk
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


def microseconds(work):
    return min(timeit.repeat(work, number=10, repeat=15)) * 1e5


def row(endpoint, turns):
    body = speech.dump(agent_request(endpoint, turns))
    bare, cells = microseconds(lambda: orjson.dumps(orjson.loads(body))), []
    for protocol, lessons in WAYS.values():
        setting = Profile(protocol=protocol), EngineInfo(lessons=lessons)
        cost = microseconds(lambda setting=setting: Exchange(APIS[endpoint], parse_request(body), body).start(*setting))
        cells.append(f"{cost / bare:.1f}")
    return f"| {endpoint} | {len(body) // 1000} kB | {bare:.0f} | {' | '.join(cells)} |"


if __name__ == "__main__":
    print(f"| Protocol | Size | orjson, µs | {' | '.join(WAYS)} |\n|---|--:|--:|--:|--:|--:|")
    for turns in (0, 200):
        for endpoint in speech.CHAT_STYLE:
            print(row(endpoint, turns))
