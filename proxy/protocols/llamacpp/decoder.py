from proxy.protocols.decoder import Decoder, error_in
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Piece, Text, Usage
from proxy.wire.codec import as_int, as_text, one_or_more
from proxy.wire.events import Event


class LlamaCppDecoder(Decoder):
    def decode(self, event: Event) -> list[Piece]:
        if error := error_in(event):
            return [error]
        pieces: list[Piece] = []
        for part in one_or_more(event.value):
            choice = max(0, as_int(part.get("index")) or 0)
            text = part.get("content")
            if self._streams and "stop" not in part:
                self._mend(event, part, "stop", False)
            # With `response_fields`, the client may have asked for no text.
            if type(text) is not str and (self._streams or "content" in part):
                self._mend(event, part, "content", "")
            pieces.append(Text(as_text(text), choice, event, verbatim=True))
            if part.get("stop") or not self._streams:
                # Before `stop_type`, there was a flag for each kind of stop.
                word = as_text(part.get("stop_type")) or ("limit" if part.get("stopped_limit") else "eos")
                counts = map(as_int, (part.get("tokens_evaluated"), part.get("tokens_predicted")))
                pieces += [
                    self._finish(word, choice, event),
                    Usage(next(counts), next(counts), event=event, verbatim=True),
                ]
        return pieces or self._surplus(event, Repair.FRAMING)
