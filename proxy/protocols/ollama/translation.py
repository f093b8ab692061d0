"""Ollama's requests in chat form."""

from typing import Any

from proxy.protocols.translation import ChatRequest, Content, function_of, image, objects_at, untranslatable
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_READ = (
    *("messages", "tools", "format", "options", "think", "keep_alive", "stream", "truncate", "shift"),
    *("prompt", "system", "images", "raw", "suffix", "template", "context"),
)
SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p", "typical_p", "seed", "stop", "presence_penalty", "frequency_penalty"),
    *("repeat_penalty", "repeat_last_n", "mirostat", "mirostat_tau", "mirostat_eta"),
)
_IMAGE_TYPES = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}  # by how their base64 begins


def chat_to_chat(request: JsonObject) -> ChatRequest:
    chat = _with_options(request)
    for number, message in enumerate(objects_at(request.get("messages") or [], "messages")):
        role = as_text(message.get("role")).lower()
        if role == "assistant":
            chat.say("assistant", [as_text(message.get("content"))])
            chat.add_to_turn("reasoning_content", as_text(message.get("thinking")))
            for place, call in enumerate(as_objects(message.get("tool_calls"))):
                function = as_object(call.get("function"))
                arguments = function.get("arguments") or {}
                text = as_text(arguments) or codec.dumps_text(arguments)
                chat.add_call(call.get("id") or f"call_{number}_{place}", function.get("name"), text)
        elif role == "tool":
            call_id = chat.answered_id(message.get("tool_call_id"), message.get("tool_name"))
            chat.add_result(call_id or f"call_{number}", _content(message, "content"))
        else:
            chat.say(role, _content(message, "content"))
    functions = [as_object(tool.get("function")) for tool in objects_at(request.get("tools") or [], "tools")]
    chat.set_tools([function_of(it, it.get("name"), it.get("parameters")) for it in functions])
    return chat


def generate_to_chat(request: JsonObject) -> ChatRequest:
    for key in ("raw", "suffix", "template", "context"):
        if request.get(key):
            raise untranslatable(key, "goes round the chat template")
    for key in ("width", "height", "steps"):
        if request.get(key):
            raise untranslatable(key, "asks for a picture")
    chat = _with_options(request)
    if request.get("prompt") or request.get("images"):
        if system := as_text(request.get("system")):
            chat.say("system", [system])
        chat.say("user", _content(request, "prompt"))
    return chat


def _with_options(request: JsonObject) -> ChatRequest:
    chat = ChatRequest()
    think = request.get("think")
    chat.copy_fields(request, {}, _READ, ())
    for key, value in as_object(request.get("options")).items():
        if key == "num_predict":
            if isinstance(value, int) and value > 0:
                chat.fields["max_tokens"] = value
        elif key in SAMPLING:
            if value is not None:
                chat.fields[key] = value
        else:
            chat.left_out.append(f"options.{key}")
    if "repeat_penalty" in chat.fields:  # vLLM's and SGLang's name for it
        chat.fields["repetition_penalty"] = chat.fields["repeat_penalty"]
    chat.set_thinking(None if think is None else bool(think), think)
    if form := request.get("format"):
        chat.set_json_format(as_object(form))
    return chat


def _content(holder: JsonObject, key: str) -> Content:
    images: Any = holder.get("images")
    encoded = map(as_text, images if isinstance(images, list) else [])
    urls = (f"data:image/{_IMAGE_TYPES.get(data[:4], 'png')};base64,{data}" for data in encoded)
    return [*map(image, urls), as_text(holder.get(key))]
