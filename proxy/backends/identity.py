"""What an engine says about itself and its model, to questions that are cheap enough to repeat."""

from dataclasses import dataclass, field

from proxy.wire.codec import JsonObject, as_objects, as_text


@dataclass(frozen=True)
class Fingerprint:
    """Tells one model from another. Replicas may keep the same model at different paths, so no path is part of it."""

    traits: tuple[object, ...]
    names: frozenset[str] = frozenset([""])

    def is_same(self, other: "Fingerprint | None") -> bool:
        return other is not None and self.traits == other.traits and not self.names.isdisjoint(other.names)


@dataclass(frozen=True)
class Identity:
    kind: str
    version: str = ""
    fingerprint: Fingerprint | None = None  # None for as long as the model is not loaded
    context_size: int | None = None
    facts: JsonObject = field(default_factory=dict)  # for its own backend
    prefix: str = ""  # of the paths of further questions
    query: str = ""
    warning: str = ""


def file_name(path: str) -> str:
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


def listed_names(listing: JsonObject) -> list[str]:
    """Return the names in a `/v1/models` listing."""
    return [as_text(entry.get("id")) for entry in as_objects(listing.get("data"))]


def listed_model(listing: JsonObject, model: str) -> JsonObject:
    """Return the model's entry in a `/v1/models` listing, or the only one."""
    entries = as_objects(listing.get("data"))
    named = [entry for entry in entries if entry.get("id") == model]
    if named:
        return named[0]
    return entries[0] if len(entries) == 1 else {}
