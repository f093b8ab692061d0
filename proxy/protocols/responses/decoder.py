"""Reads the events of a Responses stream, or one whole response, into pieces."""

from typing import Any

from proxy.protocols import errors
from proxy.protocols.decoder import Decoder, error_in
from proxy.protocols.responses.engine_items import EngineItem, EngineItems, EnginePart
from proxy.protocols.responses.envelope import NOT_ANSWERED
from proxy.protocols.responses.parts import ARGUMENTS, OTHER, SHAPES, SUMMARY, TEXT, THOUGHT, PartShape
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


class ResponsesDecoder(Decoder):
    """An item's text is said five times: in deltas, three `.done` events and the final response. Each may add to it."""

    def __init__(self, context: Context, *, streams: bool) -> None:
        super().__init__(context, streams=streams)
        self._is_started = False
        self._sequence = -1
        self._items = EngineItems()
        self._pieces: list[Piece] = []

    def decode(self, event: Event) -> list[Piece]:
        value = event.value
        kind = event.name or ""
        self._pieces = []
        is_plain_delta = kind in _DELTAS and type(value) is dict and value.get("type") == kind
        if not (is_plain_delta and self._is_started):
            if (pieces := self._check_envelope(event)) is not None:
                return pieces
            kind = event.name or ""
        number = value.get("sequence_number")
        if type(number) is not int or number <= self._sequence:
            number = self._sequence + 1
            self._renumber(event, value, "sequence_number", number)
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
        if response.get("status") in NOT_ANSWERED:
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
        stem, _, step = kind.rpartition(".")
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
            self._read_status(event, is_start=kind == "response.created")
        else:
            self._read_unknown(event)

    def _read_status(self, event: Event, *, is_start: bool) -> None:
        response = self._response_in(event)
        if is_start or not isinstance(response.get("output"), list):
            self._mend(event, response, "output", [])
        if is_start:
            self._start(response, event)
        else:
            self._pieces.append(Opaque(event))

    def _read_unknown(self, event: Event) -> None:
        """One that is about an item keeps its place in that item."""
        value = event.value
        item = self._items.find(value)
        if item is None:
            self._pieces.append(Opaque(event))
            return
        part = None
        if "content_index" in value:
            part = item.parts.get(("content", as_int(value["content_index"]) or 0))
        self._place(event, item, part)
        self._pieces.append(Opaque(event, part.block if part else item.block, choice=0))

    def _response_in(self, event: Event) -> JsonObject:
        response = as_object(event.value.get("response"))
        self._renumber(event, event.value, "response", response)
        return response

    def _add_item(self, body: JsonObject, index: int | None, start: Event | None) -> EngineItem:
        kind = _kind_of(body)
        item = self._items.add(Block(kind, body, start), index)
        if any(part.get("type") == "refusal" for part in as_objects(body.get("content"))):
            self.has_other_output = True
        if not item.id and kind != "other":
            self._missing()
        self._pieces.append(BlockStart(item.block))
        if kind == "call":
            call_id = as_text(body.get("call_id"))
            self._pieces.append(
                CallFragment(item.number, source=body, id=call_id, name=flat_name(body), block=item.block, begins=True)
            )
        return item

    def _item(self, value: JsonObject, kind: BlockKind) -> EngineItem:
        if item := self._items.find(value, kind):
            return item
        given = {"id": value.get("item_id"), "name": value.get("name"), "call_id": value.get("call_id")}
        body = {"type": _ITEM_TYPES[kind]} | {key: item for key, item in given.items() if item}
        return self._add_item(body, as_int(value.get("output_index")), self._missing())

    def _part(self, item: EngineItem, shape: PartShape, place: int, *, is_announced: bool = False) -> EnginePart:
        part = item.parts.get((shape.holder, place))
        if part is None:
            part = item.add_part(shape, place)
            if shape.holder and not is_announced:
                part.block.start = self._missing()
        return part

    def _locate(self, event: Event, shape: PartShape) -> tuple[EngineItem, EnginePart]:
        item = self._item(event.value, shape.kind)
        part = self._part(item, shape, as_int(event.value.get(shape.index_key)) or 0)
        self._place(event, item, part)
        return item, part

    def _place(self, event: Event, item: EngineItem, part: EnginePart | None) -> None:
        value = event.value
        if value.get("output_index") != item.number:
            self._renumber(event, value, "output_index", item.number)
        if value.get("item_id") != item.id and item.id and "item" not in value:
            self._renumber(event, value, "item_id", item.id)
        key = part.block.shape.index_key if part else ""
        if part and key and value.get(key) != part.number:
            self._renumber(event, value, key, part.number)

    def _read_delta(self, event: Event, shape: PartShape) -> None:
        item, part = self._locate(event, shape)
        text = event.value.get("delta")
        if type(text) is not str:
            text = ""
            self._renumber(event, event.value, "delta", text)
        self._add_text(item, part, text, event if part.block.shape is shape else None)

    def _add_text(self, item: EngineItem, part: EnginePart, text: str, event: Event | None) -> None:
        block = part.block
        part.texts.append(text)
        if item.block.kind == "call":
            self._pieces.append(CallFragment(item.number, text, event=event, block=block))
        else:
            kind = Reasoning if item.block.kind == "reasoning" else Text
            self._pieces.append(kind(text, event=event, verbatim=True, block=block))

    def _catch_up(self, item: EngineItem, part: EnginePart, whole: Any, *, is_expected: bool = False) -> None:
        """A `.done` event or the final response may hold text that no delta brought."""
        if isinstance(whole, dict) and part.block.shape is ARGUMENTS and self._missing(Repair.ARGUMENTS) is None:
            whole = codec.dumps_text(whole)
        so_far = "".join(part.texts)
        is_news = isinstance(whole, str) and whole != so_far and part.block.shape is not OTHER
        is_wanted = is_news and (is_expected or self._missing() is None)
        is_closed = item.is_done or part.is_done
        if is_wanted and whole.startswith(so_far) and not is_closed:
            self._add_text(item, part, whole[len(so_far) :], None)

    def _read_part(self, event: Event, holder: str, *, is_done: bool) -> None:
        value = event.value
        body = as_object(value.get("part"))
        known = self._items.find(value)
        is_thought = holder == "summary" or body.get("type") == "reasoning_text"
        is_in_reasoning = known is not None and known.block.kind == "reasoning"
        item = self._item(value, "reasoning" if is_thought or is_in_reasoning else "text")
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
            item = self._items.find(event.value, _kind_of(body))
            item = item or self._add_item(body, index, self._missing())
            self._place(event, item, None)
            self._end_item(item, body, event)
        else:
            self._place(event, self._add_item(body, index, event), None)

    def _end_item(self, item: EngineItem, body: JsonObject, event: Event | None, *, is_expected: bool = False) -> None:
        kind = item.block.kind
        if kind == "call":
            self._catch_up(item, self._part(item, ARGUMENTS, 0), body.get("arguments"), is_expected=is_expected)
        elif kind != "other":
            self._end_parts(item, body, "summary", is_expected=is_expected)
            self._end_parts(item, body, "content", is_expected=is_expected)
        self._pieces.append(BlockEnd(item.block, event, body))
        item.is_done = True

    def _end_parts(self, item: EngineItem, body: JsonObject, holder: str, *, is_expected: bool) -> None:
        for place, given in enumerate(as_objects(body.get(holder))):
            is_new = (holder, place) not in item.parts
            part = self._part(item, _shape_of(given, item.block.kind, holder), place, is_announced=True)
            if is_new:
                part.block.body = given
            self._catch_up(item, part, given.get("text"), is_expected=is_expected)
            self._pieces.append(BlockEnd(part.block, body=given))

    def _read_ending(self, event: Event, *, is_whole: bool) -> None:
        response = self._response_in(event)
        self._end_items(as_objects(response.get("output")), is_whole=is_whole)
        usage = _usage(as_object(response.get("usage")), event)
        word = _finish_word(event.value["type"], response)
        finish = self._finish(word, 0, event)
        assert isinstance(finish, Finish)
        agrees = response.get("status") == word and event.value["type"] == f"response.{word}"
        if not (agrees or word == "content_filter"):
            finish.word = None
        limit = self._context.request.token_limit
        finish.at_limit = bool(usage.output and limit and usage.output >= limit)
        self._pieces += [finish, usage, End()]

    def _end_items(self, output: list[JsonObject], *, is_whole: bool) -> None:
        """The final response may list items that no event told of, and lack others."""
        unlisted = dict.fromkeys(self._items)
        for body in output:
            item = self._items.named_in(body)
            if item not in unlisted:
                item = next((other for other in unlisted if other.is_like(body)), None)
            if item and not item.has_ids_of(body):
                self._missing()  # the ids that the events gave stand
            lacks_no_event = is_whole or (item and item.is_done)
            event = None if lacks_no_event else self._missing()
            item = item or self._add_item(body, None, event)
            unlisted.pop(item, None)
            self._end_item(item, body, event, is_expected=is_whole)
        for item in unlisted:
            self._pieces.append(BlockEnd(item.block, self._missing()))


def _kind_of(item: JsonObject) -> BlockKind:
    return _ITEM_KINDS.get(as_text(item.get("type")), "other")


def _finish_word(event_type: str, response: JsonObject) -> str:
    if as_object(response.get("incomplete_details")).get("reason") == "content_filter":
        return "content_filter"
    is_incomplete = response.get("status") == "incomplete" or event_type == "response.incomplete"
    return "incomplete" if is_incomplete else "completed"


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
