from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from proxy.protocols.chunks import ChunkEncoder, merge
from proxy.repairs.pieces import End, Finish, Reason, Usage
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects
from proxy.wire.events import Event, Signal

_ENVELOPE = ("id", "object", "created", "model", "system_fingerprint", "service_tier")


class ChoicesEncoder(ChunkEncoder):
    """Writes the envelope that chat and completions share."""

    plain_keys = frozenset((*_ENVELOPE, "choices", "index", "delta"))
    finish_words: ClassVar[Mapping[Reason, str]] = {
        "stop": "stop",
        "length": "length",
        "tool_calls": "tool_calls",
        "content_filter": "content_filter",
    }
    other_endings = ("content_filter", "function_call")
    chunk_object: ClassVar[str]
    whole_object: ClassVar[str]
    id_prefix: ClassVar[str]

    def assemble(self) -> Any:
        whole: JsonObject = {}
        choices: dict[int, JsonObject] = {}
        for chunk in (event.value for event in self.events if isinstance(event.value, dict)):
            for choice in as_objects(chunk.pop("choices", None)):
                merge(choices.setdefault(as_int(choice.get("index")) or 0, {}), choice)
            whole |= {key: item for key, item in chunk.items() if item is not None or key not in whole}
        return whole | {"object": self.whole_object, "choices": [choices[index] for index in sorted(choices)]}

    @abstractmethod
    def _no_text(self) -> JsonObject: ...

    def _parts(self, chunk: Any) -> list[JsonObject]:
        return chunk["choices"]  # type: ignore[no-any-return]

    def _blank(self, choice: int) -> JsonObject:
        return self._chunk([{"index": choice, **self._no_text(), "finish_reason": None}])

    def _chunk(self, parts: list[JsonObject]) -> JsonObject:
        request = self._context.request
        own = {"id": self._new_id(self.id_prefix), "created": request.now, "model": request.model}
        envelope = {key: self._envelope[key] for key in _ENVELOPE if key in self._envelope}
        return own | envelope | {"object": self.chunk_object, "choices": parts}

    def _write_finish(self, event: Event, part: JsonObject, finish: Finish | None) -> None:
        if finish and not finish.verbatim:
            event.set(part, "finish_reason", self._word(finish))
        elif not finish and part.get("finish_reason"):
            event.set(part, "finish_reason", None)

    def _write_usage(self, event: Event | None, usage: Usage) -> None:
        if event is None and not self._context.request.wants_usage:
            return
        if event is None:
            event = Event(self._chunk([]))
            self.events.append(event)
        given = usage.input or 0
        used = usage.output or 0
        counts = {"prompt_tokens": given, "completion_tokens": used, "total_tokens": given + used}
        details = {"prompt_tokens_details": {"cached_tokens": usage.cached}} if usage.cached is not None else {}
        event.set(event.value, "usage", as_object(event.value.get("usage")) | counts | details)

    def _write_end(self, end: End) -> None:
        self.events.append(end.event or Event(Signal.DONE))
