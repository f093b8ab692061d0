"""Reads the answer of a server that speaks Gemini's API itself."""

from proxy.protocols.decoder import Decoder, error_in
from proxy.repairs.pieces import CallFragment, Error, Opaque, Piece, Reasoning, Text, Usage
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects, as_text
from proxy.wire.events import Event


class GeminiDecoder(Decoder):
    def decode(self, event: Event) -> list[Piece]:
        if error := error_in(event):
            return [error]
        if isinstance(event.value, list):
            return [piece for chunk in as_objects(event.value) for piece in self.decode(Event(chunk))]
        chunk = as_object(event.value)
        pieces: list[Piece] = []
        for candidate in as_objects(chunk.get("candidates")):
            choice = as_int(candidate.get("index")) or 0
            pieces += self._read_parts(event, as_objects(as_object(candidate.get("content")).get("parts")), choice)
            if word := as_text(candidate.get("finishReason")):
                finish = self._finish(word, choice, event)
                if isinstance(finish, Error):
                    return [*pieces, finish]
                pieces += [finish, _usage(event, as_object(chunk.get("usageMetadata")))]
        if as_object(chunk.get("promptFeedback")).get("blockReason"):
            self.has_other_output = True
            return [Text("", 0, event, verbatim=True), self._finish("SAFETY", 0, event)]
        return pieces or [Opaque(event)]

    def _read_parts(self, event: Event, parts: list[JsonObject], choice: int) -> list[Piece]:
        pieces: list[Piece] = []
        for part in parts:
            if call := as_object(part.get("functionCall")):
                arguments = codec.dumps_text(call.get("args") or {})
                fragment = CallFragment(None, arguments, choice, event, source=part, begins=True, is_whole=True)
                fragment.id = as_text(call.get("id"))
                fragment.name = as_text(call.get("name"))
                pieces.append(fragment)
            elif "text" in part:
                kind = Reasoning if part.get("thought") else Text
                pieces.append(kind(as_text(part["text"]), choice, event, verbatim=True))
            else:
                self.has_other_output = True
        return pieces or [Text("", choice, event, verbatim=True)]


def _usage(event: Event, counts: JsonObject) -> Usage:
    thoughts = as_int(counts.get("thoughtsTokenCount"))
    written = (as_int(counts.get("candidatesTokenCount")) or 0) + (thoughts or 0)
    cached = as_int(counts.get("cachedContentTokenCount"))
    return Usage(as_int(counts.get("promptTokenCount")), written, cached, thoughts, event=event, verbatim=True)
