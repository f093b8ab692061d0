"""Finds out what engine is at an address, and has its backend ask it about a model."""

from typing import NamedTuple

from proxy.backends.context_growth import largest_size
from proxy.backends.engine_info import EngineInfo
from proxy.backends.identity import Identity
from proxy.backends.registry import BACKENDS, IDENTIFIABLE, UNKNOWN
from proxy.engines.prober import Prober, Refused
from proxy.models.info import ModelInfo


class Description(NamedTuple):
    identity: Identity
    engine: EngineInfo
    model: ModelInfo | None

    def usable_context(self, max_context: int) -> int | None:
        """Return how many tokens a conversation may take, which can be more than what is loaded now."""
        engine = self.engine
        if engine.growth and engine.context_size:
            return largest_size(engine.growth, engine.context_size, max_context)
        return engine.context_size


async def identify(prober: Prober, model: str, expected: Identity | None = None) -> Identity:
    """It generates no text and loads no model. Raises TROUBLE."""
    likely = expected.kind if expected and not expected.prefix else None
    refusal = None
    for backend in sorted(IDENTIFIABLE, key=lambda backend: backend.name != likely):
        try:
            if identity := await prober.run(backend.identify(model)):
                return identity
        except Refused as error:
            refusal = error
    if refusal:
        raise refusal
    return Identity(UNKNOWN.name)


def first_impression(identity: Identity, *, is_local: bool) -> EngineInfo:
    """Return what follows from the engine's kind alone."""
    return EngineInfo(identity.kind, is_local, identity.context_size, limitations=BACKENDS[identity.kind].limitations)


async def describe(prober: Prober, identity: Identity, model: str, *, is_local: bool) -> Description:
    """It may have the model loaded. Raises TROUBLE."""
    if identity.fingerprint is None and identity.kind != UNKNOWN.name:
        await prober.at(identity).run(BACKENDS[identity.kind].load(identity, model))
        identity = await identify(prober, model, identity)
    engine = first_impression(identity, is_local=is_local)
    if identity.fingerprint is None:
        return Description(identity, engine, None)
    backend = BACKENDS[identity.kind]
    engine = await prober.at(identity).run(backend.describe_engine(identity, model, engine))
    info = await prober.at(identity).run(backend.describe_model(identity, model, engine))
    return Description(identity, engine, info)
