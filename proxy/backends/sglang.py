"""SGLang."""

from proxy.backends.identity import Fingerprint, Identity, file_name, listed_model
from proxy.backends.questions import Asking, Question
from proxy.backends.tokenizing import TokenizingBackend
from proxy.backends.wordings import Wordings
from proxy.wire.codec import as_int, as_text


class Sglang(TokenizingBackend):
    name = "sglang"
    cache_advice = "Start SGLang with --enable-cache-report, and without --disable-radix-cache."
    usual_port = 30000
    wordings = Wordings(
        overflow=(r"longer than the model's context length", r"(exceeds|longer than) the maximum allowed length"),
        context_size=(r"allowed length\D{0,24}(\d{2,9})",),
        prompt_size=(r"\b(\d{1,9}) tokens from the input",),
    )

    def identify(self, model: str) -> Asking[Identity | None]:
        about = (yield Question("/model_info")) or (yield Question("/get_model_info"))
        if "model_path" not in about:
            return None
        served = listed_model((yield Question("/v1/models")), model)
        fingerprint = Fingerprint((about.get("model_type"), file_name(as_text(about["model_path"]))))
        return Identity(self.name, "", fingerprint, as_int(served.get("max_model_len")), about)
