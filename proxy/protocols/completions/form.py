"""A raw request, whose client has written the whole prompt."""

from proxy.protocols import shared_fields
from proxy.protocols.chat.form import wants_usage
from proxy.protocols.request_form import RequestForm
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_text


class RawForm(RequestForm):
    has_chat_form = False

    def read(self, request: JsonObject) -> RequestInfo:
        info = RequestInfo(as_text(request.get("model")), stream=bool(request.get("stream")), raw=True)
        shared_fields.read_engine_fields(info, request)
        info.has_stop_sequences = bool(request.get("stop"))
        prompt = request.get("prompt")
        is_batch = isinstance(prompt, list) and int not in map(type, prompt)  # else it is one prompt's token ids
        prompts = (prompt or [""]) if is_batch else [prompt]
        info.prompts = len(prompts)
        if request.get("echo") is True:
            info.echo = tuple(map(as_text, prompts))
        return info

    def continued(self, request: JsonObject, text: str) -> JsonObject | None:
        prompt = request.get("prompt")
        return request | {"prompt": prompt + text} if isinstance(prompt, str) else None


class CompletionsForm(RawForm):
    def read(self, request: JsonObject) -> RequestInfo:
        info = super().read(request)
        info.wants_usage = wants_usage(request)
        return info
