"""The engine decides which web pages may read its answers. We repeat its word on the responses that we begin."""

from collections.abc import Mapping

from aiohttp import web

_HEADERS = ("Access-Control-Allow-Origin", "Access-Control-Allow-Credentials")
_REMEMBERED_ORIGINS = 64


class CorsMemory:
    def __init__(self) -> None:
        self._granted: dict[str, dict[str, str]] = {}

    def learn(self, request: web.BaseRequest, answer: Mapping[str, str]) -> None:
        if origin := request.headers.get("Origin"):
            self._granted.pop(origin, None)
            self._granted[origin] = {name: answer[name] for name in _HEADERS if name in answer}
            if len(self._granted) > _REMEMBERED_ORIGINS:
                del self._granted[next(iter(self._granted))]

    def headers_for(self, request: web.BaseRequest) -> dict[str, str]:
        return self._granted.get(request.headers.get("Origin", ""), {})
