"""What every decoder is: the reader of one engine response."""

from abc import ABC, abstractmethod
from typing import Any

from proxy.protocols import errors
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Error, Finish, Opaque, Piece, Reason
from proxy.wire.codec import JsonObject, as_object, as_text
from proxy.wire.events import Event
from proxy.wire.failure import engine_failure

# Stands for an event that the engine left out, where a rule forbids making up for it.
OMITTED = Event({}, b"")

_REASONS: dict[str, Reason] = {
    **dict.fromkeys(("stop", "end_turn", "eos", "eos_token", "end", "word", "stop_sequence", "complete"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "max_length", "limit", "model_length", "repetition"), "length"),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "tool_calls"),
    **dict.fromkeys(("content_filter", "refusal"), "content_filter"),
    "completed": "stop",
    "incomplete": "length",
}
_ABORTS = ("abort", "aborted", "error", "cancelled", "canceled")


class Decoder(ABC):
    """Turns events into pieces. It also corrects the protocol's own bookkeeping, in the event itself."""

    def __init__(self, context: Context, *, streams: bool) -> None:
        self.is_complete = not streams  # the response needs no terminator to count as whole
        self.has_other_output = False  # than text and calls: a refusal, audio or pictures
        self.is_detached = False  # its events don't reach the client, so only what its pieces say does
        self.timings: JsonObject = {}  # the engine's own, where it gives them
        self._has_refused = False
        self._context = context
        self._streams = streams

    @abstractmethod
    def decode(self, event: Event) -> list[Piece]:
        """`event` holds JSON. No pieces means that it is dropped."""

    def terminator(self) -> Event | None:
        """Account for a stream that is whole but for its last event. Return what stands for that event."""
        return None

    def _mend(self, event: Event, holder: JsonObject, key: str, value: Any, repair: Repair = Repair.ENVELOPE) -> None:
        if (key not in holder or holder[key] != value) and self._context.allows(repair):
            self._context.count(repair)
            holder[key] = value
            event.raw = None

    def _renumber(self, event: Event, holder: JsonObject, key: str, value: Any) -> None:
        """Like `_mend`, for a slot that the encoder relies on. With the repair off, only the bytes stay wrong."""
        self._mend(event, holder, key, value)
        holder[key] = value

    def _missing(self, repair: Repair = Repair.ENVELOPE) -> Event | None:
        """Return None, for which the encoder builds the event, or OMITTED."""
        if not self._context.allows(repair):
            return OMITTED
        self._context.count(repair)
        return None

    def _surplus(self, event: Event, repair: Repair = Repair.ENVELOPE) -> list[Piece]:
        """Drop an event that should not be there."""
        return [] if self._missing(repair) is None else [Opaque(event)]

    def _finish(self, word: str | None, choice: int, event: Event | None) -> Finish | Error:
        if word and word.lower() in _ABORTS and self._context.allows(Repair.BROKEN_STREAM):
            self._context.count(Repair.BROKEN_STREAM)
            return Error(engine_failure("aborted", "The engine aborted the answer."))
        if self._has_refused and word == "stop":
            word = "refusal"
        return Finish(_REASONS.get((word or "").lower()), word, choice, event, verbatim=True)

    def _event_type(self, event: Event) -> str:
        """Return the type of an event that should give it both as its SSE name and in its JSON."""
        kind = as_text(as_object(event.value).get("type")) or event.name or ""
        if not (kind and isinstance(event.value, dict) and kind.isprintable()):
            return ""
        self._renumber(event, event.value, "type", kind)
        if event.name != kind:
            if event.raw is not None and self._missing(Repair.FRAMING) is None:
                event.raw = None
            event.name = kind
        return kind


def error_in(event: Event) -> Error | None:
    return Error(errors.read_error(event.value), event) if errors.is_error(as_object(event.value), event.name) else None
