"""The client's response, as bytes."""

from dataclasses import dataclass

from proxy.protocols.apis import Api
from proxy.repairs.context import Context
from proxy.repairs.names import REQUEST_REPAIRS, Repair
from proxy.repairs.pieces import Batch
from proxy.wire import codec
from proxy.wire.events import Event, encode
from proxy.wire.failure import Failure


@dataclass(slots=True)
class Whole:
    """A response that is no stream."""

    status: int
    body: bytes
    is_engines: bool = False  # these are the engine's own bytes


class Reply:
    """What goes to the client: a stream of events, or one whole response."""

    def __init__(self, api: Api, context: Context) -> None:
        self.api = api
        self.encoder = api.encoder(context)
        self.whole: Whole | None = None
        self.failure: Failure | None = None
        self.has_begun = False  # bytes of a stream have gone out, so its status is 200
        self.is_paused = False  # what has been written stays here for now
        self._context = context
        self._streams = context.request.stream

    def switch(self, api: Api) -> None:
        self.api = api
        self.encoder = api.encoder(self._context)

    def take(self) -> bytes:
        """Return what has been written to the stream since the last call."""
        events = self.encoder.events
        if not (events and self._streams) or self.is_paused:
            return b""
        self.has_begun = True
        if len(events) == 1:
            event = events.pop()
            return encode(event, self.api.style) if event.raw is None else event.raw
        style = self.api.style
        data = b"".join([encode(event, style) if event.raw is None else event.raw for event in events])
        events.clear()
        return data

    def keep_alive(self) -> None:
        if not (self.is_paused or self.encoder.write_keep_alive()):
            # A blank line after it would make an event with no data, which some clients die of.
            self.encoder.events.append(Event(None, b": keep-alive\n"))

    def pass_on(self, status: int, engines_body: bytes | None) -> bool:
        """Tell whether the engine's whole response, in the client's protocol, will do as it is."""
        if engines_body is None or self._streams or not self._context.tally.keys() <= REQUEST_REPAIRS:
            return False
        self.whole = Whole(status, engines_body, is_engines=True)
        return True

    def write(self, held: list[Batch]) -> None:
        for batch in held:
            self.encoder.write(batch)

    def finish(self, status: int) -> None:
        if not self._streams:
            self.whole = Whole(status if status < 300 else 200, codec.dumps(self.encoder.assemble()))

    def fail(
        self, failure: Failure, held: list[Batch], event: Event | None = None, refusal: Whole | None = None
    ) -> None:
        """End in an error, after the text so far. `event` or `refusal` is the engine's, in the client's protocol."""
        self.failure = failure
        api = self.api
        context = self._context
        if self._streams:
            self.write(held)
        has_events = self.has_begun or self.encoder.events or event
        if not (self._streams and has_events):
            self.whole = self._error_response(failure, refusal)
        elif event is not None:
            is_valid = not event.faults and event.name == api.error_event_name and api.is_valid_error(event.value)
            self.encoder.write_error(failure, api.error_body(failure), event if self._lets_pass(is_valid) else None)
        elif failure.code not in ("broken_stream", "empty_response") or context.allows(Repair.BROKEN_STREAM):
            self.encoder.write_error(failure, api.error_body(failure), None)

    def _error_response(self, failure: Failure, refusal: Whole | None) -> Whole:
        value = refusal and codec.object_in(refusal.body.decode(errors="replace"))
        if refusal and (refusal.status < 400 or self._lets_pass(self.api.is_valid_error(value))):
            return refusal
        return Whole(failure.status, codec.dumps((value or {}) | self.api.error_body(failure)))

    def _lets_pass(self, is_valid: bool) -> bool:
        if is_valid or not self._context.allows(Repair.ERROR_SHAPE):
            return True
        self._context.count(Repair.ERROR_SHAPE)
        return False
