"""The one client for questions to an engine, whoever asks them."""

import contextlib
from dataclasses import dataclass
from typing import Any, TypeVar

import aiohttp

from proxy.exchange.engine_info import Asking
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object

T = TypeVar("T")

_LARGEST_ANSWER = 64 << 20


class Refused(Exception):
    """The engine wants other credentials, or is not ready."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the engine answered {status}")
        self.status = status


TROUBLE = (aiohttp.ClientError, TimeoutError, Refused)


@dataclass(frozen=True)
class Prober:
    session: aiohttp.ClientSession
    url: str
    headers: dict[str, str]
    options: dict[str, Any]  # for aiohttp, such as `ssl`
    query: str = ""
    timeout: float = 20

    def request(
        self, path: str, body: bytes | None = None
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """GET, or POST `body`, which vLLM reads only if it is labelled as JSON."""
        return self.session.request(
            "GET" if body is None else "POST",
            self.url + path + self.query,
            data=body,
            headers=self.headers if body is None else self.headers | {"Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(total=self.timeout),
            allow_redirects=False,
            **self.options,
        )

    async def send(self, path: str, body: JsonObject | None = None) -> tuple[int, JsonObject]:
        async with self.request(path, None if body is None else codec.dumps(body)) as response:
            data = bytearray()
            while len(data) < _LARGEST_ANSWER and (piece := await response.content.readany()):
                data += piece
        try:
            return response.status, as_object(codec.loads_fast(data))
        except ValueError:
            return response.status, {}

    async def ask(self, path: str, body: JsonObject | None = None) -> JsonObject:
        """Return the answer, or `{}` if the engine has none. Raises TROUBLE."""
        status, answer = await self.send(path, body)
        if status in (401, 403, 503):
            raise Refused(status)
        return answer if status == 200 else {}

    async def run(self, asking: Asking[T]) -> T:
        """Raises TROUBLE."""
        try:
            question = next(asking)
            while True:
                question = asking.send(await self.ask(*question))
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
