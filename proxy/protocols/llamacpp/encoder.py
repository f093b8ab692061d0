from collections.abc import Mapping
from typing import Any, ClassVar

from proxy.protocols.chunks import ChunkEncoder, merge, write_text
from proxy.repairs.pieces import Finish, Piece, Reason, Text, Usage
from proxy.wire.codec import JsonObject, as_int, as_objects
from proxy.wire.events import Event


class LlamaCppEncoder(ChunkEncoder):
    plain_keys = frozenset(("index", "id_slot", "tokens_predicted", "tokens_evaluated"))
    finish_words: ClassVar[Mapping[Reason, str]] = {
        "stop": "eos",
        "length": "limit",
        "tool_calls": "eos",
        "content_filter": "eos",
    }
    other_endings = ("word",)

    def assemble(self) -> Any:
        choices: dict[int, JsonObject] = {}
        for part in (part for event in self.events for part in self._parts(event.value)):
            merge(choices.setdefault(as_int(part.get("index")) or 0, {}), part)
        wholes = [choices[index] for index in sorted(choices)]
        return wholes if len(wholes) > 1 else wholes[0]

    def _parts(self, chunk: Any) -> list[JsonObject]:
        return as_objects(chunk if type(chunk) is list else [chunk])

    def _blank(self, choice: int) -> JsonObject:
        return {"index": choice, "content": "", "stop": False}

    def _write_part(self, event: Event, part: JsonObject, pieces: list[Piece]) -> None:
        write_text(event, part, "content", pieces, Text)

    def _write_finish(self, event: Event, part: JsonObject, finish: Finish | None) -> None:
        if finish and not finish.verbatim:
            event.set(part, "stop_type", self._word(finish))
        if "stop" in part or (finish and not finish.verbatim):
            event.set(part, "stop", finish is not None)

    def _write_usage(self, event: Event | None, usage: Usage) -> None:
        event = event or self.events[-1]
        for part in self._parts(event.value):
            event.set(part, "tokens_evaluated", usage.input or 0)
            event.set(part, "tokens_predicted", usage.output or 0)
