from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, ClassVar

from proxy.protocols.chunks import ChunkEncoder, merge, write_text
from proxy.protocols.whole_calls import CallJoiner
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import CallStart, Finish, Logprobs, Piece, Reason, Reasoning, Text, Usage
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.events import Event


class OllamaEncoder(ChunkEncoder):
    """Writes the lines of `/api/chat` and `/api/generate`."""

    plain_keys = frozenset(("model", "created_at", "message", "role"))
    finish_words: ClassVar[Mapping[Reason, str]] = {
        "stop": "stop",
        "length": "length",
        "tool_calls": "stop",
        "content_filter": "stop",
    }
    other_endings = ("load", "unload")

    def __init__(self, context: Context, *, chats: bool) -> None:
        super().__init__(context)
        self._chats = chats
        self._calls = CallJoiner()
        self._first_piece_at: float | None = None

    def write_keep_alive(self) -> bool:
        self.events.append(Event(self._blank(0)))  # the Python client throws on a blank line
        return True

    def assemble(self) -> Any:
        whole: JsonObject = {}
        for event in self.events:
            merge(whole, as_object(event.value))
        return whole

    @cached_property
    def _created_at(self) -> str:
        return datetime.fromtimestamp(self._context.request.now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def _parts(self, chunk: Any) -> list[JsonObject]:
        return [chunk]

    def _blank(self, choice: int) -> JsonObject:
        model = self._envelope.get("model") or self._context.request.model
        line = {"model": model, "created_at": self._envelope.get("created_at") or self._created_at, "done": False}
        if self._chats:
            return line | {"message": {"role": "assistant", "content": ""}}
        return line | {"response": ""}

    def _says_nothing(self, chunk: Any, parts: list[JsonObject]) -> bool:
        return super()._says_nothing(chunk, [chunk["message"]] if self._chats else [])

    def _write_part(self, event: Event, part: JsonObject, pieces: list[Piece]) -> None:
        message = part["message"] if self._chats else part
        if self._first_piece_at is None and any(type(piece) in (Text, Reasoning, CallStart) for piece in pieces):
            self._first_piece_at = self._context.request.elapsed()
        calls = []
        unusable = []
        for start, arguments in self._calls.feed(pieces):
            if call := self._call(start, arguments):
                calls.append(call)
            else:
                unusable.append(Text(f"{start.name} {arguments}"))
        for piece in pieces:
            if type(piece) is Logprobs and not piece.event:
                event.set(part, "logprobs", piece.entries)
        write_text(event, message, "thinking", pieces, Reasoning)
        write_text(event, message, "content" if self._chats else "response", [*pieces, *unusable], Text)
        if calls:
            event.set(message, "tool_calls", calls)
        elif message.get("tool_calls"):
            event.remove(message, "tool_calls")

    def _call(self, start: CallStart, text: str) -> JsonObject | None:
        """This protocol can carry only an object as arguments."""
        source = start.source or {"function": {"index": start.index}}
        function = as_object(source.get("function")) | {"name": start.name}
        if self._context.allows(Repair.ARGUMENTS) or not start.source:
            function["arguments"] = codec.object_in(text)
            if function["arguments"] is None:
                self._context.count(Repair.ARGUMENTS)
                return None
        return source | ({"id": start.id} if start.id else {}) | {"function": function}

    def _write_finish(self, event: Event, part: JsonObject, finish: Finish | None) -> None:
        if finish and not finish.verbatim:
            event.set(part, "done", True)
            event.set(part, "done_reason", self._word(finish))
        elif not finish and (part.get("done") or part.get("done_reason")):
            event.set(part, "done", False)
            event.remove(part, "done_reason")

    def _write_usage(self, event: Event | None, usage: Usage) -> None:
        """The counts belong on the last line. It is still here, since a finish is held until the usage has come."""
        if event := event or next(reversed(self.events), None):
            event.set(event.value, "prompt_eval_count", usage.input or 0)
            event.set(event.value, "eval_count", usage.output or 0)
            if "total_duration" not in event.value:
                event.value |= self._durations()
                event.raw = None

    def _durations(self) -> dict[str, int]:
        """Apps divide the counts by these. Without a stream we can't tell the reading from the writing."""
        request = self._context.request
        total = request.elapsed()
        reading = (self._first_piece_at or 0) if request.stream else 0
        seconds = {"total": total, "load": 0, "prompt_eval": reading or total, "eval": total - reading}
        return {f"{name}_duration": max(1, int(value * 1e9)) for name, value in seconds.items()}
