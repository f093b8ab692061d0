"""OpenAI's `/v1/chat/completions`."""

from typing import Any, ClassVar

from proxy.protocols.chat_calls import fold_calls, read_calls, write_calls
from proxy.protocols.chunks import Choice, joined
from proxy.protocols.completions import Completions
from proxy.repairs.ledger import Repair
from proxy.repairs.pieces import Piece, Reasoning, Text
from proxy.repairs.turn import Turn
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text
from proxy.wire.events import Event, Instead, Taken

_REASONING_KEYS = ("reasoning_content", "reasoning")


class Chat(Completions):
    raw: ClassVar = False
    text_key = "delta"
    whole_object: ClassVar = "chat.completion"
    chunk_object: ClassVar = "chat.completion.chunk"
    id_prefix: ClassVar = "chatcmpl-"

    def passes(self, value: Any, name: bytes | None) -> Taken:
        (choice,) = value["choices"]
        if choice.get("finish_reason") is not None or value["object"] != "chat.completion.chunk" or self._tail or name:
            return False
        delta, turn = choice["delta"], self.turns[choice["index"]]
        if len(delta) != 1:
            delta = {key: item for key, item in delta.items() if item}
            if len(delta) == 2 and delta.pop("role") and "tool_calls" not in delta:
                return self._passes_without_role(turn, delta)
        return self._passes_delta(turn, delta)

    def _passes_without_role(self, turn: Turn, delta: JsonObject) -> Taken:
        """Ollama repeats the role in every event."""
        taken = Repair.ENVELOPE not in self._ledger.off and self._passes_delta(turn, delta)
        if taken:
            self._ledger.note(Repair.ENVELOPE)
        return Instead(*delta.values()) if taken is True else taken

    def _passes_delta(self, turn: Turn, delta: JsonObject) -> Taken:
        ((key, item),) = delta.items()
        if key == "content":
            return type(item) is str and turn.content.passes(item, turn.thoughts is None)
        if key == "tool_calls":
            (call,) = item
            function = call["function"]
            if call.get("id") or function.get("name") or type(function["arguments"]) is not str:
                return False
            return turn.calls.passes(call["index"], function["arguments"], call["index"])
        return key in _REASONING_KEYS and type(item) is str and turn.thoughts is not None and turn.thoughts.passes(item)

    def assemble(self) -> Any:
        whole = super().assemble()
        for choice in whole["choices"] if self.streams else ():
            message = choice["message"] = {"content": None} | choice.pop("delta", {})
            if message.get("tool_calls"):
                message["tool_calls"] = fold_calls(message["tool_calls"])
                message["content"] = message["content"] or None
        return whole

    def _no_text(self) -> Any:
        return {}

    def _index(self, event: Event, part: JsonObject) -> int:
        if self._ask.choices == 1 and len(event.value["choices"]) == 1:
            self._mend(event, part, "index", 0)
            return 0
        return super()._index(event, part)

    def _goes_on(self, part: JsonObject) -> bool:
        return any(item for key, item in as_object(part.get("delta")).items() if key != "role")

    def _replace_text(self, part: JsonObject, instead: Instead) -> None:
        delta, text = part["delta"], "" if instead.is_reasoning else instead.text
        delta.pop("role", None)
        for key, item in delta.items():
            delta[key] = text if item else item
        if instead.is_reasoning:
            delta[self._profile.reasoning_field] = instead.text

    def _says_nothing(self, value: Any, parts: list[JsonObject]) -> bool:
        for part in parts:
            if any(as_object(part.get("delta")).values()):
                return False
        return super()._says_nothing(value, parts)

    def _delta(self, event: Event, choice: Choice, part: JsonObject) -> JsonObject:
        key, other = ("delta", "message") if self.streams else ("message", "delta")
        delta = part.get(key)
        if not (isinstance(delta, dict) and (delta or not part.get(other))):
            message = as_object(part.pop(other, None))
            self._is_whole |= bool(message) and not choice.written
            delta = self._unsent(choice, message)
            self._mend(event, part, key, delta)
        return delta

    @staticmethod
    def _unsent(choice: Choice, message: JsonObject) -> JsonObject:
        """Some engines end a stream with the whole message, of which the deltas have said some or all."""
        turn = choice.turn
        for key, reader in (("content", turn.content), *((key, turn.thoughts) for key in _REASONING_KEYS)):
            text, heard = message.get(key), reader.heard if reader else ""
            if isinstance(text, str) and heard:
                message[key] = text[len(heard) :] if text.startswith(heard) else ""
        if turn.calls.has_native:
            message.pop("tool_calls", None)
        for position, call in enumerate(as_objects(message.get("tool_calls"))):
            call["index"] = position
        return message

    def _hear(self, event: Event, choice: Choice, part: JsonObject) -> None:
        delta, turn = self._delta(event, choice, part), choice.turn
        if choice.ending:  # its held finish chunk goes first
            self._drop_role(event, delta)
        if isinstance(delta.get("content"), list):
            self._flatten(event, delta)
        has_reasoning = "reasoning_content" in delta or "reasoning" in delta
        if has_reasoning and (
            keys := [key for key in _REASONING_KEYS if delta.get(key) and isinstance(delta[key], str)]
        ):
            choice.notes["reasoning_keys"] = [key for key in keys if delta[key] == delta[keys[0]]]
            turn.reasoning(delta[keys[0]])
        turn.text(as_text(delta.get("content")))
        if delta.get("tool_calls"):
            for fragment in read_calls(delta["tool_calls"], whole=not self.streams):
                turn.fragment(fragment)

    def _drop_role(self, event: Event, delta: JsonObject) -> None:
        if delta.get("role") and self._ledger.note(Repair.ENVELOPE):
            del delta["role"]
            event.raw = None

    def _flatten(self, event: Event, delta: JsonObject) -> None:
        parts = as_objects(delta["content"])
        if all(part.get("type") in ("text", "thinking") for part in parts) and self._ledger.note(Repair.ENVELOPE):
            thoughts = [part.get("thinking") for part in parts]
            reasoning = "".join(
                as_text(it) or "".join(as_text(p.get("text")) for p in as_objects(it)) for it in thoughts
            )
            delta["content"], event.raw = "".join(as_text(part.get("text")) for part in parts), None
            if reasoning:
                delta[self._profile.reasoning_field] = reasoning

    def _write(self, event: Event, choice: Choice, part: JsonObject, pieces: list[Piece]) -> None:
        delta = as_object(part.get("delta" if self.streams else "message"))
        if not choice.written:
            self._mend(event, delta, "role", "assistant")
        else:
            self._drop_role(event, delta)
        reasoning = joined(pieces, Reasoning)
        for key in choice.notes.get("reasoning_keys") or (self._profile.reasoning_field,):
            self._write_text(event, delta, key, reasoning)
        self._write_text(event, delta, "content", joined(pieces, Text))
        calls = write_calls(pieces, self._ledger, whole=not self.streams)
        if calls != (delta.get("tool_calls") or []):
            delta["tool_calls"], event.raw = calls, None
            if not calls:
                del delta["tool_calls"]
            elif not (self.streams or delta.get("content")):
                delta["content"] = None
        legacy = as_object(delta.get("function_call"))
        if self.streams and legacy.get("name"):
            # llama-cpp-python repeats this name too, and SDKs join the repeats.
            if choice.notes.get("legacy_name") == legacy["name"]:
                self._mend(event, legacy, "name", None, Repair.TOOL_CALLS)
            else:
                choice.notes["legacy_name"] = legacy["name"]
