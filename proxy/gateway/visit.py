"""One request's passage through the gateway."""

import asyncio
import time
from dataclasses import dataclass

from aiohttp import web

from proxy.gateway.downstream import Downstream
from proxy.gateway.routing import Routing
from proxy.protocols.mender import Mender
from proxy.wire.failure import Failure


@dataclass(slots=True, eq=False)
class Visit:
    number: int
    request: web.BaseRequest
    path: str  # in normal form
    routing: Routing  # a reload does not reach a request that has begun
    task: "asyncio.Task[object]"
    began: float
    endpoint: str = "other"
    model: str = ""
    status: int = 0
    body_size: int = 0
    replaced_text: bool = False
    mender: Mender | None = None
    downstream: Downstream | None = None
    relayed: web.StreamResponse | None = None  # a passed-through response that has begun
    failure: Failure | None = None
    interruption: Failure | None = None
    first_token: float | None = None
    patience: float | None = None  # how long the engine may stay silent, while we wait on it
    heard: bool = False  # from the engine, since the last sweep; a flag is cheaper per token than a clock
    heard_at: float = 0

    def repairs(self) -> list[str]:
        names = [str(repair) for repair in self.mender.ledger.counts] if self.mender else []
        return ["invalid_text", *names] if self.replaced_text else names

    def wait_for_engine(self, patience: float | None) -> None:
        self.patience, self.heard_at = patience, time.monotonic()

    def interrupt(self, failure: Failure) -> None:
        """End the request with `failure`, whatever it is waiting for."""
        if self.interruption is None:
            self.interruption = failure
            self.task.cancel()
