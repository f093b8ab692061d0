"""OpenAI's `/v1/responses`: reads the engine's events, and writes those about the response as a whole."""

from typing import Any, ClassVar

from proxy.protocols import errors
from proxy.protocols.base import broke_off, said_nothing
from proxy.protocols.blocks import Block, Kind, event_of
from proxy.protocols.response_items import (
    ARGUMENTS,
    OPAQUE,
    SHAPES,
    ItemProtocol,
    Part,
    PartShape,
    item_of,
    kind_of,
    shape_of,
)
from proxy.repairs.ask import Ask
from proxy.repairs.ledger import Ledger, Repair
from proxy.repairs.pieces import Finish
from proxy.repairs.profile import Profile
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text
from proxy.wire.events import Event, Instead, Taken
from proxy.wire.failure import Failure

_DELTAS = {f"{shape.events}.delta": shape for shape in SHAPES}
_TEXT_DONES = {f"{shape.events}.done": shape for shape in SHAPES}
_PART_EVENTS = {"response.content_part": "content", "response.reasoning_summary_part": "summary"}
_ENDINGS = ("response.completed", "response.incomplete", "response.done")
_NOT_YET_ANSWERED = ("queued", "in_progress", "cancelled", "failed")


class Responses(ItemProtocol):
    finish_words: ClassVar[dict[Finish, str]] = {"stop": "completed", "length": "incomplete", "tool_calls": "completed"}

    def __init__(self, ask: Ask, profile: Profile, ledger: Ledger, *, streams: bool) -> None:
        super().__init__(ask, profile, ledger, streams=streams)
        self._response: JsonObject = {}
        self._by_id: dict[str, Block] = {}
        self._by_index: dict[int | None, Block] = {}

    def passes(self, value: Any, name: bytes | None) -> Taken:
        shape, block, text = _DELTAS[value["type"]], self._by_id[value["item_id"]], value["delta"]
        item = item_of(block)
        part = item.filling
        if part is None or part.shape is not shape or part.text_is_done or type(text) is not str:
            return False
        in_place = (
            value.get("sequence_number", -1) > self._sequence
            and (value["item_id"], value["output_index"], name) == (item.id, block.index, value["type"].encode())
            and part.index is not None
            and (not shape.holder or value[f"{shape.holder}_index"] == part.index)
        )
        if not in_place and item.parts.get((shape.holder, value.get(f"{shape.holder}_index", 0))) is not part:
            return False
        if taken := self._passes_into(block, text, in_place=in_place):
            part.heard.append(text)
        if sent := taken.text if isinstance(taken, Instead) else taken and text:
            part.sent.append(sent)
        if sent or taken is True:
            self._sequence = value["sequence_number"]
        return taken

    def reword(self, value: Any, instead: Instead) -> bool:
        value["delta"] = instead.text
        return bool(instead.text)

    def error_in(self, event: Event) -> Failure | None:
        value = as_object(event.value)
        if value.get("type") == "response.failed":
            self._response = as_object(value.get("response")) or self._response
            return errors.read_error(self._response.get("error") or "The engine's response failed.")
        return None if value.get("object") == "response" and not self.streams else super().error_in(event)

    def read(self, event: Event) -> None:
        value = as_object(event.value)
        kind = self._kind(event)
        if not kind and "output" in value:
            self._read_whole(event)
            return
        if not kind.startswith("response.") and kind != "keepalive" and (kind in ("", "ping") or not self._started):
            self._ledger.note(Repair.FRAMING)  # Node's SDK throws on these
            return
        self._named(event, kind)
        stem, _, step = kind.rpartition(".")
        if kind == "response.created":
            self._read_created(event)
            return
        if not self._started and kind != "keepalive" and self._ledger.note(Repair.ENVELOPE):
            self._response = as_object(value.get("response"))
            self._ensure_started()
        if kind in _DELTAS:
            self._read_delta(event, _DELTAS[kind])
        elif kind in _TEXT_DONES:
            self._read_text_done(event, _TEXT_DONES[kind])
        elif stem in _PART_EVENTS:
            self._read_part(event, _PART_EVENTS[stem], done=step == "done")
        elif stem == "response.output_item":
            self._read_item(event, done=step == "done")
        elif kind in _ENDINGS:
            self._read_ending(event)
        else:
            self._read_other(event)

    def end(self, terminator: Event | None, *, orderly: bool) -> None:
        if not self._sources:
            raise said_nothing()
        if not (orderly or self._turn.content.scan.ended):
            raise broke_off()
        self._ledger.note(Repair.ENVELOPE)
        self._finish(None, None)

    def conclude(self, said: Finish) -> None:
        self._finish(None, said)

    def fail(self, failure: Failure, original: Event | None = None) -> None:
        self._note_foreign_error(original)
        error = self.error_body(failure)["error"]
        self._send(event_of("error", code=failure.code, message=failure.message, param=failure.place, error=error))
        output = [self._whole_item(block) for block in self._opened]
        failed = {"status": "failed", "error": {"code": failure.code, "message": failure.message}, "output": output}
        self._send(event_of("response.failed", response=self._envelope() | failed))

    def keep_alive(self) -> Event | None:
        # Codex counts only events as life, but the SDKs throw on any before `response.created`.
        return event_of("keepalive", sequence_number=self._sequence) if self._started else None

    def assemble(self) -> Any:
        return self.out[-1].value["response"]

    def _envelope(self) -> JsonObject:
        own = {"id": self._new_id("resp_"), "object": "response", "created_at": self._ask.now, "model": self._ask.model}
        return own | self._response

    def _ensure_started(self) -> None:
        if not self._started:
            response: JsonObject = self._envelope() | {
                "status": "in_progress",
                "output": [],
                "usage": None,
                "incomplete_details": None,
            }
            self._read_created(event_of("response.created", response=response))

    def _read_created(self, event: Event) -> None:
        if self._started and self._ledger.note(Repair.ENVELOPE):
            return
        self._started, self._response = True, as_object(event.value.get("response"))
        self._mend(event, self._response, "output", [])
        self._mend(event, event.value, "response", self._response)
        self._send(event)

    def _read_whole(self, event: Event) -> None:
        response = self._response = event.value
        if not self.streams and response.get("status") in _NOT_YET_ANSWERED:
            self.out.append(event_of("response.completed", response=response))
            self.done = True
            return
        if self.streams:
            self._ledger.note(Repair.FRAMING)
        self._ensure_started()
        self._read_ending(
            event_of(
                "response.incomplete" if response.get("status") == "incomplete" else _ENDINGS[0], response=response
            )
        )

    def _source(self, value: JsonObject, kind: Kind | None) -> Block | None:
        """Find the item that an event is about, by whatever the engine gives."""
        body = as_object(value.get("item"))
        ids = (as_text(value.get("item_id")), as_text(body.get("id")), as_text(body.get("call_id")))
        candidates = [self._by_index.get(as_int(value.get("output_index"))), *(self._by_id.get(i) for i in ids)]
        fitting = [block for block in candidates if block and kind in (None, block.kind)]
        # Several calls may share an id or an index, so the one that is still open comes first.
        by_id = [block for block in fitting if block in candidates[1:]]
        found = next((block for block in by_id + fitting if not item_of(block).stopped), next(iter(by_id), None))
        if found or kind is None:
            return found
        return next((b for b in reversed(self._sources[-8:]) if b.kind == kind and not item_of(b).stopped), None)

    def _register(self, value: JsonObject, body: JsonObject, start: Event | None) -> Block:
        block = self._begin_item(body, start)
        self._by_id |= {as_text(body.get(key)): block for key in ("call_id", "id") if as_text(body.get(key))}
        if (index := as_int(value.get("output_index"))) is not None:
            self._by_index[index] = block
        return block

    def _source_or_new(self, value: JsonObject, kind: Kind) -> Block:
        if block := self._source(value, kind):
            return block
        self._ledger.note(Repair.ENVELOPE)
        given = {"id": value.get("item_id"), "name": value.get("name"), "call_id": value.get("call_id")}
        return self._register(value, self._new_body(kind) | {key: item for key, item in given.items() if item}, None)

    def _locate(self, value: JsonObject, shape: PartShape) -> tuple[Block, Part]:
        block = self._source_or_new(value, shape.kind)
        return block, self._part(block, shape, as_int(value.get(f"{shape.holder}_index")) or 0)

    def _read_delta(self, event: Event, shape: PartShape) -> None:
        block, part = self._locate(event.value, shape)
        if text := as_text(event.value.get("delta")):
            if part.start is None and not part.heard and shape.holder:
                self._ledger.note(Repair.ENVELOPE)
            self._hear_part(block, part, text, event)
        elif block.open or (block.kind != "call" and not block.heard and block.index is None):
            self._open_part(block, part)
            self._mend(event, event.value, "delta", "")
            self._send_about(event, block, part)

    def _read_text_done(self, event: Event, shape: PartShape) -> None:
        block, part = self._locate(event.value, shape)
        self._catch_up(block, part, event.value.get(shape.text_key))
        if shape is ARGUMENTS:
            self._turn.calls.end(block.key)
            self._write(block)
        if self._can_finish(block, part):
            self._finish_text(block, part, event)

    def _read_part(self, event: Event, holder: str, *, done: bool) -> None:
        given = as_object(event.value.get("part"))
        block = self._source(event.value, None)
        is_thought = holder == "summary" or given.get("type") == "reasoning_text"
        kind: Kind = "reasoning" if is_thought or (block and block.kind == "reasoning") else "text"
        shape = shape_of(given, kind, holder)
        block = self._source_or_new(event.value, kind)
        part = self._part(block, shape, as_int(event.value.get(f"{holder}_index")) or 0)
        part.body = given
        if done:
            self._catch_up(block, part, given.get("text"))
            if self._can_finish(block, part):
                self._finish_part(block, part, event)
        elif part.index is None:
            part.start = event
            if shape is OPAQUE:
                self._open_part(block, part)

    def _can_finish(self, block: Block, part: Part) -> bool:
        if not part.heard and (block.open or block.kind != "call"):
            self._open_part(block, part)
        may_grow = block.kind != "call" and block is self._current and self._turn.holding
        return block.open and part.index is not None and not may_grow

    def _read_item(self, event: Event, *, done: bool) -> None:
        body = as_object(event.value.get("item"))
        if not body:
            self._ledger.note(Repair.ENVELOPE)
            return
        if not done:
            self._register(event.value, body, event)
            return
        block = self._source(event.value, kind_of(body))
        if block is None:
            self._ledger.note(Repair.ENVELOPE)
            block = self._register(event.value, body, None)
        self._stop(block, body, event)

    def _stop(self, block: Block, body: JsonObject, event: Event | None) -> None:
        self._catch_up_item(block, body)
        if not item_of(block).stopped:
            item_of(block).stopped = True
            self._stop_source(block, event)

    def _read_other(self, event: Event) -> None:
        value = event.value
        if isinstance(response := value.get("response"), dict) and not isinstance(response.get("output"), list):
            self._mend(event, response, "output", [])
        block = self._source(value, None)
        if block is None:
            self._send(event)
            return
        part = item_of(block).parts.get(("content", as_int(value.get("content_index")) or 0))
        if block.kind != "call":
            self._open_part(block, part) if part else self._open(block)
        if block.open:
            self._send_about(event, block, part if "content_index" in value else None)

    def _read_ending(self, event: Event) -> None:
        response = as_object(event.value.get("response"))
        unmatched = list(self._sources)
        for body in as_objects(response.get("output")):
            known = self._by_id.get(as_text(body.get("id"))) or self._by_id.get(as_text(body.get("call_id")))
            alike = (b for b in unmatched if all(b.body.get(key) == body.get(key) for key in ("type", "name")))
            block = known if known and known in unmatched else next(alike, None)
            if block:
                unmatched.remove(block)
            elif self.streams:
                self._ledger.note(Repair.ENVELOPE)
            self._stop(block or self._begin_item(body, None), body, None)
        incomplete = "incomplete" in (response.get("status"), event.value["type"].removeprefix("response."))
        self._finish(event, "length" if incomplete else "stop")

    def _finish(self, event: Event | None, said: Finish | None) -> None:
        self._ensure_started()
        for block in self._sources:
            self._stop(block, item_of(block).latest, None)
        event = event or event_of("response.completed", response=self._envelope() | {"status": "completed"})
        response = as_object(event.value.get("response"))
        used, limit = as_int(as_object(response.get("usage")).get("output_tokens")), self._ask.token_limit
        status = self.finish_words[self._turn.finish(said, at_limit=bool(used and limit and used >= limit))]
        self._write()
        self._close_all()
        output = [self._whole_item(block) for block in self._opened]
        (self._set if self._ledger.counts else self._mend)(event, response, "output", output)
        if isinstance(response.get("output_text"), str):
            parts = (part for body in output if body.get("type") == "message" for part in body["content"])
            self._set(event, response, "output_text", "".join(as_text(part.get("text")) for part in parts))
        filtered = as_object(response.get("incomplete_details")).get("reason") == "content_filter"
        kind = f"response.{status}"
        if (
            not filtered
            and (response.get("status"), event.value["type"]) != (status, kind)
            and self._ledger.note(Repair.FINISH)
        ):
            details = {"reason": "max_output_tokens"} if status == "incomplete" else None
            response |= {"status": status, "incomplete_details": details}
            event.value["type"], event.name, event.raw = kind, kind, None
        self._set(event, event.value, "response", response)
        self._send(event)
        self.done = True
