from dataclasses import dataclass
from typing import Any

from proxy.protocols.decoder import Decoder, error_in
from proxy.protocols.messages import DELTAS
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import (
    Block,
    BlockEnd,
    BlockKind,
    BlockStart,
    CallFragment,
    End,
    Opaque,
    Piece,
    Reasoning,
    Start,
    Text,
    Usage,
)
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text
from proxy.wire.events import Event

_KINDS: dict[str, BlockKind] = {"text": "text", "thinking": "reasoning", "tool_use": "call"}
_DELTA_KINDS = {name: kind for kind, (name, _) in DELTAS.items()}


@dataclass(slots=True)
class _OpenBlock:
    block: Block
    number: int  # the index that it should have
    given_input: Any = None  # in its start, which counts only if no deltas follow


class MessagesDecoder(Decoder):
    """Reads a message's events, or one whole message, and keeps track of its open blocks."""

    def __init__(self, context: Context, *, streams: bool) -> None:
        super().__init__(context, streams=streams)
        self._is_started = False
        self._count = 0
        self._open: dict[int | None, _OpenBlock] = {}  # by the engine's index

    def decode(self, event: Event) -> list[Piece]:
        value = event.value
        kind = event.name
        if not (kind == "content_block_delta" and type(value) is dict and value.get("type") == kind):
            if error := error_in(event):
                return [error]
            if as_object(value).get("type") in ("message", None) and "content" in as_object(value):
                return self._read_whole(value)
            kind = self._event_type(event)
        if not kind:
            return self._surplus(event, Repair.FRAMING)
        if not self._is_started and kind not in ("message_start", "ping"):
            self._is_started = True
            return [Start({}, self._missing()), *self.decode(event)]
        match kind:
            case "content_block_delta":
                return self._read_delta(event)
            case "message_start":
                return self._surplus(event) if self._is_started else self._read_start(event)
            case "content_block_start":
                return self._read_block_start(event)
            case "content_block_stop":
                return self._read_block_stop(event)
            case "message_delta":
                return self._read_ending(event)
            case "message_stop":
                return [*self._stop_all(), End(event)]
        return [Opaque(event)]

    def terminator(self) -> Event | None:
        return self._missing()

    def _read_whole(self, message: JsonObject) -> list[Piece]:
        if self._streams:
            self._context.count(Repair.FRAMING)
        content = message["content"]
        if not isinstance(content, list):
            self._context.count(Repair.ENVELOPE)
        word = as_text(message.get("stop_reason")) or None
        opening: JsonObject = message | {"content": [], "stop_reason": None}
        pieces = self._read_start(Event({"type": "message_start", "message": opening}, None, "message_start"))
        ending = {"stop_reason": word, "stop_sequence": message.get("stop_sequence")}
        last = Event({"type": "message_delta", "delta": ending, "usage": dict(opening["usage"])}, None, "message_delta")
        return [*pieces, *self._whole_blocks(content), self._finish(word, 0, last), _usage(last.value, last), End()]

    def _read_start(self, event: Event) -> list[Piece]:
        self._is_started = True
        message = as_object(event.value.get("message"))
        content = message.get("content")
        for key, item in (("type", "message"), ("role", "assistant"), ("content", [])):
            self._mend(event, message, key, item)
        if "input_tokens" not in (usage := as_object(message.get("usage"))):
            self._renumber(event, message, "usage", {"input_tokens": 0, "output_tokens": 0} | usage)
        self._renumber(event, event.value, "message", message)
        blocks = self._whole_blocks(content) if not message.get("content") else []
        return [Start(message, event), _usage(message, None), *blocks]

    def _whole_blocks(self, content: Any) -> list[Piece]:
        pieces: list[Piece] = []
        if content and type(content) is str:
            content = [{"type": "text", "text": content}]
        for body in as_objects(content):
            if body.get("type") == "tool_use" and not isinstance(body.get("input"), dict):
                self._missing(Repair.ARGUMENTS)
            pieces += self._begin(body, None, None) + self._stop(None, None)
        return pieces

    def _read_block_start(self, event: Event) -> list[Piece]:
        body = as_object(event.value.get("content_block"))
        index = as_int(event.value.get("index"))
        pieces: list[Piece] = []
        if earlier := self._open.get(index):
            block = earlier.block
            if block.kind != "other" and all(block.body.get(key) == body.get(key) for key in ("type", "id", "name")):
                repeat = self._surplus(event)
                text = as_text(body.get(DELTAS[block.kind][1]))
                return repeat or ([self._content(earlier, text, None)] if text else [])
            pieces += self._stop(index, self._missing())
        self._renumber(event, event.value, "index", self._count)
        return pieces + self._begin(body, index, event)

    def _begin(self, body: JsonObject, index: int | None, start: Event | None) -> list[Piece]:
        block = Block(_KINDS.get(as_text(body.get("type")), "other"), body, start)
        opened = self._open[index] = _OpenBlock(block, self._count)
        self._count += 1
        if block.kind == "other":
            return [BlockStart(block)]
        key = "input" if block.kind == "call" else DELTAS[block.kind][1]
        empty: JsonObject | str = {} if block.kind == "call" else ""
        given = body.get(key)
        if start and start.raw is not None:
            self._mend(start, body, key, empty)
            if body.get(key) != empty:  # a rule has left it in the event
                given = None
        else:
            body[key] = empty
        if block.kind != "call":
            return [BlockStart(block), *([self._content(opened, given, None)] if given and type(given) is str else [])]
        opened.given_input = given
        call_id = as_text(body.get("id"))
        name = as_text(body.get("name"))
        fragment = CallFragment(
            opened.number,
            None,
            0,
            None,
            source=body,
            id=call_id,
            name=name,
            block=block,
            begins=True,
            empty_is_object=True,
        )
        return [BlockStart(block), fragment]

    def _read_delta(self, event: Event) -> list[Piece]:
        value = event.value
        delta = as_object(value.get("delta"))
        opened = self._open.get(as_int(value.get("index")))
        kind = _DELTA_KINDS.get(as_text(delta.get("type")))
        if opened and value.get("index") != opened.number:
            self._renumber(event, value, "index", opened.number)
        if opened and opened.block.kind == kind and kind:
            text = delta.get(DELTAS[kind][1])
            if type(text) is not str:
                text = ""
                self._renumber(event, delta, DELTAS[kind][1], text)
            return [self._content(opened, text, event)]
        is_hosted_input = kind == "call" and opened and opened.block.kind == "other"
        if opened and (kind is None or is_hosted_input):
            return [Opaque(event, opened.block, 0)]
        if (stray := self._surplus(event)) or kind is None:
            return stray
        text = as_text(delta.get(DELTAS[kind][1]))
        if kind == "call" and (calls := [it for it in self._open.values() if it.block.kind == "call"]):
            return [self._content(calls[-1], text, None)]
        return [Reasoning(text) if kind == "reasoning" else Text(text)]

    def _content(self, opened: _OpenBlock, text: str, event: Event | None) -> Piece:
        block = opened.block
        if block.kind != "call":
            return (Text if block.kind == "text" else Reasoning)(text, 0, event, verbatim=True, block=block)
        if text:
            opened.given_input = None
        return CallFragment(opened.number, text, 0, event, id="", name="", block=block)

    def _read_block_stop(self, event: Event) -> list[Piece]:
        index = as_int(event.value.get("index"))
        if index not in self._open:
            return self._surplus(event)
        self._renumber(event, event.value, "index", self._open[index].number)
        return self._stop(index, event)

    def _stop(self, index: int | None, event: Event | None) -> list[Piece]:
        opened = self._open.pop(index)
        given = opened.given_input
        end = BlockEnd(opened.block, event)
        return [self._content(opened, as_text(given) or codec.dumps_text(given), None), end] if given else [end]

    def _stop_all(self) -> list[Piece]:
        return [piece for index in list(self._open) for piece in self._stop(index, self._missing())]

    def _read_ending(self, event: Event) -> list[Piece]:
        value = event.value
        self._renumber(event, value, "delta", as_object(value.get("delta")))
        self._mend(event, value, "usage", {"output_tokens": 0} | as_object(value.get("usage")))
        word = as_text(value["delta"].get("stop_reason"))
        return (
            [*self._stop_all(), self._finish(word, 0, event), _usage(value, event)] if word else [_usage(value, event)]
        )


def _usage(holder: JsonObject, event: Event | None) -> Usage:
    usage = as_object(holder.get("usage"))
    given = as_int(usage.get("input_tokens"))
    cached = as_int(usage.get("cache_read_input_tokens"))
    total = None if given is None else given + (cached or 0)
    return Usage(total, as_int(usage.get("output_tokens")), cached, event=event, verbatim=True)
