"""Writes an answer as Gemini's chunks. Its clients die of SSE comments and of `[DONE]`."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any, ClassVar

from proxy.protocols.chunks import ChunkEncoder, merge
from proxy.protocols.gemini.form import IN_LIST
from proxy.protocols.whole_calls import CallJoiner
from proxy.repairs.context import Context
from proxy.repairs.pieces import CallStart, Finish, Logprobs, Piece, Reason, Reasoning, Text, Usage
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text
from proxy.wire.events import Event
from proxy.wire.failure import Failure

_TEXT_KEYS = {"text", "thought"}


class GeminiEncoder(ChunkEncoder):
    """Writes candidates and their parts."""

    plain_keys = frozenset(("candidates", "modelVersion", "responseId", "index", "content", "role"))
    finish_words: ClassVar[Mapping[Reason, str]] = {
        "stop": "STOP",
        "length": "MAX_TOKENS",
        "tool_calls": "STOP",
        "content_filter": "SAFETY",
    }
    other_endings = (
        *("SAFETY", "RECITATION", "LANGUAGE", "OTHER", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY"),
        *("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"),
    )

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._calls = CallJoiner()
        self._id = self._new_id("")

    def write_keep_alive(self) -> bool:
        chunk = self._blank(0)
        chunk["candidates"][0]["content"]["parts"] = [{"text": ""}]
        self.events.append(Event(chunk))
        return True

    def write_error(self, failure: Failure, body: JsonObject, original: Event | None) -> None:
        """Gemini CLI shows the message only if the JSON stands bare."""
        self.events.append(Event(body, codec.dumps(body)))

    def assemble(self) -> Any:
        whole: JsonObject = {}
        candidates: dict[Any, JsonObject] = {}
        for event in self.events:
            chunk = as_object(event.value)
            whole |= chunk
            for candidate in self._parts(chunk):
                merge(candidates.setdefault(candidate.get("index") or 0, {}), candidate)
        for candidate in candidates.values():
            content = candidate.setdefault("content", {"role": "model"})
            content["parts"] = _joined(as_objects(content.get("parts"))) or [{"text": ""}]
        whole["candidates"] = list(candidates.values())
        return [whole] if self._context.request.fields.get(IN_LIST) else whole

    def _parts(self, chunk: Any) -> list[JsonObject]:
        return as_objects(chunk.get("candidates"))

    def _blank(self, choice: int) -> JsonObject:
        candidate = {"index": choice, "content": {"role": "model", "parts": []}}
        return {"candidates": [candidate], "modelVersion": self._context.request.model, "responseId": self._id}

    def _says_nothing(self, chunk: Any, parts: list[JsonObject]) -> bool:
        return super()._says_nothing(chunk, [*parts, *(as_object(part.get("content")) for part in parts)])

    def _write_part(self, event: Event, part: JsonObject, pieces: list[Piece]) -> None:
        if pieces and all(piece.verbatim and type(piece) in (Text, Reasoning, Finish) for piece in pieces):
            return
        written: list[JsonObject] = []
        for piece in pieces:
            if type(piece) is Text and piece.text:
                written.append({"text": piece.text})
            elif type(piece) is Reasoning and piece.text:
                written.append({"text": piece.text, "thought": True})
            elif type(piece) is Logprobs:
                event.set(part, "logprobsResult", _logprobs(piece.entries))
        written += [_call(start, arguments) for start, arguments in self._calls.feed(pieces)]
        content = part.setdefault("content", {"role": "model"})
        for own in as_objects(content.get("parts")):
            if "functionCall" not in own and own.keys() - _TEXT_KEYS:  # a picture, or a signature
                written.append(own | {"text": ""} if "text" in own else own)
        event.set(content, "parts", _joined(written))

    def _write_finish(self, event: Event, part: JsonObject, finish: Finish | None) -> None:
        if finish is None:
            event.remove(part, "finishReason")
        elif not finish.verbatim:
            event.set(part, "finishReason", self._word(finish))
            content = part.setdefault("content", {"role": "model"})
            # For one chunk without parts, Python's SDK drops the whole turn from a chat's history.
            event.set(content, "parts", content.get("parts") or [{"text": ""}])

    def _write_usage(self, event: Event | None, usage: Usage) -> None:
        """The counts belong on the last chunk. It is still here, since a finish is held until the usage has come."""
        event = event or next(reversed(self.events), None)
        if event is None:
            return
        read = usage.input or 0
        written = usage.output or 0
        counts = {
            "promptTokenCount": read,
            "candidatesTokenCount": written - (usage.reasoning or 0),
            "totalTokenCount": read + written,
            "cachedContentTokenCount": usage.cached,
            "thoughtsTokenCount": usage.reasoning,
        }
        event.set(event.value, "usageMetadata", {name: count for name, count in counts.items() if count is not None})


def _call(start: CallStart, text: str) -> JsonObject:
    """This protocol can carry only an object as arguments."""
    arguments = codec.object_in(text)
    if arguments is None:
        return {"text": f"{start.name} {text}"}
    call = ({"id": start.id} if start.id else {}) | {"name": start.name, "args": arguments}
    return (start.source or {}) | {"functionCall": call}


def _is_thought(part: JsonObject) -> bool | None:
    """Return None for a part that is more than text."""
    return bool(part.get("thought")) if part.keys() <= _TEXT_KEYS else None


def _joined(parts: list[JsonObject]) -> list[JsonObject]:
    joined: list[JsonObject] = []
    for is_thought, run in groupby(parts, _is_thought):
        if is_thought is None:
            joined += run
        elif text := "".join(as_text(part.get("text")) for part in run):
            joined.append({"text": text, "thought": True} if is_thought else {"text": text})
    return joined


def _logprobs(entries: list[JsonObject]) -> JsonObject:
    def candidate(entry: JsonObject) -> JsonObject:
        return {"token": entry.get("token"), "logProbability": entry.get("logprob")}

    tops = [{"candidates": list(map(candidate, as_objects(entry.get("top_logprobs"))))} for entry in entries]
    return {"chosenCandidates": list(map(candidate, entries)), "topCandidates": tops}
