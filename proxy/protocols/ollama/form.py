"""Reads the requests of `/api/chat` and `/api/generate`."""

from proxy.protocols import shared_fields
from proxy.protocols.chat.form import functions_in
from proxy.protocols.ollama import translation
from proxy.protocols.request_form import RequestForm, positive
from proxy.protocols.translation import ChatRequest
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_object, as_text


class _OllamaForm(RequestForm):
    def read(self, request: JsonObject) -> RequestInfo:
        stream = request.get("stream")
        info = RequestInfo(as_text(request.get("model")), stream=stream is None or bool(stream))
        shared_fields.read_engine_fields(info, request)
        options = self.sampling(request)
        info.choices = 1
        info.token_limit = positive(options.get("num_predict"))
        info.has_stop_sequences = bool(options.get("stop"))
        if form := request.get("format"):
            info.json_schema = as_object(form)
        return info

    def only_loads(self, request: JsonObject) -> bool:
        return not any(map(request.get, ("messages", "prompt", "images")))

    def load_word(self, request: JsonObject) -> str:
        return "unload" if request.get("keep_alive") in (0, "0", "0s", "0m") else "load"

    def sampling(self, request: JsonObject) -> JsonObject:
        return as_object(request.get("options"))

    def with_limit(self, request: JsonObject, limit: int | None) -> JsonObject:
        return request | {"options": self.sampling(request) | {"num_predict": limit or -1}}


class OllamaChatForm(_OllamaForm):
    prefills = True

    def read(self, request: JsonObject) -> RequestInfo:
        info = super().read(request)
        info.has_turns = bool(request.get("messages")) and isinstance(request["messages"], list)
        role = shared_fields.last_of(request.get("messages")).get("role")
        info.continues = role == "assistant"
        info.after_tool_result = role == "tool"
        shared_fields.read_functions(info, functions_in(request.get("tools")))
        return info

    def to_chat(self, request: JsonObject) -> ChatRequest:
        return translation.chat_to_chat(request)


class OllamaGenerateForm(_OllamaForm):
    def read(self, request: JsonObject) -> RequestInfo:
        info = super().read(request)
        # Asked to think, this endpoint splits off the reasoning as chat does.
        info.raw = not request.get("think")
        return info

    def to_chat(self, request: JsonObject) -> ChatRequest:
        return translation.generate_to_chat(request)
