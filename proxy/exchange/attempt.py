"""One request to the engine, and the reading of its response: bytes to events, to pieces, to the answer."""

from itertools import takewhile

from proxy.exchange.adjustments import Adjustments
from proxy.exchange.outcome import Ending, Outcome
from proxy.exchange.prepare import EngineRequest
from proxy.exchange.reply import Reply
from proxy.exchange.resumed import Joint
from proxy.protocols import errors
from proxy.protocols.apis import api_that_answers
from proxy.protocols.decoder import Decoder
from proxy.repairs.answer import Answer
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Batch, End, Error, Token, detach
from proxy.wire import codec
from proxy.wire.events import Event, Signal, Style
from proxy.wire.failure import Failure, engine_failure
from proxy.wire.framer import Framer

_ENDINGS = frozenset((End, Error))


class Attempt:
    """A request to send, and the reader of its response."""

    def __init__(
        self,
        request: EngineRequest,
        context: Context,
        answer: Answer,
        reply: Reply | None,
        joint: Joint | None = None,
        *,
        is_second_try: bool = False,
    ) -> None:
        """With a `reply`, the engine's events go to the client. Without one, only what they say counts."""
        self.request = request
        self.answer = answer
        self.status = 0
        self.ending: Ending | None = None
        self.failure: Failure | None = None
        self.error_event: Event | None = None
        self.terminator: Event | None = None
        self.body: bytes | None = None  # of a response that was read whole
        self.events = 0  # the skimmer adds those that it takes
        self.decoder: Decoder = request.api.decoder(context, streams=request.streams)
        self.decoder.is_detached = reply is None
        self.context = context
        self.is_second_try = is_second_try
        self._reply = reply
        self._joint = joint
        self._framer: Framer | None = None
        self._parts: list[bytes] = []

    @property
    def is_native(self) -> bool:
        return self._reply is not None

    @property
    def is_resumed(self) -> bool:
        return self._joint is not None

    @property
    def held(self) -> int:
        """How many bytes wait to be parsed."""
        return self._framer.held if self._framer else sum(map(len, self._parts))

    @property
    def is_streaming(self) -> bool:
        return self._framer is not None

    def begin(self, status: int) -> None:
        self.status = status
        if self.request.streams and status < 300:
            self._framer = self._new_framer(self.request.api.style)

    def feed(self, data: bytes) -> Token | None:
        """If `data` was one well-formed event that held one token and nothing else, return that."""
        if self._framer is None:
            self._parts.append(data)
            return None
        try:
            events = self._framer.feed(data)
            is_one_event = len(events) == 1 and events[0].raw == data and not events[0].faults
            pieces = self._read(events)
        except Failure as failure:
            self.stop(failure)
            return None
        if is_one_event and len(pieces) == 1 and isinstance(pieces[0], Token):
            return pieces[0]
        return None

    def decode_again(self, data: bytes) -> Token:
        """Decode an event that differs only in its text from one for which `feed` has returned a token."""
        assert self._framer
        (token,) = self.decoder.decode(*self._framer.feed(data))
        assert isinstance(token, Token)
        return token

    def close(self, *, intact: bool) -> None:
        """The body has ended, or if not `intact`, its connection has."""
        try:
            if self._framer:
                # What is unreadable at the very end is where the response broke off.
                self._read(list(takewhile(lambda event: event.value is not Signal.UNREADABLE, self._framer.flush())))
            elif self.status >= 300:
                self._read_refusal()
            elif intact:
                self._read_whole()
        except Failure as failure:
            self.stop(failure)
        if self.ending:
            return
        if self._has_whole_answer(intact=intact):
            self.ending = Ending.WHOLE
            self.terminator = self.decoder.terminator() if self._reply else None
        elif intact and not self.answer.has_begun:
            message = "The engine ended its response without an answer."
            self.stop(engine_failure("empty_response", message), Ending.EMPTY)
        else:
            message = "The engine's response broke off before the answer was finished."
            self.stop(engine_failure("broken_stream", message), Ending.BROKE_OFF)

    def stop(self, failure: Failure, ending: Ending = Ending.FAILED) -> None:
        if self.ending is None:
            self.failure = failure
            self.ending = ending

    def outcome(self, adjustments: Adjustments) -> Outcome:
        assert self.ending
        return Outcome(
            adjustments=adjustments,
            request=self.request,
            context=self.context,
            answer=self.answer,
            ending=self.ending,
            status=self.status,
            failure=self.failure,
            events=self.events,
            has_other_output=self.decoder.has_other_output,
            is_native=self.is_native,
            body=self.body,
            terminator=self.terminator,
            error_event=self.error_event,
        )

    def _has_whole_answer(self, *, intact: bool) -> bool:
        """Tell whether a response that has ended with no terminator lacks nothing else."""
        if self.decoder.is_complete:
            return bool(self.answer.turns)
        api = self._reply.api if self._reply else self.request.api
        return self.answer.is_whole(may_lack_choices=intact and not api.has_terminator)

    def _read(self, events: list[Event]) -> Batch:
        """Return the last pieces, unless the response has ended."""
        answer = self.answer
        pieces = []
        for event in events:
            if event.faults:
                self._note_faults(event)
            if type(event.value) is Signal:
                self._read_signal(event)
            else:
                if not self.events:
                    self._look_at_first(event)
                self.events += 1
                pieces = self.decoder.decode(event)
                if pieces and type(pieces[-1]) in _ENDINGS:
                    self._read_last(pieces)
                if pieces:
                    answer.feed(pieces if self._reply else self._detached(pieces))
                if answer.must_hang_up and self.request.streams:
                    self.ending = self.ending or Ending.HUNG_UP
            if self.ending:
                return []
        return pieces

    def _detached(self, pieces: Batch) -> Batch:
        detach(pieces)
        if self._joint:
            self._joint.fit(pieces)
        return pieces

    def _read_last(self, pieces: Batch) -> None:
        last = pieces.pop()
        if type(last) is Error:
            self.error_event = last.event if self._reply else None
            self.stop(last.failure)
            for piece in pieces:  # their event says that the answer is over, which the error will
                piece.verbatim = False
        else:
            self.ending = Ending.WHOLE
            self.terminator = last.event if self._reply else None

    def _read_signal(self, event: Event) -> None:
        if event.value is Signal.DONE:
            if self.answer.turns and self.request.api.style is Style.SSE:  # else the end of the body tells
                is_own = self._reply is not None and self._reply.api.ends_in_done
                self.ending = Ending.WHOLE
                self.terminator = event if is_own else None
        elif event.value is Signal.UNREADABLE and self.context.allows(Repair.JSON):
            raise engine_failure("unreadable_event", "The engine sent something that is not JSON and cannot be mended.")
        elif event.raw and self._reply and self.context.request.stream:
            self._reply.encoder.events.append(event)

    def _note_faults(self, event: Event) -> None:
        for repair in map(Repair, event.faults):
            if self.context.allows(repair):
                self.context.count(repair)
                event.raw = None

    def _look_at_first(self, event: Event) -> None:
        if self._reply is None:
            return
        api = api_that_answers(self.request.api, event.value)
        if api is not self.request.api:
            self.decoder = api.decoder(self.context, streams=self.request.streams)
            self._reply.switch(api)
            self.answer.switch(self._reply.encoder.vocabulary, self._reply.encoder.write)

    def _new_framer(self, style: Style) -> Framer:
        return Framer(style, self.context.request.model, self.context.profile.event_limit)

    def _read_refusal(self) -> None:
        body = self.body = b"".join(self._parts)
        try:
            value = codec.loads(body)
        except ValueError:
            value = body.decode(errors="replace").strip() or f"The engine answered with status {self.status}."
        self.stop(errors.read_error(value, self.status if self.status >= 400 else 502), Ending.REFUSED)

    def _read_whole(self) -> None:
        """Read a body that should be one JSON document, in whichever form the engine sent it."""
        body = self.body = b"".join(self._parts)
        self._parts = []
        try:
            events = [Event(codec.loads(body), body)]
        except ValueError:
            is_sse = not body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
            framer = self._new_framer(Style.SSE if is_sse else Style.NDJSON)
            events = [event for event in framer.feed(body + b"\n") + framer.flush() if event.value is not Signal.NOISE]
            if is_sse or len(events) > 1:
                self.decoder = self.request.api.decoder(self.context, streams=True)
                if body.strip() and self.context.allows(Repair.FRAMING):
                    self.context.count(Repair.FRAMING)
        self._read(events)
