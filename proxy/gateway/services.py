"""The parts of the gateway that outlive a request and a reload."""

from dataclasses import dataclass

from proxy.engines.discovery import Discovery
from proxy.gateway.cors import CorsMemory
from proxy.gateway.gate import Budget
from proxy.gateway.upstream import Upstream


@dataclass(frozen=True)
class Services:
    upstream: Upstream
    discovery: Discovery
    budget: Budget
    cors: CorsMemory
    seed: str  # differs between processes, so replicas never make the same id
