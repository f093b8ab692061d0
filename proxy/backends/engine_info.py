"""What is known about the engine that serves one model."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from proxy.repairs.request.limitations import Limitation, Limitations

Continuation = Literal["none", "exact", "trimmed"]  # `trimmed` drops white space at the end of the message


class Refusal(NamedTuple):
    """A limitation that only a refusal has shown, and a digest of the very value that was refused."""

    limitation: Limitation
    digest: str


class Growth(NamedTuple):
    """About an engine whose context is as large as each request says."""

    weights: str  # models that share them also share one context
    smallest: int | None  # what the model is loaded with if no request says more
    trained: int | None


@dataclass(frozen=True, slots=True)
class EngineInfo:
    """An exchange works from one such value, whatever is learned while it runs."""

    kind: str = "unknown"  # the name of its backend
    is_local: bool = False  # on this machine or a private network
    context_size: int | None = None
    continuation: Continuation = "none"  # how it goes on from an assistant message
    limitations: Limitations = frozenset()  # those that hold for every request
    missing_apis: frozenset[str] = frozenset()
    refusals: frozenset[Refusal] = frozenset()  # of earlier requests with this request's key
    growth: Growth | None = None
