"""Spares the decoding and encoding of an event that differs from the one before it only in its text.

It is a cache, and knows no protocol and no repair: the decoder has said where the text stands, the turn still takes
each text, and the encoder has written the event that later ones are copied from.
"""

from proxy.exchange.attempt import Attempt
from proxy.exchange.reply import Reply
from proxy.repairs.pieces import FastPath, Token, text_of
from proxy.wire.events import Style
from proxy.wire.stencil import Stencil

_MOST_UNUSED = 8  # stencils in a row; then this engine's events differ in more than their text


class Skimmer:
    """Reads a streamed attempt: by stencil where an event fits the last one's, and else in full."""

    __slots__ = ("_attempt", "_drops_emptied", "_fast_path", "_incoming", "_outgoing", "_reply", "_token", "_unused")

    def __init__(self, attempt: Attempt, reply: Reply) -> None:
        self._attempt = attempt
        self._reply = reply
        self._incoming: Stencil | None = None
        self._unused = 0
        # These hold until an event is decoded again, which may change anything.
        self._fast_path: FastPath | None = None
        self._token: Token | None = None  # if it has no event, and so will do for any text
        self._outgoing: Stencil | None = None
        self._drops_emptied = False

    @classmethod
    def of(cls, attempt: Attempt, reply: Reply) -> "Skimmer | None":
        """Return None where no two events are alike: Ollama's tell the time, and those of Responses are numbered."""
        if attempt.request.api.style is not Style.SSE or (attempt.is_native and reply.encoder.numbers_events):
            return None
        return cls(attempt, reply) if attempt.is_streaming and not attempt.is_resumed else None

    def skim(self, data: bytes) -> bytes | None:
        """Take one event that fits the stencil, and return the client's bytes. With None, `feed` must have it."""
        fast_path = self._fast_path
        incoming = self._incoming
        if fast_path is None or incoming is None:
            return None
        text = incoming.read(data)
        if not text:
            return None
        free = fast_path(text)
        if free is None:
            return None
        self._attempt.events += 1
        if free is text and self._outgoing is incoming:
            return data
        return self._write(data, text, free)

    def feed(self, data: bytes) -> bytes:
        """Take what `skim` did not, and return the client's bytes. Of several events, some may still fit."""
        if self._unused > _MOST_UNUSED or len(parts := _split(data)) == 1:
            return self._decode(data)
        sent = []
        for part in parts:
            if (skimmed := self.skim(part)) is not None:
                sent.append(skimmed)
                continue
            sent.append(self._decode(part))
            if self._attempt.ending:
                break
        return b"".join(sent)

    def _write(self, data: bytes, text: str, free: str) -> bytes:
        """The encoder writes the first event of a run. One that lost or gained held text is no model for the rest."""
        reply = self._reply
        attempt = self._attempt
        if free and self._outgoing:
            return self._outgoing.fill(free, reply.api.style)
        if not free and self._drops_emptied:
            return b""
        self._unused = 0
        attempt.answer.release(self._token or attempt.decode_again(data), free)
        is_one_event = len(reply.encoder.events) == 1
        sent = reply.take()
        if not free:
            self._drops_emptied = not sent
        elif is_one_event and free is text and not reply.encoder.numbers_events:
            self._outgoing = self._incoming if sent == data else Stencil.around(free, sent)
        return sent

    def _decode(self, data: bytes) -> bytes:
        token = self._attempt.feed(data)
        self._fast_path = None
        self._outgoing = None
        self._drops_emptied = False
        if token and text_of(token) and self._unused <= _MOST_UNUSED:
            self._fast_path = self._attempt.answer.fast_path_after(token)
            self._token = None if token.event else token
            if self._fast_path and not (self._incoming and self._incoming.read(data)):
                self._incoming = Stencil.around(text_of(token), data)
                if self._incoming:
                    self._unused += 1
        return self._reply.take()


def _split(data: bytes) -> list[bytes]:
    """Cut after blank lines. Since cuts don't matter, a wrong guess at where events end only costs time."""
    blank_line = b"\r\n\r\n" if b"\r" in data else b"\n\n"
    *events, rest = data.split(blank_line)
    parts = [event + blank_line for event in events]
    return [*parts, rest] if rest else parts
