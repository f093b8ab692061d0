from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

from proxy.protocols import summaries
from proxy.protocols.blocks import BlockEncoder, ClientBlock
from proxy.protocols.decoder import OMITTED
from proxy.protocols.responses import state
from proxy.protocols.responses.envelope import NOT_ANSWERED, error_code, settings_of
from proxy.protocols.responses.items import Item, Part
from proxy.protocols.responses.parts import ARGUMENTS, CUSTOM_INPUT, OTHER, TEXT, THOUGHT, PartBlock, PartShape
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Block, BlockEnd, BlockKind, CallStart, End, Reason, Start, Usage
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text
from proxy.wire.events import Event, typed_event
from proxy.wire.failure import Failure

_ID_PREFIXES = {"text": "msg_", "reasoning": "rs_", "call": "fc_", "other": "item_"}
_PART_INDEXES = ("content_index", "summary_index")
_OWN_SHAPES = {"text": TEXT, "reasoning": THOUGHT, "call": ARGUMENTS}


class ResponsesEncoder(BlockEncoder):
    """Writes a response's numbered events, and the final response that repeats them."""

    plain_keys = frozenset(
        ("type", "sequence_number", "item_id", "output_index", "content_index", "summary_index", "delta", "obfuscation")
    )
    finish_words: ClassVar[Mapping[Reason, str]] = {
        "stop": "completed",
        "length": "incomplete",
        "tool_calls": "completed",
        "content_filter": "incomplete",
    }
    other_endings = ("content_filter", *NOT_ANSWERED)
    numbers_events = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sequence = -1
        self._response: JsonObject = {}
        self._finished: JsonObject | None = None  # the response in the last event
        self._items: dict[ClientBlock, Item] = {}
        self._has_own_id = False  # whatever id the engine gives

    def write_error(self, failure: Failure, body: JsonObject, original: Event | None) -> None:
        if original and not self._context.allows(Repair.ERROR_SHAPE):
            self.events.append(original)
            return
        self._emit(None, "error", code=failure.code, message=failure.message, param=failure.place, error=body["error"])
        output = [self._items[block].whole("incomplete" if block.is_open else "completed") for block in self._opened]
        error = {"code": error_code(failure), "message": failure.message}
        failed = {"status": "failed", "error": error, "output": output, "store": False}
        self._emit(None, "response.failed", response=self._envelope() | failed)

    def write_keep_alive(self) -> bool:
        """Codex counts only events as life, and SDKs take none before `response.created`."""
        if not self._is_started:
            if self._context.request.is_stored:
                return False  # the client will need the engine's own id
            self._has_own_id = True
            self._start(Start({}))
        self._emit(None, "keepalive")
        return True

    def continue_response(self) -> None:
        self._has_own_id = self._is_started

    def assemble(self) -> Any:
        return self.events[-1].value["response"]

    def _send(self, event: Event) -> None:
        value = event.value
        if type(value) is dict:
            number = value.get("sequence_number")
            if type(number) is not int or number <= self._sequence:
                number = value["sequence_number"] = self._sequence + 1
                event.raw = None
            self._sequence = number
            if self._has_own_id and "id" in as_object(value.get("response")):
                event.set(value["response"], "id", self._envelope()["id"])
        self.events.append(event)

    def to_store(self) -> JsonObject | None:
        response = self._finished
        if response and self._context.request.is_kept and state.is_ours(as_text(response.get("id"))):
            return response
        return None

    def _new_id(self, prefix: str, number: int = 0) -> str:
        return super()._new_id(prefix + state.OWN_MARK, number)

    @cached_property
    def _own_envelope(self) -> JsonObject:
        request = self._context.request
        own = {"id": self._new_id("resp_"), "object": "response", "created_at": request.now, "model": request.model}
        empty: JsonObject = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        return own | empty | settings_of(request.fields) | {"store": request.is_kept}

    def _envelope(self) -> JsonObject:
        return self._own_envelope | self._response

    def _write_start(self, start: Start) -> None:
        self._response = start.body
        if start.event:
            self._emit(start.event, "response.created", response=start.body)
        else:
            self._emit(None, "response.created", response=self._envelope() | {"status": "in_progress", "output": []})

    def _summary_body(self, summary: str | None) -> JsonObject | None:
        if summary is None:
            return None
        return {"type": "compaction", "id": self._new_id("cmp_"), "encrypted_content": summaries.sealed(summary)}

    def _new_body(self, kind: BlockKind) -> JsonObject:
        bodies: dict[BlockKind, JsonObject] = {
            "call": {"type": "function_call"},
            "reasoning": {"type": "reasoning", "summary": [], "content": []},
            "text": {"type": "message", "role": "assistant", "content": []},
        }
        return bodies[kind] | {"status": "in_progress"}

    def _item(self, block: ClientBlock) -> Item:
        if (item := self._items.get(block)) is None:
            item_id = as_text(block.body.get("id")) or self._new_id(_ID_PREFIXES[block.kind], len(self._items))
            is_implied = block.kind != "other" and block.body.keys() <= {"type", "id"}
            body = self._new_body(block.kind) if is_implied else block.body
            item = self._items[block] = Item(block.kind, item_id, body)
        return item

    def _write_block_start(self, block: ClientBlock, call: CallStart | None) -> None:
        item = self._item(block)
        if call:
            self._name_call(item, call)
            item.parts.append(Part(ARGUMENTS, {}, 0))
        start = block.source.start if block.source else None
        self._emit(start, "response.output_item.added", output_index=block.index, item=item.opening())

    def _name_call(self, item: Item, call: CallStart) -> None:
        """The model called a function, which may stand for a tool of another kind or in a namespace."""
        item.call = {"call_id": call.id, "name": call.name}
        if form := self._context.request.tool_forms.get(call.name):
            item.call["name"] = form.name
            if form.namespace:
                item.call["namespace"] = form.namespace
            item.form = form if form.kind != "function" else None
        elif namespace := as_text(item.body.get("namespace")):
            item.call["name"] = call.name.removeprefix(namespace).removeprefix("__")

    def _place(self, block: ClientBlock, item: Item, part: Part | None) -> JsonObject:
        place = {"item_id": item.id, "output_index": block.index}
        if part and part.shape.index_key:
            place[part.shape.index_key] = part.index
        return place

    def _open_part(self, block: ClientBlock, item: Item, source: Block | None) -> Part:
        if block.kind == "call":
            return item.parts[0]
        if (part := item.by_source.get(source)) and not part.text_is_done:
            return part
        if isinstance(source, PartBlock) and part is None and source.parent is block.source:
            shape = source.shape
            body = source.body
            start = source.start
        elif item.parts and not item.parts[-1].text_is_done and item.parts[-1].shape is not OTHER:
            return item.parts[-1]
        else:
            shape = _OWN_SHAPES[block.kind]
            body = shape.new_body()
            start = None
        index = sum(other.shape.holder == shape.holder for other in item.parts)
        part = item.by_source[source] = Part(shape, body, index)
        item.parts.append(part)
        self._emit(start, f"{shape.part_events}.added", **self._place(block, item, part), part=part.whole())
        return part

    def _write_delta(self, block: ClientBlock, source: Block | None, text: str, event: Event | None) -> None:
        item = self._items[block]
        part = self._open_part(block, item, source)
        part.texts.append(text)
        if item.form:
            return  # its input is known only when the arguments close
        shape = part.shape
        slots = self._place(block, item, part)
        if event is not None and event.name == shape.delta:
            self._emit(event, shape.delta, delta=text, **slots)
            return
        value = {key: it for key, it in event.value.items() if key not in _PART_INDEXES} if event else {}
        value |= {"type": shape.delta, "delta": text, **slots}
        if shape is TEXT:
            value.setdefault("logprobs", self._logprobs)
            part.logprobs += self._logprobs
            self._logprobs = []
        self._send(Event(value, None, shape.delta))

    def _write_opaque(self, block: ClientBlock, source: Block, event: Event) -> None:
        item = self._items[block]
        part = self._open_part(block, item, source) if source.parent and block.kind != "other" else None
        place = self._place(block, item, part)
        self._emit(event, "", **{key: place[key] for key in place if key in event.value})

    def _note_block_end(self, block: ClientBlock, end: BlockEnd) -> None:
        item = self._item(block)
        source = end.block
        if not isinstance(source, PartBlock):
            item.body = end.body or item.body
            return
        part = item.parts[0] if block.kind == "call" and item.parts else item.by_source.get(source)
        is_worth_telling = source.shape is OTHER or not block.was_emptied
        if part is None and block.is_open and is_worth_telling:
            part = self._open_part(block, item, source)
        if part is None:
            return
        part.body = end.body or part.body
        if not (block.is_open and end.event):
            return
        if end.event.name == source.shape.done:
            self._end_text(block, part, end.event)
        else:
            self._end_part(block, part, end.event)

    def _end_text(self, block: ClientBlock, part: Part, event: Event | None = None) -> None:
        if part.text_is_done or part.shape is OTHER:
            return
        part.text_is_done = True
        item = self._items[block]
        shape: PartShape = part.shape
        place = self._place(block, item, part)
        text = part.text
        if item.form:
            if item.form.kind != "custom" or not codec.is_json(text):
                return
            shape = CUSTOM_INPUT
            text = item.custom_input()
            event = None
            self._emit(None, shape.delta, **place, delta=text)
        if event is None and shape is TEXT:
            place["logprobs"] = part.logprobs
        elif event is None and item.call:
            place["name"] = item.call["name"]
        self._emit(event, shape.done, **place, **{shape.text_key: text})

    def _end_part(self, block: ClientBlock, part: Part, event: Event | None = None) -> None:
        self._end_text(block, part, event if event is OMITTED else None)
        if not part.is_done and part.shape.holder:
            part.is_done = True
            place = self._place(block, self._items[block], part)
            self._emit(event, f"{part.shape.part_events}.done", **place, part=part.whole())

    def _write_block_end(self, block: ClientBlock, event: Event | None) -> None:
        item = self._items[block]
        if self._logprobs and block.kind == "text":
            self._write_delta(block, None, "", None)
        # An engine that ends an item itself need not say the text once more.
        is_engines_own = event is not None and event.raw is not None and not item.form
        is_implied = event is OMITTED or is_engines_own
        for part in item.parts:
            self._end_part(block, part, OMITTED if is_implied else None)
        whole = item.whole("incomplete" if self._finish.reason == "length" else "completed")
        if "status" in whole:
            item.body = item.body | {"status": whole["status"]}
        self._emit(event, "response.output_item.done", output_index=block.index, item=whole)

    def _write_end(self, end: End) -> None:
        finish = self._finish
        if end.event is OMITTED:
            return
        event = self._endings[-1] if self._endings else typed_event("", response=self._envelope())
        response = event.value["response"]
        if finish.verbatim and finish.word in NOT_ANSWERED:
            self._send(event)
            return
        output = [self._items[block].whole("completed") for block in self._opened]
        if self._context.tally or event.raw is None:
            event.set(response, "output", output)
        if isinstance(response.get("output_text"), str):
            event.set(response, "output_text", _output_text(output))
        if not finish.verbatim or not self._endings:
            self._set_status(event)
        if self._usage:
            event.set(response, "usage", as_object(response.get("usage")) | _usage(self._usage))
        self._finished = response
        self._send(event)

    def _set_status(self, event: Event) -> None:
        finish = self._finish
        response = event.value["response"]
        reason = finish.reason or ("stop" if finish.word == "completed" else "length")
        status = self.finish_words[reason]
        cause = "content_filter" if reason == "content_filter" else "max_output_tokens"
        response["status"] = status
        response["incomplete_details"] = {"reason": cause} if status == "incomplete" else None
        if status == "completed" and not self._endings:
            request = self._context.request
            response["completed_at"] = request.now + int(request.elapsed())
        event.value["type"] = event.name = f"response.{status}"
        event.raw = None


def _output_text(output: list[JsonObject]) -> str:
    messages = (item for item in output if item.get("type") == "message")
    parts = (part for message in messages for part in as_objects(message["content"]))
    return "".join(as_text(part.get("text")) for part in parts)


def _usage(usage: Usage) -> JsonObject:
    given = usage.input or 0
    used = usage.output or 0
    return {
        "input_tokens": given,
        "input_tokens_details": {"cached_tokens": usage.cached or 0, "cache_write_tokens": 0},
        "output_tokens": used,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning or 0},
        "total_tokens": given + used,
    }
