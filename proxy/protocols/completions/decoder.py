from proxy.protocols.openai.decoder import ChoicesDecoder
from proxy.repairs.pieces import Piece, Text
from proxy.wire.codec import JsonObject
from proxy.wire.events import Event


class CompletionsDecoder(ChoicesDecoder):
    chunk_object = whole_object = "text_completion"

    def _read_part(self, event: Event, part: JsonObject, choice: int, pieces: list[Piece]) -> None:
        text = part.get("text")
        if type(text) is not str:
            text = ""
            self._mend(event, part, "text", text)
        pieces.append(Text(text, choice, event, verbatim=True))
