from abc import abstractmethod
from typing import ClassVar

from proxy.protocols.decoder import Decoder, error_in
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Error, Finish, Logprobs, Opaque, Piece, Usage, detach
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text
from proxy.wire.events import Event

_PINGS = ("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")


class ChoicesDecoder(Decoder):
    """Reads the envelope that chat and completions share."""

    chunk_object: ClassVar[str]
    whole_object: ClassVar[str]
    renumbers_sole_choice: ClassVar = False

    def decode(self, event: Event) -> list[Piece]:
        chunk = event.value
        if event.name or not self._is_plain_chunk(chunk):
            other = self._check_envelope(event)
            if other is not None:
                return other
        pieces: list[Piece] = []
        for part in chunk["choices"] or ():
            if type(part) is not dict:
                self._renumber(event, chunk, "choices", as_objects(chunk["choices"]))
                continue
            choice = part.get("index")
            if choice != 0 or type(choice) is not int:
                choice = self._choice(event, part)
            self._read_part(event, part, choice, pieces)
            if logprobs := part.get("logprobs"):
                pieces.append(Logprobs(as_objects(as_object(logprobs).get("content")), choice, event))
            if part.get("finish_reason") is not None or not self._streams:
                pieces += self._read_finish(event, part, choice)
        if usage := chunk.get("usage"):
            self.timings = as_object(chunk.get("timings")) or self.timings
            pieces.append(_read_usage(as_object(usage), self.timings, event))
        return pieces or [Opaque(event)]

    def terminator(self) -> Event | None:
        return self._missing(Repair.FRAMING) if self._streams else None

    @abstractmethod
    def _read_part(self, event: Event, part: JsonObject, choice: int, pieces: list[Piece]) -> None:
        """Add at least one piece."""

    def _is_plain_chunk(self, chunk: object) -> bool:
        if type(chunk) is not dict or "error" in chunk:
            return False
        expected = self.chunk_object if self._streams else self.whole_object
        return chunk.get("object") == expected and type(chunk.get("choices")) is list

    def _check_envelope(self, event: Event) -> list[Piece] | None:
        """Return the pieces of an event that is no chunk. One that is gets mended."""
        chunk = as_object(event.value)
        if error := error_in(event):
            return [*self._beside(error), error]
        is_chunk = chunk.keys() & {"choices", "id"} or chunk.get("usage")
        if event.name in _PINGS or not (event.name or is_chunk):
            return self._surplus(event, Repair.FRAMING)  # SDKs throw on these
        if event.name and not chunk.get("choices"):
            return [Opaque(event)]  # such as SGLang's token ids
        if event.name and self._missing(Repair.FRAMING) is None:
            event.name = event.raw = None
        self._mend(event, chunk, "object", self.chunk_object if self._streams else self.whole_object)
        self._renumber(event, chunk, "choices", as_objects(chunk.get("choices")))
        return None

    def _beside(self, error: Error) -> list[Piece]:
        """Return the text that came in one event with an error."""
        chunk = as_object(error.event and error.event.value)
        if not as_objects(chunk.get("choices")):
            return []
        error.event = None
        pieces = self.decode(Event({"object": self.chunk_object, "choices": chunk["choices"]}))
        detach(pieces)
        return [piece for piece in pieces if not isinstance(piece, Finish | Error)]

    def _choice(self, event: Event, part: JsonObject) -> int:
        parts = event.value["choices"]
        choice = as_int(part.get("index"))
        if self.renumbers_sole_choice and self._context.request.choices == len(parts) == 1:
            choice = 0
        elif choice is None or choice < 0:
            choice = next(place for place, other in enumerate(parts) if other is part)
        self._mend(event, part, "index", choice)
        return choice

    def _read_finish(self, event: Event, part: JsonObject, choice: int) -> list[Piece]:
        self.timings = as_object(event.value.get("timings"))
        given = part.get("finish_reason")
        if not given and self._streams:
            self._mend(event, part, "finish_reason", None, Repair.FINISH)
            return []
        word = as_text(given.get("type") if isinstance(given, dict) else given) or None
        if word:
            self._mend(event, part, "finish_reason", word, Repair.FINISH)
        finish = self._finish(word, choice, event)
        if type(finish) is Finish and self._context.request.has_stop_sequences:
            finish.stop_sequence = _stop_sequence(event.value, part)
        return [finish]


def _stop_sequence(chunk: JsonObject, part: JsonObject) -> str | None:
    """The protocol has no place for the one that was met, so each engine has its own."""
    details = as_object(chunk.get("__verbose"))
    return as_text(part.get("stop_reason") or part.get("matched_stop") or details.get("stopping_word")) or None


def _read_usage(usage: JsonObject, timings: JsonObject, event: Event) -> Usage:
    piece = Usage(
        as_int(usage.get("prompt_tokens")), as_int(usage.get("completion_tokens")), event=event, verbatim=True
    )
    if details := usage.get("prompt_tokens_details"):
        piece.cached = as_int(as_object(details).get("cached_tokens"))
    elif (cached := as_int(timings.get("cache_n"))) is not None and cached <= (piece.input or 0):
        piece.cached = cached
    if details := usage.get("completion_tokens_details"):
        piece.reasoning = as_int(as_object(details).get("reasoning_tokens"))
    return piece
