"""vLLM."""

from proxy.backends.identity import Fingerprint, Identity, file_name, listed_model
from proxy.backends.questions import Asking, Question
from proxy.backends.tokenizing import TokenizingBackend
from proxy.backends.wordings import Wordings
from proxy.repairs.request.limitations import Quirk
from proxy.wire.codec import as_int, as_text


class Vllm(TokenizingBackend):
    name = "vllm"
    cache_advice = "Start vLLM with --enable-prefix-caching and --enable-prompt-tokens-details."
    usual_port = 8000
    wordings = Wordings(
        overflow=(r"longer than the maximum model length", r"context length is only"),
        context_size=(r"(?:max_model_len|model length)\D{0,24}(\d{2,9})",),
        death=(r"EngineCore", r"EngineDead", r"engine (is|has) (dead|died)"),
        parser_failure=(r"unexpected tokens remaining in message header", r"Expected \d+ output messages"),
        refusals={
            r"requires --(enable-auto-tool-choice|tool-call-parser)": (Quirk.NO_TOOL_PARSER,),
            r"not a multimodal model|at most 0 image": (Quirk.NO_IMAGES, Quirk.NO_AUDIO),
            r"tools.{0,30}(empty|must be set)": (Quirk.NO_EMPTY_FIELDS,),
        },
    )

    def identify(self, model: str) -> Asking[Identity | None]:
        about = yield Question("/version")
        if "version" not in about:
            return None
        served = listed_model((yield Question("/v1/models")), model)
        root = as_text(served.get("root"))
        alias = served.get("id") if served.get("id") != root else None
        fingerprint = Fingerprint((alias, file_name(root or model)))
        size = as_int(served.get("max_model_len"))
        return Identity(self.name, as_text(about["version"]), fingerprint, size, {"model_path": root})
