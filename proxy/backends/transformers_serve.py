"""`transformers serve`. A template's refusal is a bare 500, and tools that the template lacks are dropped."""

from proxy.backends.backend import KnownBackend
from proxy.backends.identity import Fingerprint, Identity
from proxy.backends.questions import Asking, Question
from proxy.repairs.request.limitations import Quirk
from proxy.wire.codec import as_object


class TransformersServe(KnownBackend):
    name = "transformers serve"
    usual_port = 8000
    limitations = frozenset([Quirk.NO_FILES, Quirk.ONLY_MAX_TOKENS])
    has_low_token_limit = True

    def identify(self, model: str) -> Asking[Identity | None]:
        paths = as_object((yield Question("/openapi.json")).get("paths"))
        if not {"/load_model", "/v1/chat/completions", "/v1/audio/transcriptions"} <= paths.keys():
            return None
        return Identity(self.name, fingerprint=Fingerprint((model,)))
