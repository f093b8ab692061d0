"""LM Studio. It answers an unknown path with 200, and shows the model only `function` tools."""

from dataclasses import replace

from proxy.backends.backend import KnownBackend
from proxy.backends.engine_info import EngineInfo
from proxy.backends.identity import Fingerprint, Identity
from proxy.backends.questions import Asking, Question
from proxy.backends.wordings import Wordings
from proxy.repairs.request.limitations import Quirk
from proxy.wire.codec import JsonObject, as_int, as_object, as_objects


class LmStudio(KnownBackend):
    name = "LM Studio"
    usual_port = 1234
    hosted_tools = frozenset(["mcp"])
    keeps_state = True
    can_constrain = True
    recheck_after = 2
    wordings = Wordings(
        overflow=(r"greater than the context length", r"loaded with (a )?context length of only"),
        context_size=(r"n_ctx: (\d{2,9})",),
        prompt_size=(r"n_keep: (\d{1,9})", r"keep the first (\d{1,9})"),
        missing_endpoint=(r"Unexpected endpoint or method",),
    )

    def identify(self, model: str) -> Asking[Identity | None]:
        models = (yield Question("/api/v1/models")).get("models")
        if not isinstance(models, list):
            return None
        entry = next((it for it in as_objects(models) if model in _names(it)), {})
        instances = as_objects(entry.get("loaded_instances"))
        size = as_int(as_object(instances[0].get("config")).get("context_length")) if instances else None
        return Identity(self.name, "", Fingerprint((entry.get("key"), entry.get("size_bytes"))), size, entry)

    def describe_engine(self, identity: Identity, model: str, engine: EngineInfo) -> Asking[EngineInfo]:
        if as_object(identity.facts.get("capabilities")).get("vision") is False:
            engine = replace(engine, limitations=engine.limitations | {Quirk.NO_IMAGES})
        return super().describe_engine(identity, model, engine)


def _names(entry: JsonObject) -> list[object]:
    return [entry.get("key"), *(instance.get("id") for instance in as_objects(entry.get("loaded_instances")))]
