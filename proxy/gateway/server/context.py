"""One request's passage through the gateway."""

import asyncio
import time
from dataclasses import dataclass, field

from aiohttp import web

from proxy.config.settings import Settings
from proxy.engines.managed import ManagedEngine
from proxy.exchange.exchange import Exchange
from proxy.gateway.routing import Routing
from proxy.protocols.apis import normal_path
from proxy.wire.failure import Failure


@dataclass(slots=True)
class PromptUse:
    """What the engine had to read. None is not known."""

    tokens: int | None = None
    cached: int | None = None
    conversation: int | None = None
    earlier_request: int | None = None  # of that conversation
    read_again: int | None = None  # tokens of the earlier prompt
    cause: str | None = None  # of that; it names a place, and quotes no text


@dataclass(slots=True)
class Record:
    """What the log, the metrics and the inspector are told. The request's own task writes it."""

    endpoint: str = "other"
    model: str = ""
    status: int = 0
    replaced_text: bool = False
    exchange: Exchange | None = None
    failure: Failure | None = None
    first_token: float | None = None  # seconds from the request's arrival
    tokens_per_second: float | None = None  # while the engine wrote
    prompt: PromptUse = field(default_factory=PromptUse)

    def repairs(self) -> list[str]:
        names = list(map(str, self.exchange.repairs)) if self.exchange else []
        return ["invalid_text", *names] if self.replaced_text else names


@dataclass(slots=True)
class EngineWait:
    """The request's wait for the engine's next byte, which the sweeper times."""

    is_waiting: bool = False
    timeout: float | None = None
    heard: bool = False  # since the last sweep; a flag is cheaper per token than a clock
    heard_at: float = 0
    engine: ManagedEngine | None = None

    def begin(self, timeout: float | None) -> None:
        self.is_waiting = True
        self.timeout = timeout
        self.heard_at = time.monotonic()

    def end(self) -> None:
        self.is_waiting = False


@dataclass(slots=True, eq=False)
class RequestContext:
    """What every handler of one request shares."""

    number: int
    request: web.BaseRequest
    path: str  # in normal form
    routing: Routing  # a reload does not reach a request that has been routed
    task: "asyncio.Task[object]"
    began: float
    record: Record = field(default_factory=Record)
    wait: EngineWait = field(default_factory=EngineWait)
    client_key: str = field(default="", repr=False)  # whose request this is
    body_size: int = 0  # written by the budget
    response: web.StreamResponse | None = None  # once its head has gone out
    interruption: Failure | None = None

    @property
    def settings(self) -> Settings:
        return self.routing.settings

    @property
    def passes_key(self) -> bool:
        """If we have keys of our own, the client's is one of those."""
        return self.routing.passes_keys

    def move_to(self, request: web.BaseRequest) -> None:
        """Go on as the same request on another path."""
        self.request = request
        self.path = normal_path(request.raw_path)

    def interrupt(self, failure: Failure) -> None:
        """End the request with `failure`, whatever it is waiting for."""
        if self.interruption is None:
            self.interruption = failure
            self.task.cancel()
