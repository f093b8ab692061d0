"""For the protocols in which a result may name its call's id, or its tool, or nothing."""

from collections import defaultdict, deque
from typing import Any

from proxy.wire.codec import JsonObject


class OpenCalls:
    """The calls of one turn, in chat form, that have no result yet."""

    def __init__(self, calls: list[JsonObject]) -> None:
        self.calls = calls
        self._answered: set[int] = set()
        self._places: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
        for place, call in enumerate(calls):
            for sign in _signs(call["id"], call["function"]["name"]):
                self._places[sign].append(place)

    def answer(self, call_id: Any, name: Any) -> Any:
        """Return the id of the call that fits best, or else the one that was given."""
        for sign in _signs(call_id, name):
            places = self._places[sign]
            while places:
                place = places.popleft()
                if place not in self._answered:
                    self._answered.add(place)
                    return self.calls[place]["id"]
        return call_id


def _signs(call_id: Any, name: Any) -> tuple[tuple[str, str], ...]:
    return ("id", repr(call_id)), ("name", repr(name)), ("any", "")
