"""Carries one attempt's response from the engine's connection through the exchange to the client.

The usual read is mended and written before its callback returns. The request's task wakes only to send the head, to
wait for a slow client, to work through a large read in slices, and at the end.
"""

import asyncio
import time
from collections.abc import Callable, Iterator

from multidict import CIMultiDict

from proxy.exchange.attempt import Attempt
from proxy.exchange.exchange import Exchange
from proxy.exchange.outcome import Ending
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.downstream import Downstream
from proxy.gateway.server.offload import offload
from proxy.gateway.upstream.availability import Availability
from proxy.gateway.upstream.connection import Connection, Headers
from proxy.gateway.upstream.headers import for_client
from proxy.wire.failure import engine_failure

_SLICE = 1 << 13  # the worst text takes tens of milliseconds for this many bytes
_LARGE = 1 << 14  # an event or a whole body from this size on is read in a thread
_NO_HEADERS = CIMultiDict[str]()
_SHORTEST_TIMED = 0.05  # seconds; a shorter answer may have come in one read
_TURN = 0.01  # seconds, after which the other streams get theirs


class Relay:
    """Receives the response to one attempt."""

    def __init__(
        self,
        context: RequestContext,
        exchange: Exchange,
        downstream: Downstream | None,
        base: str,
        availability: Availability,
    ) -> None:
        assert isinstance(exchange.step, Attempt)
        self.status = 0
        self.headers = _NO_HEADERS
        self.is_in_thread = False  # and nobody else may touch the exchange
        self._context = context
        self._wait = context.wait
        self._exchange = exchange
        self._attempt = exchange.step
        self._downstream = downstream
        self._base = base
        self._availability = availability
        self._is_direct = False  # reads go straight through
        self._has_token = downstream is None or context.record.first_token is not None
        self._first_token_at: float | None = None
        self._backlog: list[bytes] = []  # short, since reading pauses until it is empty
        self._size = 0
        self._intact: bool | None = None
        self._error: Exception | None = None
        self._wake: asyncio.Future[None] | None = None
        self._connection: Connection

    async def run(self, connection: Connection, path: str, headers: Headers, body: bytes) -> bool:
        """Return False if no response came. Otherwise the exchange has moved on from this attempt."""
        self._connection = connection
        attempt = self._attempt
        timeouts = self._context.settings.timeouts
        connection.post(path, headers, body, self, streams=attempt.request.streams)
        try:
            while self._exchange.step is attempt:
                self._wait.begin(timeouts.idle if attempt.request.streams else timeouts.whole_response)
                if self._intact is None:
                    self._wake = asyncio.get_running_loop().create_future()
                    await self._wake
                if self._error:
                    raise self._error
                if self._intact is not None and not self.status:
                    return False
                self._wait.end()
                await self._catch_up()
        finally:
            self._wait.end()
            connection.leave(self, finish_reading=attempt.ending is Ending.WHOLE)
        self._note_speed()
        return True

    def on_head(self, status: int, headers: Headers) -> None:
        self.status = status
        self.headers = for_client(headers, self._base)
        self._wait.heard = True
        if status < 500:
            self._availability.note(None)
        self._exchange.begin(status)
        self._is_direct = self._attempt.is_streaming

    def on_data(self, data: bytes) -> None:
        self._wait.heard = True
        try:
            if self._is_direct and len(data) <= _SLICE:
                mended = self._exchange.feed(data)
                if not self._has_token:
                    self._note_first_token()
                if (self._downstream and self._downstream.write(mended)) or self._attempt.ending:
                    self._wake_task()
                elif not mended and self._attempt.held >= _LARGE:
                    self._is_direct = False
            elif self._attempt.is_streaming:
                self._backlog.append(data)
                self._wake_task()
            else:
                self._gather(data)
        except Exception as error:  # noqa: BLE001 (the request's task raises it again)
            self._error = error
            self._wake_task()

    def on_end(self, *, intact: bool) -> None:
        self._intact = intact
        self._wake_task()

    def _write(self, data: bytes) -> bool:
        """Tell whether the client must be caught up with."""
        self._note_first_token()
        return self._downstream is not None and self._downstream.write(data)

    def _note_first_token(self) -> None:
        if not self._has_token and self._attempt.answer.has_begun:
            self._has_token = True
            self._first_token_at = time.monotonic()
            self._context.record.first_token = self._first_token_at - self._context.began

    def _note_speed(self) -> None:
        """Only the writing of one attempt counts: not the reading of the prompt, an outage or another try."""
        attempt = self._attempt
        record = self._context.record
        if record.tokens_per_second is not None or attempt.ending is not Ending.WHOLE:
            return
        written = attempt.answer.usage and attempt.answer.usage.output
        if isinstance(own := attempt.decoder.timings.get("predicted_per_second"), float):
            record.tokens_per_second = own
        elif self._first_token_at and written and not attempt.is_resumed:
            seconds = time.monotonic() - self._first_token_at
            record.tokens_per_second = (written - 1) / seconds if seconds > _SHORTEST_TIMED else None

    def _gather(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > (limit := self._context.settings.limits.response_bytes):
            raise engine_failure("response_too_large", f"The engine's response is larger than {limit} bytes.")
        if self._exchange.step is self._attempt:
            self._exchange.feed(data)

    def _wake_task(self) -> None:
        self._is_direct = False
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def _catch_up(self) -> None:
        exchange = self._exchange
        attempt = self._attempt
        if self._intact is None:
            self._connection.pause()
        if self._downstream:
            await self._downstream.catch_up(self.headers)
        while self._backlog and exchange.step is attempt:
            await self._feed_slices(self._backlog.pop(0))
        if exchange.step is not attempt:
            return
        if (intact := self._intact) is None:
            self._is_direct = attempt.is_streaming and attempt.held < _LARGE
            self._connection.resume()
        elif attempt.held < _LARGE:
            self._write(exchange.close(intact=intact))
        else:
            self._write(await self._in_thread(lambda: exchange.close(intact=intact)))

    async def _feed_slices(self, data: bytes) -> None:
        exchange = self._exchange
        attempt = self._attempt
        turn_ends = time.monotonic() + _TURN
        mended: list[bytes] = []
        for piece in _slices(data):
            is_large = attempt.held >= _LARGE and (b"\n" in piece or b"\r" in piece)
            if is_large or time.monotonic() > turn_ends:
                await self._flush(mended)
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _TURN
            mended.append(await self._in_thread(lambda: exchange.feed(piece)) if is_large else exchange.feed(piece))  # noqa: B023
            if exchange.step is not attempt:
                break
        await self._flush(mended)

    async def _flush(self, mended: list[bytes]) -> None:
        is_due = self._write(b"".join(mended))
        mended.clear()
        if is_due and self._downstream:
            await self._downstream.catch_up(self.headers)

    async def _in_thread(self, work: Callable[[], bytes]) -> bytes:
        self.is_in_thread = True
        try:
            return await offload(work)
        finally:
            self.is_in_thread = False


def _slices(data: bytes) -> Iterator[bytes]:
    """End each where an event does, if one does, since a split event can't be skimmed."""
    at = 0
    while at < len(data):
        found = data.rfind(b"\n\n", at, at + _SLICE)
        end = at + _SLICE if found < 0 else found + 2
        yield data[at:end]
        at = end
