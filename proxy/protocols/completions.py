"""OpenAI's `/v1/completions`, and the envelope that chat shares with it."""

from typing import Any, ClassVar

from proxy.protocols.base import Protocol
from proxy.protocols.chunks import ChunkProtocol
from proxy.protocols.llamacpp import LlamaCppCompletion
from proxy.protocols.merging import merge
from proxy.repairs.ledger import Repair
from proxy.repairs.pieces import Finish
from proxy.wire.codec import JsonObject, as_int, as_objects, as_text
from proxy.wire.events import Event, Signal, Taken

_ENVELOPE = ("id", "object", "created", "model", "system_fingerprint", "service_tier")


class Completions(ChunkProtocol):
    raw: ClassVar = True
    text_key = "text"
    plain_keys = frozenset((*_ENVELOPE, "choices", "index", "delta"))
    finish_words: ClassVar[dict[Finish, str]] = {"stop": "stop", "length": "length", "tool_calls": "tool_calls"}
    other_endings = ("content_filter", "function_call")
    whole_object: ClassVar = "text_completion"
    chunk_object: ClassVar = "text_completion"
    id_prefix: ClassVar = "cmpl-"

    @classmethod
    def for_first_value(cls, value: Any) -> type[Protocol]:
        # Without /v1, llama-server answers this path in its own shape.
        first = value[0] if isinstance(value, list) and value else value
        is_native = cls.raw and isinstance(first, dict) and "choices" not in first and "content" in first
        return LlamaCppCompletion if is_native else cls

    def passes(self, value: Any, name: bytes | None) -> Taken:
        (choice,) = value["choices"]
        if choice.get("finish_reason") is not None or value["object"] != "text_completion" or self._tail or name:
            return False
        return type(text := choice["text"]) is str and self.turns[choice["index"]].content.passes(text)

    def assemble(self) -> Any:
        chunks = [event.value for event in self.out if isinstance(event.value, dict)]
        if not self.streams:
            return chunks[-1]
        whole: JsonObject = {}
        choices: dict[int, JsonObject] = {}
        for chunk in chunks:
            for choice in as_objects(chunk.pop("choices", None)):
                merge(choices.setdefault(choice.get("index", 0), {}), choice)
            whole |= {key: item for key, item in chunk.items() if item is not None}
        return whole | {"object": self.whole_object, "choices": [choices[index] for index in sorted(choices)]}

    def _parts(self, event: Event) -> list[JsonObject] | None:
        value = event.value
        if not isinstance(value, dict) or ("choices" not in value and not (value.get("usage") or "id" in value)):
            return None if self._ledger.note(Repair.FRAMING) else []  # such as a ping, on which SDKs throw
        if event.name and self._ledger.note(Repair.FRAMING):
            event.name = event.raw = None
        self._mend(event, value, "object", self.chunk_object if self.streams else self.whole_object)
        parts = as_objects(value.get("choices"))
        self._mend(event, value, "choices", parts)
        for part in parts:
            if part.get("finish_reason") == "":
                self._unfinish(event, part)
        return parts

    def _index(self, event: Event, part: JsonObject) -> int:
        index = as_int(part.get("index"))
        if index is None:
            index = next(place for place, other in enumerate(event.value["choices"]) if other is part)
            self._mend(event, part, "index", index)
        return index

    def _blank(self, index: int) -> tuple[Event, JsonObject]:
        part = {"index": index, self.text_key: self._no_text(), "finish_reason": None}
        own = {"id": self._new_id(self.id_prefix), "created": self._ask.now, "model": self._ask.model}
        envelope = own | {key: self._latest[key] for key in _ENVELOPE if key in self._latest}
        return Event(envelope | {"object": self.chunk_object, "choices": [part]}), part

    def _no_text(self) -> Any:
        return ""

    def _is_final(self, part: JsonObject) -> bool:
        return bool(part.get("finish_reason")) or not self.streams

    def _word(self, part: JsonObject) -> str | None:
        word = part.get("finish_reason")
        return as_text(word.get("type") if isinstance(word, dict) else word) or None

    def _write_finish(self, event: Event, part: JsonObject, word: str | None) -> None:
        self._set(event, part, "finish_reason", word)

    def _unfinish(self, event: Event, part: JsonObject) -> None:
        self._mend(event, part, "finish_reason", None, Repair.FINISH)

    def _terminate(self, terminator: Event | None) -> None:
        if self.streams and (terminator or self._ledger.note(Repair.FRAMING)):
            self.out.append(terminator or Event(Signal.DONE))
