from collections.abc import Mapping
from typing import Any, ClassVar

from proxy.protocols.blocks import BlockEncoder, ClientBlock
from proxy.protocols.chunks import merge
from proxy.protocols.decoder import OMITTED
from proxy.protocols.messages import DELTAS
from proxy.repairs.pieces import Block, BlockKind, CallStart, End, Reason, Start
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.events import Event, typed_event
from proxy.wire.failure import Failure


class MessagesEncoder(BlockEncoder):
    """Writes a message's events, from `message_start` to `message_stop`."""

    plain_keys = frozenset(("type", "index", "delta", "text", "thinking", "partial_json"))
    finish_words: ClassVar[Mapping[Reason, str]] = {
        "stop": "end_turn",
        "length": "max_tokens",
        "tool_calls": "tool_use",
        "content_filter": "refusal",
    }
    other_endings = ("stop_sequence", "pause_turn", "refusal", "model_context_window_exceeded", "compaction")

    def write_error(self, failure: Failure, body: JsonObject, original: Event | None) -> None:
        self.events.append(original or Event(body, None, "error"))

    def write_keep_alive(self) -> bool:
        self.events.append(typed_event("ping"))
        return True

    def assemble(self) -> Any:
        message = self._opening()
        content = [block.body for block in self._opened]
        for value in (as_object(event.value) for event in self.events):
            if value.get("type") == "message_start":
                message = value["message"]
            elif value.get("type") == "content_block_delta" and value.get("index") in range(len(content)):
                delta = {key: item for key, item in as_object(value.get("delta")).items() if key != "type"}
                merge(content[value["index"]], {"citations": [delta["citation"]]} if "citation" in delta else delta)
            elif value.get("type") == "message_delta":
                counts = {key: item for key, item in as_object(value.get("usage")).items() if item is not None}
                message |= value["delta"] | {"usage": as_object(message.get("usage")) | counts}
        message["content"] = [self._with_input(body, is_last=body is content[-1]) for body in content]
        if message.get("stop_reason") == "tool_use" and all(it.get("type") != "tool_use" for it in message["content"]):
            message["stop_reason"] = "end_turn"
        return message

    def _with_input(self, body: JsonObject, *, is_last: bool) -> JsonObject:
        text = body.pop("partial_json", "")
        is_cut = is_last and body.get("type") == "tool_use" and self._finish.reason == "length"
        if not (text or is_cut):
            return body
        # A whole response has no way to carry part of an object, and an empty one would run.
        arguments = codec.object_in(text)
        return (
            {"type": "text", "text": f"{body.get('name')} {text}"} if arguments is None else body | {"input": arguments}
        )

    def _opening(self) -> JsonObject:
        message = {"id": self._new_id("msg_"), "type": "message", "role": "assistant"}
        usage = {"input_tokens": 0, "output_tokens": 0}
        ending: JsonObject = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
        return message | {"model": self._context.request.model} | ending

    def _write_start(self, start: Start) -> None:
        self._emit(start.event, "message_start", message=start.body or self._opening())

    def _new_body(self, kind: BlockKind) -> JsonObject:
        if kind == "call":
            return {"type": "tool_use", "id": "", "name": "", "input": {}}
        return {"type": "text", "text": ""} if kind == "text" else {"type": "thinking", "thinking": "", "signature": ""}

    def _summary_body(self, summary: str | None) -> JsonObject | None:
        return {"type": "compaction", "content": summary, "encrypted_content": None}

    def _write_block_start(self, block: ClientBlock, call: CallStart | None) -> None:
        if call:
            block.body = block.body | {"id": call.id, "name": call.name}
        start = block.source.start if block.source else None
        self._emit(start, "content_block_start", index=block.index, content_block=block.body)

    def _write_delta(self, block: ClientBlock, source: Block | None, text: str, event: Event | None) -> None:
        kind, key = DELTAS[block.kind]
        if event is None:
            value = {"type": "content_block_delta", "index": block.index, "delta": {"type": kind, key: text}}
            event = Event(value, None, "content_block_delta")
        else:
            event.set(event.value, "index", block.index)
            event.set(event.value["delta"], key, text)
        self.events.append(event)

    def _write_opaque(self, block: ClientBlock, source: Block, event: Event) -> None:
        self._emit(event, "", index=block.index)

    def _write_block_end(self, block: ClientBlock, event: Event | None) -> None:
        self._emit(event, "content_block_stop", index=block.index)

    def _write_end(self, end: End) -> None:
        finish = self._finish
        usage = self._usage
        word = "compaction" if self._summary is not None and finish.reason == "stop" else self._word(finish)
        sequence = finish.stop_sequence if finish.reason == "stop" else None
        endings = self._endings
        if not endings and (word or end.event is not OMITTED):
            endings = [typed_event("message_delta", delta={"stop_sequence": sequence}, usage={"output_tokens": 0})]
        for event in endings:
            if not finish.verbatim:
                event.set(event.value["delta"], "stop_reason", "stop_sequence" if sequence else word)
            if usage:
                cached = {} if usage.cached is None else {"cache_read_input_tokens": usage.cached}
                counts = {"input_tokens": (usage.input or 0) - (usage.cached or 0), "output_tokens": usage.output or 0}
                event.set(event.value, "usage", as_object(event.value.get("usage")) | counts | cached)
            self._send(event)
        self._emit(end.event, "message_stop")
