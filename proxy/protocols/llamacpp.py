"""llama.cpp's own `/completion`."""

from typing import Any, ClassVar

from proxy.protocols.chunks import Choice, ChunkProtocol
from proxy.protocols.merging import merge
from proxy.repairs.ledger import Repair
from proxy.repairs.pieces import Finish, Piece
from proxy.wire.codec import JsonObject, as_objects, as_text
from proxy.wire.events import Event, Taken


class LlamaCppCompletion(ChunkProtocol):
    raw: ClassVar = True
    text_key = "content"
    plain_keys = frozenset(("index", "id_slot", "tokens_predicted", "tokens_evaluated"))
    finish_words: ClassVar[dict[Finish, str]] = {"stop": "eos", "length": "limit", "tool_calls": "eos"}
    other_endings = ("word",)

    def passes(self, value: Any, name: bytes | None) -> Taken:
        if value["stop"] or self._tail or type(text := value["content"]) is not str:
            return False
        return self.turns[value.get("index", 0)].content.passes(text)

    def assemble(self) -> Any:
        if not self.streams:
            return self.out[-1].value
        choices: dict[int, JsonObject] = {}
        for event in self.out:
            if isinstance(event.value, dict):
                merge(choices.setdefault(event.value.get("index", 0), {}), event.value)
        wholes = [choices[index] for index in sorted(choices)]
        return wholes if len(wholes) > 1 else wholes[0]

    def _parts(self, event: Event) -> list[JsonObject] | None:
        return as_objects(event.value if isinstance(event.value, list) else [event.value]) or None

    def _write(self, event: Event, choice: Choice, part: JsonObject, pieces: list[Piece]) -> None:
        if self.streams and "stop" not in part:
            self._mend(event, part, "stop", False)
        # With `response_fields`, the client may have asked for no text.
        if pieces or "content" in part or self.streams:
            super()._write(event, choice, part, pieces)

    def _blank(self, index: int) -> tuple[Event, JsonObject]:
        part = {"index": index, "content": "", "stop": False}
        return Event(part), part

    def _is_final(self, part: JsonObject) -> bool:
        return bool(part.get("stop")) or not self.streams

    def _word(self, part: JsonObject) -> str | None:
        # Before `stop_type`, there was a flag for each kind of stop.
        return as_text(part.get("stop_type")) or ("limit" if part.get("stopped_limit") else "eos")

    def _write_finish(self, event: Event, part: JsonObject, word: str | None) -> None:
        if part.get("stop") is False or word != self._word(part):
            self._set(event, part, "stop", True)
            self._set(event, part, "stop_type", word)

    def _unfinish(self, event: Event, part: JsonObject) -> None:
        self._mend(event, part, "stop", False, Repair.FINISH)
