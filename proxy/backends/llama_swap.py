"""llama-swap, which starts other engines on demand. Once a model is loaded, the engine behind it is the backend."""

from dataclasses import replace
from urllib.parse import quote

from proxy.backends.backend import Backend
from proxy.backends.identity import Fingerprint, Identity
from proxy.backends.llama_server import LlamaServer
from proxy.backends.questions import Asking, Question, with_changes
from proxy.backends.sglang import Sglang
from proxy.backends.vllm import Vllm
from proxy.wire.codec import as_objects


class LlamaSwap(Backend):
    name = "llama-swap"
    usual_port = 8080
    recheck_after = 2

    def identify(self, model: str) -> Asking[Identity | None]:
        running = (yield Question("/running")).get("running")
        if not isinstance(running, list):
            return None
        if not any(entry.get("state") == "ready" and entry.get("model") == model for entry in as_objects(running)):
            return Identity(self.name)  # any question about the model would load it
        for backend in (LlamaServer(), Sglang(), Vllm()):
            if inner := (yield from with_changes(backend.identify(model), prefix=_prefix(model))):
                return replace(inner, prefix=_prefix(model))
        return Identity(self.name, fingerprint=Fingerprint((model,)))

    def load(self, identity: Identity, model: str) -> Asking[None]:
        yield Question(f"{_prefix(model)}/health", may_load=True)


def _prefix(model: str) -> str:
    return f"/upstream/{quote(model)}"
