"""mlx-lm's server. A template's refusal is a 404, and tools that the template lacks are dropped."""

from proxy.backends.backend import KnownBackend
from proxy.backends.identity import Fingerprint, Identity
from proxy.backends.questions import Asking, Question
from proxy.backends.wordings import Wordings
from proxy.repairs.request.limitations import Quirk
from proxy.wire.codec import as_text


class MlxLm(KnownBackend):
    name = "mlx-lm"
    usual_port = 8080
    limitations = frozenset([Quirk.NO_FILES, Quirk.NO_IMAGES, Quirk.NO_AUDIO, Quirk.PARSES_ARGUMENTS])
    has_low_token_limit = True
    refuses_with_404 = True
    raw_token_limit = 512
    wordings = Wordings(refusals={r"only 'text' content type": (Quirk.NO_FILES, Quirk.NO_IMAGES, Quirk.NO_AUDIO)})

    def identify(self, model: str) -> Asking[Identity | None]:
        """No path of its own tells it, but no other engine runs on Python's built-in HTTP server."""
        headers = yield Question("/", wants_headers=True)
        is_built_in = as_text(headers.get("server")).startswith("BaseHTTP")
        if not (is_built_in and headers.get("access-control-allow-methods") == "*"):
            return None
        return Identity(self.name, fingerprint=Fingerprint((model,)))
