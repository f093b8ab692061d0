from proxy.protocols.chunks import write_text
from proxy.protocols.openai.encoder import ChoicesEncoder
from proxy.repairs.pieces import Piece, Text
from proxy.wire.codec import JsonObject
from proxy.wire.events import Event


class CompletionsEncoder(ChoicesEncoder):
    chunk_object = whole_object = "text_completion"
    id_prefix = "cmpl-"

    def _no_text(self) -> JsonObject:
        return {"text": ""}

    def _write_part(self, event: Event, part: JsonObject, pieces: list[Piece]) -> None:
        write_text(event, part, "text", pieces, Text)
