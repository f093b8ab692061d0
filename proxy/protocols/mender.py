"""Mends one response: the engine's bytes go in, and the client's come out."""

from itertools import takewhile
from typing import Any

from proxy.protocols import errors
from proxy.protocols.base import Protocol, broke_off
from proxy.protocols.rescue import Abort, abort_in, resume
from proxy.repairs.ask import Ask
from proxy.repairs.ledger import Ledger, Repair
from proxy.repairs.pieces import Finish
from proxy.repairs.profile import Profile
from proxy.wire import codec
from proxy.wire.events import Event, Instead, Signal, Style, encode
from proxy.wire.failure import Failure, engine_failure
from proxy.wire.framer import Framer

EVENT_LIMIT = 1 << 26


class Mender:
    """For a stream, each call returns the bytes to send. Otherwise, `whole` returns them once `done` is set."""

    def __init__(self, protocol: type[Protocol], ask: Ask, profile: Profile, event_limit: int = EVENT_LIMIT) -> None:
        self.ledger = Ledger(profile.off)
        self.protocol = protocol(ask, profile, self.ledger, streams=ask.stream)
        self.done = False
        self.failure: Failure | None = None
        self.abort: Abort | None = None  # the caller must now `rescue`, `fail` or ask again
        self.ask = ask
        self._profile = profile
        self._event_limit = event_limit
        self._framer: Framer | None = None
        self._is_first = True
        self._body = b""

    @property
    def has_text(self) -> bool:
        """The engine has said something, whether or not it is still held."""
        return any(turn.has_heard for turn in self.protocol.turns.values())

    def said_with(self, rescued: str) -> str:
        """Return all that the model wrote, given the text of the error, which may lack the reasoning."""
        turn = self.protocol.turns.get(0)
        thoughts = turn.thoughts.heard if turn and turn.thoughts else ""
        return rescued if thoughts.strip() in rescued else thoughts + rescued

    def feed(self, data: bytes) -> bytes:
        if self.done or self.abort:
            return b""
        framer = self._framer or self._new_framer(self.protocol.style)
        end, event, taken = framer.healthy_run(data, 0, self.protocol.passes)
        if end == len(data):
            return data
        sent = [data[:end]]
        try:
            while end < len(data):
                at = end + len(event.raw) if event and event.raw else framer.next_boundary(data, end)
                if event is None:
                    sent += map(self._read, framer.feed(data[end:at]))
                elif not isinstance(taken, Instead):
                    sent.append(self._read(event))
                elif self.protocol.reword(event.value, taken):
                    sent.append(encode(event.value, self.protocol.style, event.name))
                if at == len(data) or self.done or self.abort:
                    break
                end, event, taken = framer.healthy_run(data, at, self.protocol.passes)
                sent.append(data[at:end])
        except Failure as failure:
            sent.append(self.fail(failure))
        return b"".join(sent)

    def close(self, intact: bool = True) -> bytes:
        """The engine's body has ended. `intact` is false if its connection broke."""
        try:
            last = self._framer.flush() if self._framer and not self.done else []
        except Failure as failure:
            return self.fail(failure)
        # What is unreadable at the very end is where the response broke off.
        sent = b"".join(map(self._read, takewhile(lambda event: event.value is not Signal.UNREADABLE, last)))
        if self.done or self.abort:
            return sent
        try:
            self.protocol.end(None, orderly=False)
        except Failure as failure:
            if intact and self.ask.stream and not self.has_text and Repair.RESCUE not in self.ledger.off:
                self.abort = Abort(failure)
                return sent
            return sent + self._give_up(failure if intact else broke_off())
        self.done = True
        return sent + self._drain()

    def fail(self, failure: Failure) -> bytes:
        """End with an error, after the text so far."""
        if failure.code == "engine_timeout" and self.protocol.awaits_terminator:
            return self.close()
        return self._fail(failure, None)

    def retry(self) -> bytes:
        """The request was sent again, and the new response goes on where this one stands."""
        self.ledger.note(Repair.RESCUE)
        self.abort = self.failure = self._framer = None
        if not self.ask.stream:
            self._switch(type(self.protocol), streams=False)
        return b""

    def rescue(self, said: Finish | None) -> bytes:
        """Finish the answer from the text of the engine's error. Without `said`, the error stands after that text."""
        assert self.abort
        abort, self.abort, self.failure = self.abort, None, None
        if abort.text is None:
            return self._fail(abort.failure, abort.event) if abort.event else self._give_up(abort.failure)
        if not self.protocol.streams:
            self._switch(type(self.protocol), streams=True)
        try:
            if not resume(self.protocol, abort.text, said):
                return self._fail(abort.failure, abort.event)
        except Failure as failure:
            return self.fail(failure)
        self.ledger.note(Repair.RESCUE)
        self.done = True
        return self._drain()

    def keep_alive(self) -> bytes:
        event = self.protocol.keep_alive()
        return encode(event.value, self.protocol.style, event.name) if event else b": keep-alive\n\n"

    def read_error(self, status: int, body: bytes) -> bytes:
        """Return the body of an error response in a form that the client reads, unless it is an abort."""
        try:
            value = codec.loads(body)
        except ValueError:
            value = body.decode(errors="replace").strip() or f"The engine answered with status {status}."
        failure = self.failure = errors.read_error(value, status)
        self.abort = abort_in(failure, None) if Repair.RESCUE not in self.ledger.off else None
        if self.abort or self.protocol.is_valid_error(value) or not self.ledger.note(Repair.BROKEN_STREAM):
            return body
        return codec.dumps(codec.as_object(value) | self.protocol.error_body(failure))

    def read_whole(self, body: bytes) -> bytes:
        """Take the whole body for a client that does not stream, in whichever form the engine sent it."""
        self._body = body
        try:
            events = [Event(codec.loads(body), body)]
        except ValueError:
            is_sse = not body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
            framer = self._new_framer(Style.SSE if is_sse else Style.NDJSON)
            events = [event for event in framer.feed(body + b"\n") + framer.flush() if event.value is not Signal.NOISE]
            if is_sse or len(events) > 1:
                self._switch(type(self.protocol), streams=True)
                self.ledger.note(Repair.FRAMING)
        for event in events:
            self._read(event)
        return self.close()

    def whole(self) -> bytes:
        """Return the response for a client that does not stream: the engine's own bytes, if they needed nothing."""
        if self.failure:
            raise self.failure
        return codec.dumps(self.protocol.assemble()) if self.ledger.counts else self._body

    def _fail(self, failure: Failure, original: Event | None) -> bytes:
        if self.done:
            return b""
        self.done, self.failure, self.abort = True, failure, None
        if failure.code != "internal_error":  # after a bug, what is held can't be trusted
            self.protocol.release()
        self.protocol.fail(failure, original)
        return self._drain()

    def _give_up(self, failure: Failure) -> bytes:
        if self.ledger.note(Repair.BROKEN_STREAM) or not self.ask.stream:
            return self.fail(failure)
        self.protocol.release()
        self.done = True
        return self._drain()

    def _new_framer(self, style: Style) -> Framer:
        self._framer = Framer(style, self.ask.model, self._event_limit)
        return self._framer

    def _switch(self, protocol: type[Protocol], *, streams: bool) -> None:
        self.protocol = protocol(self.ask, self._profile, self.ledger, streams=streams)

    def _read(self, event: Event) -> bytes:
        if self.done or self.abort:
            return b""
        try:
            self._dispatch(event)
        except Failure as failure:
            return self._fail(failure, event if failure is self.failure else None)
        self.done = self.protocol.done
        return self._drain()

    def _dispatch(self, event: Event) -> None:
        protocol, value = self.protocol, event.value
        if event.faults and any([self.ledger.note(Repair(fault)) for fault in event.faults]):  # noqa: C419
            event.raw = None
        if isinstance(value, Signal):
            self._signal(event)
        elif failure := protocol.error_in(event):
            self.abort = abort_in(failure, event) if Repair.RESCUE not in self.ledger.off else None
            if not self.abort:
                self.failure = failure
                raise failure
        else:
            self._read_value(event, value)

    def _read_value(self, event: Event, value: Any) -> None:
        if self._is_first:
            self._is_first = False
            if (fitting := self.protocol.for_first_value(value)) is not type(self.protocol):
                self._switch(fitting, streams=self.protocol.streams)
        protocol = self.protocol
        protocol.read(event)
        if self.ask.stream and not protocol.done and protocol.runs_on and not protocol.awaits_terminator:
            protocol.conclude("stop")

    def _signal(self, event: Event) -> None:
        if event.value is Signal.DONE:
            if not self.protocol.is_blank:  # else the end of the body tells that there was no answer
                self.protocol.end(event, orderly=True)
        elif event.value is Signal.UNREADABLE and Repair.JSON not in self.ledger.off:
            raise engine_failure("unreadable_event", "The engine sent something that is not JSON and cannot be mended.")
        elif event.raw:
            self.protocol.out.append(event)

    def _drain(self) -> bytes:
        if not self.ask.stream:
            return b""
        sent, protocol = [], self.protocol
        for event in protocol.out:
            sent.append(encode(event.value, protocol.style, event.name) if event.raw is None else event.raw)
        protocol.out.clear()
        return b"".join(sent)
