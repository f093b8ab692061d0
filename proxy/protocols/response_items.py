"""The output items of `/v1/responses`, and the parts inside them.

An item's text is said five times: in deltas, in three `.done` events and in the final response. All five are
written from `Part.sent`, so they always agree.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from proxy.protocols.blocks import Block, BlockProtocol, Kind, event_of
from proxy.repairs.ledger import Repair
from proxy.repairs.pieces import CallStart, Fragment
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_objects, as_text
from proxy.wire.events import Event


class PartShape(NamedTuple):
    kind: Kind
    type: str
    events: str  # the stem of its delta and done events
    holder: str = "content"
    text_key: str = "text"

    @property
    def part_events(self) -> str:
        return "response.reasoning_summary_part" if self.holder == "summary" else "response.content_part"


TEXT = PartShape("text", "output_text", "response.output_text")
THOUGHT = PartShape("reasoning", "reasoning_text", "response.reasoning_text")
SUMMARY = PartShape("reasoning", "summary_text", "response.reasoning_summary_text", "summary")
ARGUMENTS = PartShape("call", "", "response.function_call_arguments", "", "arguments")
OPAQUE = PartShape("other", "", "")
SHAPES = (TEXT, THOUGHT, SUMMARY, ARGUMENTS)

_ITEM_KINDS: dict[str, Kind] = {"message": "text", "reasoning": "reasoning", "function_call": "call"}
_ID_PREFIXES = {"text": "msg_", "reasoning": "rs_", "call": "fc_", "other": "item_"}


@dataclass(slots=True, eq=False)
class Part:
    shape: PartShape
    body: JsonObject
    start: Event | None = None
    index: int | None = None  # its place for the client, once it is opened
    heard: list[str] = field(default_factory=list)
    sent: list[str] = field(default_factory=list)
    text_is_done: bool = False
    is_done: bool = False

    def whole(self) -> JsonObject:
        return self.body if self.shape is OPAQUE else self.body | {"text": "".join(self.sent)}


@dataclass(slots=True)
class Item:
    id: str
    latest: JsonObject  # the engine's last word on it
    parts: dict[tuple[str, int], Part] = field(default_factory=dict)  # by the engine's place for them
    opened: list[Part] = field(default_factory=list)
    filling: Part | None = None
    stopped: bool = False


def item_of(block: Block) -> Item:
    item: Item = block.notes["item"]
    return item


def kind_of(body: JsonObject) -> Kind:
    return _ITEM_KINDS.get(as_text(body.get("type")), "other")


def shape_of(part: JsonObject, kind: Kind, holder: str) -> PartShape:
    if kind == "reasoning":
        return SUMMARY if holder == "summary" else THOUGHT
    return TEXT if kind == "text" and part.get("type") in ("output_text", "text") else OPAQUE


class ItemProtocol(BlockProtocol):
    _sequence = -1

    def _send(self, event: Event) -> None:
        number = codec.as_int(event.value.get("sequence_number"))
        self._reshaped |= event.raw is None and number is None
        self._sequence = number if number is not None and number > self._sequence else self._sequence + 1
        self._book(event, event.value, "sequence_number", self._sequence)
        self.out.append(event)

    def _send_about(self, event: Event, block: Block, part: Part | None = None) -> None:
        self._book(event, event.value, "output_index", block.index)
        if "item" not in event.value:
            self._book(event, event.value, "item_id", item_of(block).id)
        if part and part.shape.holder:
            self._book(event, event.value, f"{part.shape.holder}_index", part.index)
        self._send(event)

    def _begin_item(self, body: JsonObject, start: Event | None) -> Block:
        kind = kind_of(body)
        if not as_text(body.get("id")) and kind != "other":
            self._ledger.note(Repair.ENVELOPE)
        item = Item(as_text(body.get("id")) or self._new_id(_ID_PREFIXES[kind], len(self._sources)), body)
        opening = dict(body)
        block = self._add_source(kind, opening, start, {"item": item})
        if kind == "call":
            call_id, name = as_text(body.get("call_id")), as_text(body.get("name"))
            self._turn.fragment(Fragment(block.key, call_id, name, source=opening, whole=True))
            self._write(block)
        return block

    def _part(self, block: Block, shape: PartShape, place: int) -> Part:
        parts = item_of(block).parts
        return parts.get((shape.holder, place)) or parts.setdefault((shape.holder, place), _new_part(shape))

    def _hear_part(self, block: Block, part: Part, text: str, event: Event | None) -> None:
        part.heard.append(text)
        item_of(block).filling = part
        self._hear(block, part.shape.kind, text, event)

    def _catch_up(self, block: Block, part: Part, whole: Any) -> None:
        """A `.done` event or the final response may hold text that no delta brought."""
        if isinstance(whole, dict) and part.shape is ARGUMENTS and self._ledger.note(Repair.ARGUMENTS):
            whole = codec.dumps_text(whole)
        heard = "".join(part.heard)
        if isinstance(whole, str) and part.shape is not OPAQUE and whole != heard:
            if self.streams:
                self._ledger.note(Repair.ENVELOPE)
            if whole.startswith(heard) and not item_of(block).stopped:
                self._hear_part(block, part, whole[len(heard) :], None)

    def _catch_up_item(self, block: Block, body: JsonObject) -> None:
        item = item_of(block)
        item.latest = body
        if block.kind == "call":
            self._catch_up(block, self._part(block, ARGUMENTS, 0), body.get("arguments"))
        for holder in ("summary", "content") if block.kind in ("text", "reasoning") else ():
            for place, given in enumerate(as_objects(body.get(holder))):
                part = self._part(block, shape_of(given, block.kind, holder), place)
                part.body = given
                self._catch_up(block, part, given.get("text"))
                if not part.heard and not item.stopped:
                    self._open_part(block, part)

    def _whole_item(self, block: Block) -> JsonObject:
        item = item_of(block)
        if block.kind == "other":
            return item.latest
        whole = item.latest | {"id": item.id}
        if whole.get("status") == "in_progress":
            whole["status"] = "completed"
        if block.kind == "call":
            arguments = "".join(self._part(block, ARGUMENTS, 0).sent)
            cut = {"status": "incomplete"} if codec.object_in(arguments) is None else {}
            return whole | {"call_id": block.body["call_id"], "name": block.body["name"], "arguments": arguments} | cut
        for holder in ("summary", "content"):
            parts = [part.whole() for part in item.opened if part.shape.holder == holder]
            if parts or whole.get(holder):
                whole[holder] = parts
        return whole

    def _new_body(self, kind: Kind) -> JsonObject:
        common = {"id": self._new_id(_ID_PREFIXES[kind], -1 - len(self._opened)), "status": "in_progress"}
        if kind == "call":
            return {"type": "function_call", **common, "call_id": "", "name": "", "arguments": ""}
        if kind == "reasoning":
            return {"type": "reasoning", **common, "summary": [], "content": []}
        return {"type": "message", **common, "role": "assistant", "content": []}

    def _write_start(self, block: Block, call: CallStart | None) -> None:
        body = block.body
        item = block.notes.setdefault("item", Item(body.get("id", ""), body))
        event = block.start or event_of("response.output_item.added", item=None)
        if call:
            body |= {"call_id": call.id, "name": call.name, "arguments": ""}
        if block.kind != "other":
            body["id"] = item.id
            body |= {holder: [] for holder in ("summary", "content") if body.get(holder)}
        if block.kind == "text" or block.kind == "reasoning":
            body.setdefault("content" if block.kind == "text" else "summary", [])
        self._book(event, event.value, "item", dict(body))
        self._send_about(event, block)

    def _open_part(self, block: Block, part: Part) -> None:
        self._open(block)
        if part.index is not None or not block.open:
            return
        item = item_of(block)
        part.index = sum(other.shape.holder == part.shape.holder for other in item.opened)
        item.opened.append(part)
        if part.shape.holder:
            event = part.start or event_of(f"{part.shape.part_events}.added", part=None)
            self._book(event, event.value, "part", part.whole())
            self._send_about(event, block, part)

    def _write_delta(self, block: Block, text: str, event: Event | None) -> None:
        item = item_of(block)
        part = self._part(block, ARGUMENTS, 0) if block.kind == "call" else item.filling
        if part is None or part.shape.kind != block.kind or part.text_is_done:
            part = item.filling = _new_part(TEXT if block.kind == "text" else THOUGHT)
        self._open_part(block, part)
        part.sent.append(text)
        event = event or event_of(f"{part.shape.events}.delta", **({"logprobs": []} if part.shape is TEXT else {}))
        self._set(event, event.value, "delta", text)
        self._send_about(event, block, part)

    def _finish_text(self, block: Block, part: Part, event: Event | None = None) -> None:
        if part.text_is_done or part.shape is OPAQUE:
            return
        part.text_is_done = True
        extra = (
            {"logprobs": []} if part.shape is TEXT else {"name": block.body["name"]} if part.shape is ARGUMENTS else {}
        )
        event = event or event_of(f"{part.shape.events}.done", **extra)
        self._set(event, event.value, part.shape.text_key, "".join(part.sent))
        self._send_about(event, block, part)

    def _finish_part(self, block: Block, part: Part, event: Event | None = None) -> None:
        self._finish_text(block, part)
        if not part.is_done and part.shape.holder:
            part.is_done = True
            event = event or event_of(f"{part.shape.part_events}.done")
            self._set(event, event.value, "part", part.whole())
            self._send_about(event, block, part)

    def _write_stop(self, block: Block, event: Event | None) -> None:
        for part in item_of(block).opened:
            self._finish_part(block, part)
        event = event or event_of("response.output_item.done")
        self._set(event, event.value, "item", self._whole_item(block))
        self._send_about(event, block)


def _new_part(shape: PartShape) -> Part:
    return Part(shape, {"type": shape.type, "text": ""} | ({"annotations": []} if shape is TEXT else {}))
