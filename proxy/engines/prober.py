"""The one client for questions to an engine, whoever asks them."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import aiohttp

from proxy.backends.errors import says_it_is_loading
from proxy.backends.identity import Identity
from proxy.backends.questions import LIST, Asking, Question
from proxy.protocols.errors import read_error
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object

T = TypeVar("T")

LONGEST_LOAD = 600.0  # seconds

_LARGEST_ANSWER = 64 << 20


class Refused(Exception):
    """The engine wants other credentials, or is not ready."""

    def __init__(self, status: int, *, is_loading: bool) -> None:
        super().__init__(f"the engine answered {status}")
        self.status = status
        self.is_loading = is_loading


TROUBLE = (aiohttp.ClientError, TimeoutError, Refused)


@dataclass(frozen=True)
class Prober:
    """Carries out a backend's questions over HTTP."""

    session: aiohttp.ClientSession
    url: str
    headers: dict[str, str]
    options: dict[str, Any]  # for aiohttp, such as `ssl`
    query: str = ""
    timeout: float = 20

    def at(self, identity: Identity | None) -> "Prober":
        """Return the prober for the engine itself, where something stands in front of it."""
        if identity is None:
            return self
        return replace(self, url=self.url + identity.prefix, query=identity.query)

    def request(
        self, path: str, body: bytes | None = None
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """GET, or POST `body`, which vLLM reads only if it is labelled as JSON."""
        headers = self.headers if body is None else self.headers | {"Content-Type": "application/json"}
        query = "" if "?" in path else self.query
        return self.session.request(
            "GET" if body is None else "POST",
            self.url + path + query,
            data=body,
            headers=headers,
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
            value = codec.loads(data)
        except ValueError:
            return response.status, {}
        return response.status, {LIST: value} if isinstance(value, list) else as_object(value)

    async def ask(self, path: str, body: JsonObject | None = None) -> JsonObject:
        """Return the answer, or `{}` if the engine has none. Raises TROUBLE."""
        status, answer = await self.send(path, body)
        if status in (401, 403, 503):
            raise Refused(status, is_loading=says_it_is_loading(read_error(answer, status)))
        return answer if status == 200 else {}

    async def answer(self, question: Question) -> JsonObject:
        """Raises TROUBLE."""
        if question.wants_headers:
            async with self.request(question.path) as response:
                return {name.lower(): value for name, value in response.headers.items()}
        prober = replace(self, timeout=LONGEST_LOAD) if question.may_load else self
        return await prober.ask(question.path, question.body)

    async def run(self, asking: Asking[T]) -> T:
        """Raises TROUBLE."""
        try:
            question = next(asking)
            while True:
                question = asking.send(await self.answer(question))
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
