"""What we know of each engine's prompt cache, and the requests of our own that fill it."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from proxy.backends.engine_info import EngineInfo
from proxy.backends.registry import BACKENDS
from proxy.engines.prober import TROUBLE, Prober
from proxy.exchange.conversations import Conversation, Conversations
from proxy.tasks import spawn
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object

Remedy = Literal["recall", "history", "opening"]
CountRemedy = Callable[[Remedy, int], None]  # with the tokens that were read for it

_PAUSE = 0.15  # seconds; an agent that goes on by itself has come back by then
_LONGEST_READING = 3600.0


class PromptCache:
    """One engine's."""

    def __init__(self, count: CountRemedy) -> None:
        self.count = count
        self.latest: Conversation | None = None
        self.recall_helps = True  # it only harms an engine that keeps no prompts beside its slots
        self.requests = 0  # of clients, now
        self._reading: asyncio.Task[None] | None = None

    def __enter__(self) -> None:
        """A client's request is inside."""
        self.give_way()
        self.requests += 1

    def __exit__(self, *_: object) -> None:
        self.requests -= 1

    def give_way(self) -> None:
        if self._reading:
            self._reading.cancel()
            self._reading = None

    def read_ahead(self, remedy: Remedy, chat: JsonObject, prober: Prober, engine: EngineInfo) -> None:
        """`chat` is the request up to the next user message."""
        if not self.requests:
            self.give_way()
            self._reading = spawn(self._read(remedy, chat, prober, engine), "the reading ahead")

    async def _read(self, remedy: Remedy, chat: JsonObject, prober: Prober, engine: EngineInfo) -> None:
        await asyncio.sleep(_PAUSE)
        with contextlib.suppress(*TROUBLE):
            question = await prober.run(BACKENDS[engine.kind].reading_ahead(chat, engine))
            if question is None:
                return
            tokens = 0
            patient = replace(prober, timeout=_LONGEST_READING)
            try:
                async with patient.request(question.path, codec.dumps(question.body)) as response:
                    async for line in response.content:
                        tokens = _tokens_read(line) or tokens
            except ValueError:
                pass  # the last event repeats the prompt, which may be too long a line
            finally:
                self.count(remedy, tokens)


class PromptCaches:
    def __init__(self, count: CountRemedy) -> None:
        self.conversations = Conversations()
        self.on_first_request: Callable[[JsonObject], None] | None = None  # of each conversation
        self._count = count
        self._by_engine: dict[object, PromptCache] = {}

    def of(self, engine: object) -> PromptCache:
        if engine not in self._by_engine:
            self._by_engine[engine] = PromptCache(self._count)
        return self._by_engine[engine]

    def close(self) -> None:
        for cache in self._by_engine.values():
            cache.give_way()


def _tokens_read(line: bytes) -> int:
    event = codec.object_in(line.removeprefix(b"data: ").decode(errors="replace")) or {}
    progress = as_object(event.get("prompt_progress"))
    return (as_int(progress.get("processed")) or 0) - (as_int(progress.get("cache")) or 0)
