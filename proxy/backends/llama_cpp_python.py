"""llama-cpp-python's server."""

from proxy.backends.backend import KnownBackend
from proxy.backends.identity import Fingerprint, Identity
from proxy.backends.questions import Asking, Question
from proxy.backends.wordings import Wordings
from proxy.repairs.request.limitations import Quirk
from proxy.wire.codec import as_object, as_text


class LlamaCppPython(KnownBackend):
    name = "llama-cpp-python"
    usual_port = 8000
    limitations = frozenset(
        [Quirk.NO_FILES, Quirk.SCHEMA_IN_JSON_OBJECT, Quirk.ONLY_MAX_TOKENS, Quirk.FORCES_NAMED_TOOL]
    )
    can_constrain = True
    hides_errors_in_streams = True
    omits_stream_usage = True
    overflows_late = True
    wordings = Wordings(
        overflow=(r"exceeds? context window",),
        refusals={r"response_format.{0,120}'text' or 'json_object'": (Quirk.SCHEMA_IN_JSON_OBJECT,)},
    )

    def identify(self, model: str) -> Asking[Identity | None]:
        """It is not asked for `/v1/models`, which would cut a running answer."""
        about = as_object((yield Question("/openapi.json")).get("info"))
        if "llama.cpp Python" not in as_text(about.get("title")):
            return None
        return Identity(self.name, as_text(about.get("version")), Fingerprint((model,)))
