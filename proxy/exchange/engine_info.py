"""What is known about the engine that serves one model."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from proxy.repairs.request.quirks import Lessons
from proxy.wire.codec import JsonObject

T = TypeVar("T")

Kind = Literal["llama-server", "ollama", "vllm", "sglang", "llama-cpp-python", "llama-swap", "unknown"]
Continuation = Literal["none", "exact", "trimmed"]  # `trimmed` drops white space at the end of the message

ENGINES: tuple[Kind, ...] = ("llama-server", "ollama", "vllm", "sglang", "llama-cpp-python")


class Question(NamedTuple):
    """A POST that generates nothing. Its answer is `{}` if the engine gives none."""

    path: str
    body: JsonObject


Asking = Generator[Question, JsonObject, T]


@dataclass(slots=True)
class EngineInfo:
    """Discovery fills it in, and exchanges add the last two as the engine's refusals teach them."""

    kind: Kind = "unknown"
    is_local: bool = False  # on this machine or a private network
    context_size: int | None = None
    continuation: Continuation = "none"  # how it goes on from an assistant message
    lessons: Lessons = frozenset()
    missing_apis: frozenset[str] = field(default_factory=frozenset)

    @property
    def can_count(self) -> bool:
        return self.kind in ("llama-server", "vllm", "sglang")
