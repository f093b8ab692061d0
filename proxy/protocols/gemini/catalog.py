"""Gemini's methods that generate nothing, as an engine that lacks them would have them."""

from proxy.protocols.gemini.spelling import camel
from proxy.protocols.translation import malformed
from proxy.wire.codec import JsonObject, as_objects, as_text

_METHODS = ["generateContent", "countTokens", "embedContent"]


def entry(name: str) -> JsonObject:
    return {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": _METHODS}


def listing(names: list[str]) -> JsonObject:
    return {"models": list(map(entry, names))}


def counted_request(request: JsonObject, model: str) -> JsonObject:
    return (camel(camel(request).get("generateContentRequest")) or request) | {"model": model}


def embeddings_request(request: JsonObject, model: str) -> JsonObject:
    """Raises a Failure."""
    batch = list(map(camel, as_objects(request.get("requests")) or [request]))
    sent = {"model": model, "input": list(map(_text_to_embed, batch))}
    dimensions = batch[0].get("outputDimensionality")
    return sent | {"dimensions": dimensions} if dimensions else sent


def embeddings(request: JsonObject, answer: JsonObject) -> JsonObject:
    rows = sorted(as_objects(answer.get("data")), key=lambda row: row.get("index") or 0)
    vectors = [{"values": row.get("embedding")} for row in rows]
    return {"embeddings": vectors} if "requests" in request else {"embedding": next(iter(vectors), {})}


def _text_to_embed(request: JsonObject) -> str:
    parts = as_objects(camel(request.get("content")).get("parts"))
    if not parts or any("text" not in part for part in parts):
        raise malformed("content.parts", "texts, since this engine embeds nothing else")
    return "\n\n".join(as_text(part["text"]) for part in parts)
