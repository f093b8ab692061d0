"""`/v1/responses/compact`, and the item that holds a summary in place of the turns before it."""

from typing import Any

from proxy.protocols import shared_fields
from proxy.protocols.decoder import Decoder, error_in
from proxy.protocols.responses import translation
from proxy.protocols.responses.encoder import ResponsesEncoder
from proxy.protocols.responses.form import ResponsesForm
from proxy.protocols.responses.state import as_listed
from proxy.protocols.translation import ChatRequest, malformed
from proxy.repairs.pieces import End, Finish, Piece, Start
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.events import Event
from proxy.wire.failure import engine_failure


class CompactForm(ResponsesForm):
    def read(self, request: JsonObject) -> RequestInfo:
        info = super().read(request)
        info.stream = False
        info.is_kept = False
        shared_fields.read_summary_request(info)
        return info

    def to_chat(self, request: JsonObject) -> ChatRequest:
        if not request.get("model"):
            raise malformed("model", "given")
        items = [*translation.input_items(request), {"type": "compaction_trigger"}]
        return translation.to_chat(request | {"input": items})


class CompactDecoder(Decoder):
    """An engine's own compaction holds nothing that could be mended."""

    def decode(self, event: Event) -> list[Piece]:
        if error := error_in(event):
            return [error]
        self.has_other_output = True
        return [Start(as_object(event.value)), Finish("stop", "completed", event=event, verbatim=True), End()]


class CompactEncoder(ResponsesEncoder):
    def assemble(self) -> Any:
        response = super().assemble()
        if response.get("status") != "completed" or not response["output"]:
            raise engine_failure("compaction_failed", "The model did not finish its summary.")
        given = translation.input_items(self._context.request.fields)
        kept = [item for item in given if item.get("role") in translation.KEPT_BY_COMPACTION]
        output = [as_listed(item, f"{response['id']}:{place}") for place, item in enumerate(kept)] + response["output"]
        own = {"object": "response.compaction", "output": output, "safety_identifier": None}
        return {key: response.get(key) for key in ("id", "created_at", "usage")} | own
