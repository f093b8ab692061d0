from dataclasses import dataclass, field
from typing import Any

from proxy.protocols import errors
from proxy.protocols.decoder import Decoder, error_in
from proxy.protocols.responses.parts import ARGUMENTS, OTHER, SHAPES, SUMMARY, TEXT, THOUGHT, PartBlock, PartShape
from proxy.protocols.responses.tools import flat_name
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import (
    Block,
    BlockEnd,
    BlockKind,
    BlockStart,
    CallFragment,
    End,
    Error,
    Finish,
    Opaque,
    Piece,
    Reasoning,
    Start,
    Text,
    Usage,
)
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text
from proxy.wire.events import Event, typed_event

_DELTAS = {shape.delta: shape for shape in SHAPES}
_TEXT_DONES = {shape.done: shape for shape in SHAPES}
_PART_EVENTS = {"response.content_part": "content", "response.reasoning_summary_part": "summary"}
_ITEM_KINDS: dict[str, BlockKind] = {"message": "text", "reasoning": "reasoning", "function_call": "call"}
_ITEM_TYPES = {kind: name for name, kind in _ITEM_KINDS.items()}
_ENDINGS = ("response.completed", "response.incomplete", "response.done")
_NOT_ANSWERED = ("queued", "in_progress", "cancelled", "failed")


@dataclass(slots=True)
class _Part:
    block: PartBlock
    number: int  # the index that it should have
    texts: list[str] = field(default_factory=list)
    is_done: bool = False


@dataclass(slots=True, eq=False)
class _Item:
    block: Block
    number: int
    id: str
    parts: dict[tuple[str, int], _Part] = field(default_factory=dict)  # by the engine's place for them
    is_done: bool = False


class ResponsesDecoder(Decoder):
    """An item's text is said five times: in deltas, three `.done` events and the final response. Each may add to it."""

    def __init__(self, context: Context, *, streams: bool) -> None:
        super().__init__(context, streams=streams)
        self._is_started = False
        self._sequence = -1
        self._items: list[_Item] = []
        self._by_id: dict[str, _Item] = {}
        self._by_index: dict[int | None, _Item] = {}
        self._pieces: list[Piece] = []

    def decode(self, event: Event) -> list[Piece]:
        value = event.value
        kind = event.name or ""
        self._pieces = []
        if not (kind in _DELTAS and type(value) is dict and value.get("type") == kind and self._is_started):
            if (pieces := self._check_envelope(event)) is not None:
                return pieces
            kind = event.name or ""
        number = value.get("sequence_number")
        if type(number) is not int or number <= self._sequence:
            self._renumber(event, value, "sequence_number", number := self._sequence + 1)
        self._sequence = number
        if shape := _DELTAS.get(kind):
            self._read_delta(event, shape)
        else:
            self._read_structure(event, kind)
        return self._pieces

    def terminator(self) -> Event | None:
        return self._missing()

    def _check_envelope(self, event: Event) -> list[Piece] | None:
        """Return the pieces of an event that is no ordinary one of a stream."""
        value = as_object(event.value)
        if value.get("type") == "response.failed":
            cause = as_object(value.get("response")).get("error") or "The engine's response failed."
            return [Error(errors.read_error(cause), event)]
        if "output" in value and not (value.get("type") or event.name):
            return self._read_whole(event)
        if error := error_in(event):
            return [error]
        kind = self._event_type(event)
        if kind == "keepalive":
            return [Opaque(event)]
        if not kind.startswith("response.") and (kind in ("", "ping") or not self._is_started):
            return self._surplus(event, Repair.FRAMING)  # Node's SDK throws on these
        if kind == "response.created" and self._is_started:
            return self._surplus(event)
        if not self._is_started and kind != "response.created":
            self._start(as_object(value.get("response")), self._missing())
        return None

    def _start(self, response: JsonObject, event: Event | None) -> None:
        self._is_started = True
        self._pieces.append(Start(response, event))

    def _read_whole(self, event: Event) -> list[Piece]:
        response = event.value
        if response.get("status") in _NOT_ANSWERED:
            if not self._streams:  # a background response, which has nothing to mend yet
                ending = typed_event("response.completed", response=response)
                return [Start(response), Finish("length", response["status"], 0, ending, verbatim=True), End()]
            if error := error_in(event):
                return [error]
        if self._streams:
            self._context.count(Repair.FRAMING)
        self._start(response, None)
        kind = "response.incomplete" if response.get("status") == "incomplete" else _ENDINGS[0]
        self._read_ending(typed_event(kind, response=response), is_whole=True)
        return self._pieces

    def _read_structure(self, event: Event, kind: str) -> None:
        value = event.value
        (stem, _, step) = kind.rpartition(".")
        if kind in _TEXT_DONES:
            item, part = self._locate(event, _TEXT_DONES[kind])
            self._catch_up(item, part, value.get(part.block.shape.text_key))
            self._pieces.append(BlockEnd(part.block, event))
            part.is_done = True
        elif stem in _PART_EVENTS:
            self._read_part(event, _PART_EVENTS[stem], is_done=step == "done")
        elif stem == "response.output_item":
            self._read_item(event, is_done=step == "done")
        elif kind in _ENDINGS:
            self._read_ending(event, is_whole=False)
        elif "response" in value or kind == "response.created":
            self._renumber(event, value, "response", response := as_object(value.get("response")))
            if kind == "response.created" or not isinstance(response.get("output"), list):
                self._mend(event, response, "output", [])
            if kind == "response.created":
                self._start(response, event)
            else:
                self._pieces.append(Opaque(event))
        elif owner := self._find(value, None):
            known = (
                owner.parts.get(("content", as_int(value["content_index"]) or 0)) if "content_index" in value else None
            )
            self._place(event, owner, known)
            self._pieces.append(Opaque(event, known.block if known else owner.block, 0))
        else:
            self._pieces.append(Opaque(event))

    def _find(self, value: JsonObject, kind: BlockKind | None) -> _Item | None:
        """Find the item that an event is about, by whatever the engine gives."""
        named = self._by_id.get(as_text(value.get("item_id")))
        if named and not named.is_done and named.block.kind == kind and value.get("output_index") == named.number:
            return named
        body = as_object(value.get("item"))
        ids = (value.get("item_id"), body.get("id"), body.get("call_id"))
        by_id = [it for key in ids if (it := self._by_id.get(as_text(key))) and kind in (None, it.block.kind)]
        numbered = self._by_index.get(as_int(value.get("output_index")))
        by_index = [numbered] if numbered and kind in (None, numbered.block.kind) else []
        # Several calls may share an id or an index, so the one that is still open comes first.
        ranked = by_index + by_id if by_index and by_index[0].id in ids else by_id + by_index
        found = next((item for item in ranked if not item.is_done), next(iter(by_id), None))
        if found or kind is None:
            return found
        return next((it for it in reversed(self._items[-8:]) if it.block.kind == kind and not it.is_done), None)

    def _add_item(self, body: JsonObject, index: int | None, start: Event | None) -> _Item:
        kind = _ITEM_KINDS.get(as_text(body.get("type")), "other")
        number = len(self._items)
        item = _Item(Block(kind, body, start), number, as_text(body.get("id")))
        self.has_other_output |= any(part.get("type") == "refusal" for part in as_objects(body.get("content")))
        if not item.id and kind != "other":
            self._missing()
        self._items.append(item)
        self._by_id |= {as_text(body.get(key)): item for key in ("call_id", "id") if as_text(body.get(key))}
        self._by_index |= {} if index is None else {index: item}
        self._pieces.append(BlockStart(item.block))
        if kind == "call":
            call_id = as_text(body.get("call_id"))
            name = flat_name(body)
            self._pieces.append(
                CallFragment(number, None, 0, None, source=body, id=call_id, name=name, block=item.block, begins=True)
            )
        return item

    def _item(self, value: JsonObject, kind: BlockKind) -> _Item:
        if item := self._find(value, kind):
            return item
        given = {"id": value.get("item_id"), "name": value.get("name"), "call_id": value.get("call_id")}
        body = {"type": _ITEM_TYPES[kind]} | {key: item for key, item in given.items() if item}
        return self._add_item(body, as_int(value.get("output_index")), self._missing())

    def _part(self, item: _Item, shape: PartShape, place: int, *, is_announced: bool = False) -> _Part:
        part = item.parts.get((shape.holder, place))
        if part is None:
            number = sum(holder == shape.holder for holder, _ in item.parts)
            part = item.parts[shape.holder, place] = _Part(PartBlock(shape, shape.new_body(), item.block), number)
            if shape.holder and not is_announced:
                part.block.start = self._missing()
        return part

    def _locate(self, event: Event, shape: PartShape) -> tuple[_Item, _Part]:
        item = self._item(event.value, shape.kind)
        part = self._part(item, shape, as_int(event.value.get(shape.index_key)) or 0)
        self._place(event, item, part)
        return item, part

    def _place(self, event: Event, item: _Item, part: _Part | None) -> None:
        value = event.value
        if value.get("output_index") != item.number:
            self._renumber(event, value, "output_index", item.number)
        if value.get("item_id") != item.id and item.id and "item" not in value:
            self._renumber(event, value, "item_id", item.id)
        if part and (key := part.block.shape.index_key) and value.get(key) != part.number:
            self._renumber(event, value, key, part.number)

    def _read_delta(self, event: Event, shape: PartShape) -> None:
        item, part = self._locate(event, shape)
        text = event.value.get("delta")
        if type(text) is not str:
            self._renumber(event, event.value, "delta", text := "")
        self._add_text(item, part, text, event if part.block.shape is shape else None)

    def _add_text(self, item: _Item, part: _Part, text: str, event: Event | None) -> None:
        block = part.block
        part.texts.append(text)
        if item.block.kind == "call":
            self._pieces.append(CallFragment(item.number, text, 0, event, id="", name="", block=block))
        else:
            kind = Reasoning if item.block.kind == "reasoning" else Text
            self._pieces.append(kind(text, 0, event, verbatim=True, block=block))

    def _catch_up(self, item: _Item, part: _Part, whole: Any, *, is_expected: bool = False) -> None:
        """A `.done` event or the final response may hold text that no delta brought."""
        if isinstance(whole, dict) and part.block.shape is ARGUMENTS and self._missing(Repair.ARGUMENTS) is None:
            whole = codec.dumps_text(whole)
        so_far = "".join(part.texts)
        is_news = isinstance(whole, str) and whole != so_far and part.block.shape is not OTHER
        is_wanted = is_news and (is_expected or self._missing() is None)
        if is_wanted and whole.startswith(so_far) and not (item.is_done or part.is_done):
            self._add_text(item, part, whole[len(so_far) :], None)

    def _read_part(self, event: Event, holder: str, *, is_done: bool) -> None:
        value = event.value
        body = as_object(value.get("part"))
        known = self._find(value, None)
        is_thought = holder == "summary" or body.get("type") == "reasoning_text"
        item = self._item(value, "reasoning" if is_thought or (known and known.block.kind == "reasoning") else "text")
        shape = _shape_of(body, item.block.kind, holder)
        place = as_int(value.get(shape.index_key)) or 0
        is_new = (holder, place) not in item.parts
        part = self._part(item, shape, place, is_announced=not is_done)
        self._place(event, item, part)
        if is_done:
            self._catch_up(item, part, body.get("text"))
            self._pieces.append(BlockEnd(part.block, event, body))
        elif is_new:
            part.block.body = body
            part.block.start = event
        else:
            self._pieces += self._surplus(event)

    def _read_item(self, event: Event, *, is_done: bool) -> None:
        body = as_object(event.value.get("item"))
        index = as_int(event.value.get("output_index"))
        if not body:
            self._pieces += self._surplus(event)
        elif is_done:
            item = self._find(event.value, _ITEM_KINDS.get(as_text(body.get("type")), "other"))
            item = item or self._add_item(body, index, self._missing())
            self._place(event, item, None)
            self._end_item(item, body, event)
        else:
            self._place(event, self._add_item(body, index, event), None)

    def _end_item(self, item: _Item, body: JsonObject, event: Event | None, *, is_expected: bool = False) -> None:
        kind = item.block.kind
        if kind == "call":
            self._catch_up(item, self._part(item, ARGUMENTS, 0), body.get("arguments"), is_expected=is_expected)
        for holder in ("summary", "content") if kind in ("text", "reasoning") else ():
            for place, given in enumerate(as_objects(body.get(holder))):
                is_new = (holder, place) not in item.parts
                part = self._part(item, _shape_of(given, kind, holder), place, is_announced=True)
                part.block.body = given if is_new else part.block.body
                self._catch_up(item, part, given.get("text"), is_expected=is_expected)
                self._pieces.append(BlockEnd(part.block, None, given))
        self._pieces.append(BlockEnd(item.block, event, body))
        item.is_done = True

    def _read_ending(self, event: Event, *, is_whole: bool) -> None:
        self._renumber(event, event.value, "response", response := as_object(event.value.get("response")))
        unlisted = dict.fromkeys(self._items)
        for body in as_objects(response.get("output")):
            known = self._by_id.get(as_text(body.get("id"))) or self._by_id.get(as_text(body.get("call_id")))
            alike = (it for it in unlisted if all(it.block.body.get(key) == body.get(key) for key in ("type", "name")))
            item = known if known and known in unlisted else next(alike, None)
            if item and any(body.get(key) != item.block.body.get(key) for key in ("id", "call_id")):
                self._missing()  # the ids that the events gave stand
            start = None if is_whole or (item and item.is_done) else self._missing()
            unlisted.pop(item := item or self._add_item(body, None, start), None)
            self._end_item(item, body, start, is_expected=is_whole)
        for item in unlisted:
            self._pieces.append(BlockEnd(item.block, self._missing()))
        usage = _usage(as_object(response.get("usage")), event)
        limit = self._context.request.token_limit
        is_incomplete = "incomplete" in (response.get("status"), event.value["type"].removeprefix("response."))
        is_filtered = as_object(response.get("incomplete_details")).get("reason") == "content_filter"
        word = "incomplete" if is_incomplete else "completed"
        if is_filtered:
            word = "content_filter"
        is_consistent = is_filtered or (response.get("status"), event.value["type"]) == (word, f"response.{word}")
        finish = self._finish(word, 0, event)
        assert isinstance(finish, Finish)
        finish.word = word if is_consistent else None
        finish.at_limit = bool(usage.output and limit and usage.output >= limit)
        self._pieces += [finish, usage, End()]


def _shape_of(part: JsonObject, kind: BlockKind, holder: str) -> PartShape:
    if kind == "reasoning":
        return SUMMARY if holder == "summary" else THOUGHT
    return TEXT if part.get("type") in ("output_text", "text") else OTHER


def _usage(usage: JsonObject, event: Event) -> Usage:
    return Usage(
        as_int(usage.get("input_tokens")),
        as_int(usage.get("output_tokens")),
        as_int(as_object(usage.get("input_tokens_details")).get("cached_tokens")),
        as_int(as_object(usage.get("output_tokens_details")).get("reasoning_tokens")),
        event=event,
        verbatim=True,
    )
