from typing import Any

from proxy.protocols.chat import REASONING_KEYS, call_keys
from proxy.protocols.chunks import merge, write_text
from proxy.protocols.openai.encoder import ChoicesEncoder
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Arguments, CallStart, Emptied, Logprobs, Piece, Reasoning, Text
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.events import Event


class ChatEncoder(ChoicesEncoder):
    """Writes a choice's delta, or its whole message."""

    chunk_object = "chat.completion.chunk"
    whole_object = "chat.completion"
    id_prefix = "chatcmpl-"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._has_role: set[Any] = set()
        self._reasoning_keys: list[str] = []  # the engine's own, once it has shown them

    def assemble(self) -> Any:
        whole = super().assemble()
        for choice in whole["choices"]:
            message = choice["message"] = {"role": "assistant", "content": None} | choice.pop("delta", {})
            if message.get("tool_calls"):
                message["tool_calls"] = _fold_calls(message["tool_calls"])
                message["content"] = message["content"] or None
        return whole

    def _no_text(self) -> JsonObject:
        return {"delta": {}}

    def _says_nothing(self, chunk: Any, parts: list[JsonObject]) -> bool:
        for part in parts:
            if any(part["delta"].values()):
                return False
        return super()._says_nothing(chunk, parts)

    def _write_part(self, event: Event, part: JsonObject, pieces: list[Piece]) -> None:
        delta = part["delta"]
        choice = pieces[0].choice if pieces else 0
        if choice not in self._has_role:
            self._has_role.add(choice)
            if self._context.allows(Repair.ENVELOPE):
                event.set(delta, "role", "assistant")
        elif self._is_continued and delta.get("role"):
            event.remove(delta, "role")
        write_text(event, delta, "content", pieces, Text)
        if len(pieces) == len(delta) == 1 and "content" in delta and type(pieces[0]) in (Text, Emptied):
            return
        if entries := [it for piece in pieces if type(piece) is Logprobs and not piece.event for it in piece.entries]:
            event.set(part, "logprobs", {"content": entries})
        if own := [key for key in REASONING_KEYS if delta.get(key) and type(delta[key]) is str]:
            self._reasoning_keys = [key for key in own if delta[key] == delta[own[0]]]
        for key in self._reasoning_keys or (self._context.profile.reasoning_field,):
            write_text(event, delta, key, pieces, Reasoning)
        if calls := self._calls(pieces):
            event.set(delta, "tool_calls", calls)
        elif delta.get("tool_calls"):
            event.remove(delta, "tool_calls")

    def _calls(self, pieces: list[Piece]) -> list[JsonObject]:
        """One entry per call, since some clients lose a call whose index comes twice in a chunk."""
        calls: dict[int, JsonObject] = {}
        for piece in pieces:
            if type(piece) is CallStart:
                call, body = self._entry(piece, {"type": "function", "function": {"name": "", "arguments": ""}})
                body["name"] = piece.name
                calls[piece.index] = call | {"id": piece.id} if piece.id else call
                if self._context.allows(Repair.TOOL_CALLS):
                    calls[piece.index]["type"] = call_keys(call)[0]
            elif type(piece) is Arguments:
                call = calls.get(piece.index) or calls.setdefault(piece.index, self._continuation(piece))
                kind, text_key = call_keys(call)
                if piece.text:
                    call[kind][text_key] = (call[kind].get(text_key) or "") + piece.text
        return list(calls.values())

    def _entry(self, piece: CallStart | Arguments, default: JsonObject) -> tuple[JsonObject, JsonObject]:
        """Copy the engine's object for the call, without its text. Return the copy and its body."""
        source = piece.source or default
        kind, text_key = call_keys(source)
        body = dict(as_object(source.get(kind)))
        if body.get(text_key) is not None:
            body[text_key] = ""
        numbered = piece.source is None or self._context.allows(Repair.TOOL_CALLS)
        return source | {kind: body} | ({"index": piece.index} if numbered else {}), body

    def _continuation(self, piece: Arguments) -> JsonObject:
        call, body = self._entry(piece, {"function": {}})
        if self._context.allows(Repair.TOOL_CALLS):
            for holder, key in ((call, "id"), (body, "name")):
                if holder.get(key):
                    del holder[key]
        return call


def _fold_calls(fragments: list[JsonObject]) -> list[JsonObject]:
    calls: dict[Any, JsonObject] = {}
    for fragment in fragments:
        merge(calls.setdefault(fragment.pop("index", 0), {}), {k: item for k, item in fragment.items() if item != ""})
    return list(calls.values())
