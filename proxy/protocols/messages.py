"""Anthropic's `/v1/messages`."""

from typing import Any, ClassVar

from proxy.protocols import errors
from proxy.protocols.base import broke_off, said_nothing
from proxy.protocols.blocks import Block, BlockProtocol, Kind, event_of
from proxy.protocols.merging import merge
from proxy.repairs.ask import Ask
from proxy.repairs.ledger import Ledger, Repair
from proxy.repairs.pieces import CallStart, Finish, Fragment
from proxy.repairs.profile import Profile
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text
from proxy.wire.events import Event, Instead, Taken
from proxy.wire.failure import Failure

_KINDS: dict[str, Kind] = {"text": "text", "thinking": "reasoning", "tool_use": "call"}
_DELTAS: dict[Kind, tuple[str, str]] = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}
_DELTA_KINDS = {name: kind for kind, (name, _) in _DELTAS.items()}


class Messages(BlockProtocol):
    finish_words: ClassVar[dict[Finish, str]] = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
    error_event_name = "error"
    other_endings = ("stop_sequence", "pause_turn", "refusal", "model_context_window_exceeded", "compaction")

    def __init__(self, ask: Ask, profile: Profile, ledger: Ledger, *, streams: bool) -> None:
        super().__init__(ask, profile, ledger, streams=streams)
        self._by_index: dict[int | None, Block] = {}
        self._endings: list[Event] = []  # `message_delta` is held until the stream ends
        self._said: str | None = None

    @staticmethod
    def error_body(failure: Failure) -> JsonObject:
        return errors.anthropic_error(failure)

    @staticmethod
    def is_valid_error(value: Any) -> bool:
        return errors.has_error_object(value) and value.get("type") == "error"

    @property
    def awaits_terminator(self) -> bool:
        return self._said is not None

    def passes(self, value: Any, name: bytes | None) -> Taken:
        if name != b"content_block_delta" or value["type"] != "content_block_delta":
            return False
        block, delta = self._by_index[value["index"]], value["delta"]
        delta_type, key = _DELTAS[block.kind]
        if delta["type"] != delta_type or type(text := delta[key]) is not str:
            return False
        return self._passes_into(block, text, in_place=block.index == value["index"])

    def reword(self, value: Any, instead: Instead) -> bool:
        delta = value["delta"]
        delta[_DELTAS[_DELTA_KINDS[delta["type"]]][1]] = instead.text
        return bool(instead.text)

    def read(self, event: Event) -> None:
        value = as_object(event.value)
        kind = self._kind(event)
        if kind == "message" or (not kind and "content" in value):
            self._read_whole(event)
            return
        if not kind:
            self._ledger.note(Repair.FRAMING)
            return
        self._named(event, kind)
        if kind == "message_start":
            self._read_start(event)
            return
        if kind != "ping" and not self._started and self._ledger.note(Repair.ENVELOPE):
            self._ensure_started()
        if kind == "content_block_start":
            self._read_block_start(event)
        elif kind == "content_block_delta":
            self._read_delta(event)
        elif kind == "content_block_stop":
            self._read_block_stop(event)
        elif kind == "message_delta":
            self._said = as_text(as_object(value.get("delta")).get("stop_reason")) or self._said
            self._endings.append(event)
        elif kind == "message_stop":
            self.end(event, orderly=True)
        else:
            self._pass_on(event)

    def end(self, terminator: Event | None, *, orderly: bool) -> None:
        if not self._started:
            raise said_nothing()
        if not (orderly or self._said or self._turn.content.scan.ended):
            raise broke_off()
        for block in self._sources:
            self._give_input(block)
        word = self._finish_word(self._turn, self._said)
        self._write()
        if any(not block.ours for block in self._open_blocks) and not self._reshaped:
            self._ledger.note(Repair.ENVELOPE)
        self._close_all()
        self._write_ending(word)
        stop = terminator if terminator and isinstance(terminator.value, dict) else None
        if stop or self._ledger.note(Repair.ENVELOPE):
            self.out.append(stop or event_of("message_stop"))
        self.done = True

    def conclude(self, said: Finish) -> None:
        self._said = self._said or self.finish_words[said]
        self.end(event_of("message_stop"), orderly=True)

    def keep_alive(self) -> Event | None:
        return event_of("ping")

    def assemble(self) -> Any:
        message: JsonObject = {}
        for value in (as_object(event.value) for event in self.out):
            if value.get("type") == "message_start":
                message = value["message"] | {"content": [block.body for block in self._opened]}
            elif value.get("type") == "content_block_delta":
                delta = {key: item for key, item in as_object(value.get("delta")).items() if key != "type"}
                if "citation" in delta:
                    delta = {"citations": [delta["citation"]]}
                merge(message["content"][value["index"]], delta)
            elif value.get("type") == "message_delta":
                merge(message, as_object(value.get("delta")) | {"usage": value.get("usage")})
        for place, body in enumerate(message["content"]):
            if text := body.pop("partial_json", ""):
                arguments = codec.object_in(text)
                # A whole response has no way to carry part of an object, and an empty one would run.
                cut = {"type": "text", "text": f"{body.get('name')} {text}"}
                message["content"][place] = cut if arguments is None else body | {"input": arguments}
        return message

    def _read_whole(self, event: Event) -> None:
        message = event.value
        if self.streams:
            self._ledger.note(Repair.FRAMING)
        ending = {key: message.get(key) for key in ("stop_reason", "stop_sequence")}
        self._read_start(event_of("message_start", message=message | {"stop_reason": None}), whole=True)
        usage = {"output_tokens": 0} | as_object(message.get("usage"))
        self._endings.append(event_of("message_delta", delta=ending, usage=usage))
        self._said = as_text(ending["stop_reason"]) or None
        self.end(event_of("message_stop"), orderly=True)

    def _read_start(self, event: Event, *, whole: bool = False) -> None:
        if self._started and self._ledger.note(Repair.ENVELOPE):
            return
        self._started = True
        message = as_object(event.value.get("message"))
        content = message.get("content")
        blocks = [{"type": "text", "text": content}] if content and isinstance(content, str) else as_objects(content)
        if whole and isinstance(content, list):
            message["content"] = []
        usage = {"input_tokens": 0, "output_tokens": 0} | as_object(message.get("usage"))
        required = {"type": "message", "role": "assistant", "content": []}
        for key, item in required.items():
            self._mend(event, message, key, item)
        if "input_tokens" not in as_object(message.get("usage")):
            self._mend(event, message, "usage", usage)
        self._mend(event, event.value, "message", message)
        self.out.append(event)
        for body in blocks:
            self._stop(self._begin_block(body, None), None)

    def _ensure_started(self) -> None:
        if not self._started:
            usage = {"input_tokens": 0, "output_tokens": 0}
            message = {"id": self._new_id("msg_"), "type": "message", "role": "assistant", "model": self._ask.model}
            ending: JsonObject = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
            self._read_start(event_of("message_start", message=message | ending))

    def _read_block_start(self, event: Event) -> None:
        body, index = as_object(event.value.get("content_block")), as_int(event.value.get("index"))
        earlier = self._by_index.get(index)
        if earlier and not earlier.notes.get("stopped") and self._ledger.note(Repair.ENVELOPE):
            same = all(earlier.body.get(key) == body.get(key) for key in ("type", "id", "name"))
            if same and earlier.kind != "other":
                self._hear(earlier, earlier.kind, as_text(body.get(_DELTAS[earlier.kind][1])), None)
                return
            self._stop(earlier, None)
        self._by_index[index] = self._begin_block(body, event)

    def _begin_block(self, body: JsonObject, start: Event | None) -> Block:
        block = self._add_source(_KINDS.get(as_text(body.get("type")), "other"), body, start)
        if block.kind == "other":
            return block
        key, empty = ("input", {}) if block.kind == "call" else (_DELTAS[block.kind][1], "")
        given = body.get(key)
        if start:
            self._mend(start, body, key, empty)
        elif block.kind == "call" and not isinstance(given, dict):
            self._ledger.note(Repair.ARGUMENTS)
        body[key] = empty
        if block.kind == "call":
            block.notes["input"] = given
            name, call_id = as_text(body.get("name")), as_text(body.get("id"))
            self._turn.fragment(Fragment(block.key, call_id, name, source=body, whole=True, empty_is_object=True))
            self._write(block)
        else:
            self._hear(block, block.kind, as_text(given), None)
        return block

    def _give_input(self, block: Block) -> None:
        """Input in the block's start counts only if no deltas follow."""
        if (given := block.notes.pop("input", None)) and not block.heard:
            self._hear(block, "call", given if isinstance(given, str) else codec.dumps_text(given), None)

    def _read_delta(self, event: Event) -> None:
        delta, index = as_object(event.value.get("delta")), as_int(event.value.get("index"))
        kind = _DELTA_KINDS.get(as_text(delta.get("type")))
        block = self._by_index.get(index)
        if kind == "call" and not (block and block.kind in ("call", "other")):
            block = next((source for source in reversed(self._sources) if source.kind == "call"), None)
        if kind is None or (block and block.kind == "other" and kind == "call"):
            self._pass_delta(block, event)
            return
        if block is None or block.kind != kind or block.notes.get("stopped"):
            self._ledger.note(Repair.ENVELOPE)
        if block is None and kind == "call":
            kind = "text"  # arguments with no call to belong to
        text = as_text(delta.get(_DELTAS[kind][1]) or delta.get("partial_json"))
        if not text:
            self._pass_delta(block if block and block.kind == kind else None, event)
        else:
            self._hear(block, kind, text, event if block and block.kind == kind else None)

    def _pass_delta(self, block: Block | None, event: Event) -> None:
        if block and block.kind != "call":
            self._open(block)
        if block and block.open:
            self._book(event, event.value, "index", block.index)
            self.out.append(event)

    def _read_block_stop(self, event: Event) -> None:
        block = self._by_index.get(as_int(event.value.get("index")))
        if block and not block.notes.get("stopped"):
            self._stop(block, event)
        else:
            self._ledger.note(Repair.ENVELOPE)

    def _stop(self, block: Block, event: Event | None) -> None:
        self._give_input(block)
        block.notes["stopped"] = True
        self._stop_source(block, event)

    def _new_body(self, kind: Kind) -> JsonObject:
        if kind == "call":
            return {"type": "tool_use", "id": "", "name": "", "input": {}}
        return {"type": "text", "text": ""} if kind == "text" else {"type": "thinking", "thinking": "", "signature": ""}

    def _write_start(self, block: Block, call: CallStart | None) -> None:
        event = block.start or event_of("content_block_start", index=block.index, content_block=block.body)
        self._book(event, event.value, "index", block.index)
        if call:
            self._set(event, block.body, "id", call.id)
            self._set(event, block.body, "name", call.name)
        self.out.append(event)

    def _write_delta(self, block: Block, text: str, event: Event | None) -> None:
        delta_type, key = _DELTAS[block.kind]
        event = event or event_of("content_block_delta", index=block.index, delta={"type": delta_type})
        self._book(event, event.value, "index", block.index)
        self._set(event, event.value["delta"], key, text)
        self.out.append(event)

    def _write_stop(self, block: Block, event: Event | None) -> None:
        event = event or event_of("content_block_stop", index=block.index)
        self._book(event, event.value, "index", block.index)
        self.out.append(event)

    def _write_ending(self, word: str | None) -> None:
        endings = self._endings or [
            event_of("message_delta", delta={"stop_sequence": None}, usage={"output_tokens": 0})
        ]
        for event in endings:
            delta, usage = as_object(event.value.get("delta")), as_object(event.value.get("usage"))
            self._set(event, delta, "stop_reason", word)
            self._mend(event, event.value, "delta", delta)
            self._mend(event, event.value, "usage", {"output_tokens": 0} | usage)
        self.out += endings
