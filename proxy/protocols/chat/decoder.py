from typing import Any

from proxy.protocols.chat import REASONING_KEYS, call_keys
from proxy.protocols.openai.decoder import ChoicesDecoder
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import CallFragment, Piece, Reasoning, Text
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text, one_or_more
from proxy.wire.events import Event

_TEXT_AND_CALLS = frozenset(("role", "content", "tool_calls", *REASONING_KEYS))


class ChatDecoder(ChoicesDecoder):
    """Reads a choice's delta, or its whole message."""

    chunk_object = "chat.completion.chunk"
    whole_object = "chat.completion"
    renumbers_sole_choice = True

    def __init__(self, context: Context, *, streams: bool) -> None:
        super().__init__(context, streams=streams)
        self._begun: set[int] = set()
        self._calling: set[int] = set()
        self._legacy_names: dict[int, Any] = {}

    def _read_part(self, event: Event, part: JsonObject, choice: int, pieces: list[Piece]) -> None:
        delta = part.get("delta")
        is_message = False
        if not delta or type(delta) is not dict or not self._streams:
            delta, is_message = self._find_delta(event, part, choice)
        if choice not in self._begun or "role" in delta:
            self._check_role(event, delta, choice)
        text = delta.get("content")
        count = len(pieces)
        if type(text) is not str or len(delta) > 1 + ("role" in delta):
            self._read_beside_text(event, delta, choice, pieces, is_message=is_message)
        elif text:
            pieces.append(Text(text, choice, event, verbatim=not is_message, restates=is_message))
        if len(pieces) == count:
            pieces.append(Text("", choice, event, verbatim=True))

    def _read_beside_text(
        self, event: Event, delta: JsonObject, choice: int, pieces: list[Piece], *, is_message: bool
    ) -> None:
        if type(delta.get("content")) is list:
            self._flatten(event, delta)
        for key in REASONING_KEYS:
            if (thought := delta.get(key)) and type(thought) is str:
                pieces.append(Reasoning(thought, choice, event, verbatim=not is_message, restates=is_message))
                break
        if (text := delta.get("content")) and type(text) is str:
            pieces.append(Text(text, choice, event, verbatim=not is_message, restates=is_message))
        if calls := delta.get("tool_calls"):
            if is_message and choice in self._calling:
                del delta["tool_calls"]  # the deltas have brought them
                return
            self._calling.add(choice)
            for place, call in enumerate(one_or_more(calls)):
                if is_message:
                    call["index"] = place
                pieces.append(self._read_call(event, call, choice, begins=is_message))
        if not delta.keys() <= _TEXT_AND_CALLS:
            self.has_other_output |= any(map(delta.get, ("refusal", "audio", "images", "function_call")))
            if self.is_detached and (refusal := as_text(delta.get("refusal"))):
                self._has_refused = True
                pieces.append(Text(refusal, choice, event, restates=is_message))
        if legacy := delta.get("function_call"):
            self._check_legacy_call(event, as_object(legacy), choice)

    def _find_delta(self, event: Event, part: JsonObject, choice: int) -> tuple[JsonObject, bool]:
        """Return the part's delta, and whether that is a whole message, which is put in a delta's place."""
        delta = part.get("delta")
        message = part.get("message")
        if self._streams and isinstance(delta, dict) and not message:
            return delta, False
        if self._streams or not isinstance(message, dict):
            self._context.count(Repair.ENVELOPE)
            event.raw = None
        self.is_complete |= bool(message) and choice not in self._begun
        found = part["delta"] = as_object(part.pop("message", None)) or as_object(delta)
        return found, True

    def _check_role(self, event: Event, delta: JsonObject, choice: int) -> None:
        if choice not in self._begun:
            self._begun.add(choice)
            self._mend(event, delta, "role", "assistant")
        elif delta["role"] and self._missing() is None:  # SDKs join the repeats
            event.remove(delta, "role")

    def _flatten(self, event: Event, delta: JsonObject) -> None:
        parts = as_objects(delta["content"])
        if all(part.get("type") in ("text", "thinking") for part in parts) and self._missing() is None:
            thoughts = [part.get("thinking") for part in parts]
            reasoning = "".join(
                as_text(it) or "".join(as_text(p.get("text")) for p in as_objects(it)) for it in thoughts
            )
            event.set(delta, "content", "".join(as_text(part.get("text")) for part in parts))
            if reasoning:
                delta[self._context.profile.reasoning_field] = reasoning

    def _read_call(self, event: Event, call: JsonObject, choice: int, *, begins: bool) -> CallFragment:
        kind, text_key = call_keys(call)
        body = as_object(call.get(kind))
        fragment = CallFragment(as_int(call.get("index")), body.get(text_key), choice, event, source=call)
        if "id" in call or "name" in body or begins:
            fragment.id = as_text(call.get("id"))
            fragment.name = as_text(body.get("name"))
            fragment.begins = begins
            fragment.is_custom = kind == "custom"
            if fragment.name and call.get("type") != kind:
                self._mend(event, call, "type", kind, Repair.TOOL_CALLS)
        return fragment

    def _check_legacy_call(self, event: Event, legacy: JsonObject, choice: int) -> None:
        """llama-cpp-python repeats this name in every delta, and SDKs join the repeats."""
        if name := legacy.get("name"):
            if self._legacy_names.get(choice) == name:
                self._mend(event, legacy, "name", None, Repair.TOOL_CALLS)
            self._legacy_names[choice] = name
