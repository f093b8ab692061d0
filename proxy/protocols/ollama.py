"""Ollama's `/api/generate` and `/api/chat`."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from proxy.protocols.chunks import Choice, ChunkProtocol, joined
from proxy.protocols.merging import merge
from proxy.repairs.ledger import Repair
from proxy.repairs.pieces import Arguments, CallEnd, CallStart, Finish, Fragment, Piece, Reasoning, Text
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text
from proxy.wire.events import Event, Instead, Style, Taken
from proxy.wire.failure import Failure


class OllamaGenerate(ChunkProtocol):
    style: ClassVar = Style.NDJSON
    raw: ClassVar = True
    streams_by_default: ClassVar = True
    text_key = "response"
    plain_keys = frozenset(("model", "created_at"))
    finish_words: ClassVar[dict[Finish, str]] = {"stop": "stop", "length": "length", "tool_calls": "stop"}
    other_endings = ("load", "unload")

    @staticmethod
    def error_body(failure: Failure) -> JsonObject:
        return {"error": failure.message}

    @staticmethod
    def is_valid_error(value: Any) -> bool:
        return bool(as_text(as_object(value).get("error")))

    def passes(self, value: Any, name: bytes | None) -> Taken:
        if value["done"] is not False or self._tail or "done_reason" in value:
            return False
        said, turn = self._valid_message(value), self.turns[0]
        text, thought = said[self.text_key], said.get("thinking")
        if thought:
            return not text and type(thought) is str and turn.thoughts is not None and turn.thoughts.passes(thought)
        return type(text) is str and turn.content.passes(text, may_move=True)

    def keep_alive(self) -> Event | None:
        return self._blank(0)[0]  # the Python client throws on a blank line

    def assemble(self) -> Any:
        whole: JsonObject = {}
        for event in self.out:
            merge(whole, as_object(event.value))
        return whole

    def _valid_message(self, value: Any) -> Any:
        return value

    def _message(self, event: Event, part: JsonObject) -> JsonObject:
        return part

    def _parts(self, event: Event) -> list[JsonObject] | None:
        return as_objects([event.value]) or None

    def _blank(self, index: int) -> tuple[Event, JsonObject]:
        stamp = self._latest.get("created_at") or datetime.fromtimestamp(self._ask.now, UTC).isoformat()
        part = {
            "model": self._latest.get("model") or self._ask.model,
            "created_at": stamp,
            **self._no_text(),
            "done": False,
        }
        return Event(part), part

    def _replace_text(self, part: JsonObject, instead: Instead) -> None:
        said = part.get("message", part)
        key = "thinking" if instead.is_reasoning or said.get("thinking") else self.text_key
        said[self.text_key] = ""
        said[key] = instead.text

    def _no_text(self) -> JsonObject:
        return {"response": ""}

    def _goes_on(self, part: JsonObject) -> bool:
        said = as_object(part.get("message")) or part
        return any(said.get(key) for key in (self.text_key, "thinking", "tool_calls"))

    def _hear(self, event: Event, choice: Choice, part: JsonObject) -> None:
        said = self._message(event, part)
        choice.turn.reasoning(as_text(said.get("thinking")))
        choice.turn.text(as_text(said.get(self.text_key)))

    def _write(self, event: Event, choice: Choice, part: JsonObject, pieces: list[Piece]) -> None:
        said = self._message(event, part)
        if "done" not in part:
            self._mend(event, part, "done", False)
        self._write_text(event, said, "thinking", joined(pieces, Reasoning))
        super()._write(event, choice, said, pieces)

    def _is_final(self, part: JsonObject) -> bool:
        return bool(part.get("done") or part.get("done_reason")) or not self.streams

    def _word(self, part: JsonObject) -> str | None:
        return as_text(part.get("done_reason")) or None

    def _write_finish(self, event: Event, part: JsonObject, word: str | None) -> None:
        self._mend(event, part, "done", True, Repair.FINISH)
        self._set(event, part, "done_reason", word)

    def _unfinish(self, event: Event, part: JsonObject) -> None:
        if self._ledger.note(Repair.FINISH):
            part["done"], event.raw = False, None
            part.pop("done_reason", None)


class OllamaChat(OllamaGenerate):
    raw: ClassVar = False
    text_key = "content"
    plain_keys = frozenset(("model", "created_at", "message", "role"))

    def _valid_message(self, value: Any) -> Any:
        message = value["message"]
        return message if message["role"] == "assistant" and "tool_calls" not in message else {}

    def _message(self, event: Event, part: JsonObject) -> JsonObject:
        if not isinstance(part.get("message"), dict):
            self._mend(event, part, "message", self._no_text()["message"])
        message = as_object(part.get("message"))
        self._mend(event, message, "role", "assistant")
        return message

    def _no_text(self) -> JsonObject:
        return {"message": {"role": "assistant", "content": ""}}

    def _says_nothing(self, value: Any, parts: list[JsonObject]) -> bool:
        return super()._says_nothing(value, [as_object(value.get("message"))])

    def _hear(self, event: Event, choice: Choice, part: JsonObject) -> None:
        super()._hear(event, choice, part)
        for call in as_objects(self._message(event, part).get("tool_calls")):
            function = as_object(call.get("function"))
            arguments = function.get("arguments")
            if not isinstance(arguments, dict):
                self._ledger.note(Repair.ARGUMENTS)
            text = arguments if isinstance(arguments, str) else codec.dumps_text(arguments or {})
            name = as_text(function.get("name"))
            choice.turn.fragment(
                Fragment(0, as_text(call.get("id")), name, text, call, whole=True, ids_are_optional=True)
            )
            choice.turn.calls.end(0)

    def _write(self, event: Event, choice: Choice, part: JsonObject, pieces: list[Piece]) -> None:
        calls: list[JsonObject] = []
        unusable: list[Piece] = []
        open_calls: dict[int, tuple[CallStart, list[str]]] = choice.notes.setdefault("open_calls", {})
        for piece in pieces:
            if isinstance(piece, CallStart):
                open_calls[piece.index] = piece, []
            elif isinstance(piece, Arguments):
                open_calls[piece.index][1].append(piece.text)
            elif isinstance(piece, CallEnd):
                start, texts = open_calls.pop(piece.index)
                if (arguments := codec.object_in("".join(texts))) is None:
                    unusable.append(Text(f"{start.name} {''.join(texts)}"))  # this protocol can carry only an object
                else:
                    calls.append(_call(start, arguments))
        super()._write(event, choice, part, pieces + unusable)
        message = self._message(event, part)
        if calls != (message.get("tool_calls") or []):
            self._set(event, message, "tool_calls", calls)


def _call(start: CallStart, arguments: JsonObject) -> JsonObject:
    source = start.source or {"function": {"index": start.index}}
    function = as_object(source.get("function")) | {"name": start.name, "arguments": arguments}
    return source | ({"id": start.id} if start.id else {}) | {"function": function}
