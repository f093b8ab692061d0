"""Reads a Gemini request."""

from collections.abc import Mapping

from proxy.protocols import shared_fields
from proxy.protocols.gemini import translation
from proxy.protocols.gemini.spelling import camel
from proxy.protocols.gemini.urls import method_at
from proxy.protocols.request_form import RequestForm, positive
from proxy.protocols.translation import ChatRequest
from proxy.repairs.request.feedback import Feedback
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_objects, as_text

IN_LIST = "in_list"  # it asks for a stream as one JSON list

_IN_URL = ("model", "stream", IN_LIST)


class GeminiForm(RequestForm):
    """A `generateContent` request, whose model and streaming stand in its URL."""

    def read(self, request: JsonObject) -> RequestInfo:
        info = RequestInfo(as_text(request.get("model")), stream=bool(request.get("stream")))
        request = camel(request)
        config = self.sampling(request)
        info.choices = positive(config.get("candidateCount")) or 1
        info.token_limit = positive(config.get("maxOutputTokens"))
        info.has_stop_sequences = bool(config.get("stopSequences"))
        info.wants_logprobs = bool(config.get("responseLogprobs"))
        info.json_schema = translation.requested_schema(config)
        info.thinking = translation.thinking_switch(config)
        info.has_turns = isinstance(request.get("contents"), list)
        last = shared_fields.last_of(request.get("contents"))
        info.continues = last.get("role") == "model"
        info.after_tool_result = any("functionResponse" in camel(part) for part in as_objects(last.get("parts")))
        shared_fields.read_functions(info, translation.functions_of(request))
        mode, allowed = translation.calling_of(request)
        shared_fields.read_tool_choice(info, [] if mode == "NONE" else allowed or None, must_call=mode == "ANY")
        return info

    def to_chat(self, request: JsonObject) -> ChatRequest:
        return translation.to_chat(request)

    def hosted_tools(self, request: JsonObject) -> set[str]:
        return {kind for tool in as_objects(request.get("tools")) for kind in camel(tool)} - {"functionDeclarations"}

    def sampling(self, request: JsonObject) -> JsonObject:
        return camel(camel(request).get("generationConfig"))

    def fields_in_url(self, path: str, query: Mapping[str, str]) -> JsonObject:
        method = method_at(path)
        if method is None:
            return {}
        streams = method.name.startswith("stream")
        is_sse = query.get("alt") == "sse"
        return {"model": method.model, "stream": streams and is_sse, IN_LIST: streams and not is_sse}

    def as_body(self, request: JsonObject) -> JsonObject:
        return {key: value for key, value in request.items() if key not in _IN_URL}

    def with_limit(self, request: JsonObject, limit: int | None) -> JsonObject:
        config = self.sampling(request) | {"maxOutputTokens": limit}
        return {key: value for key, value in request.items() if key != "generation_config"} | {
            "generationConfig": config
        }

    def with_feedback(self, request: JsonObject, feedback: Feedback) -> JsonObject:
        contents = list(request["contents"])
        if feedback.turn:
            contents.append({"role": "model", "parts": [{"text": feedback.turn}]})
        contents.append({"role": "user", "parts": [{"text": feedback.complaint}]})
        return request | {"contents": contents}
