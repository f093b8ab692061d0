"""A Gemini request in chat form."""

from typing import Any

from proxy.protocols.gemini.spelling import camel, json_schema
from proxy.protocols.translation import (
    ChatRequest,
    Content,
    as_note,
    document,
    function_of,
    image,
    malformed,
    named_choice,
    objects_at,
    untranslatable,
)
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_SETTINGS = {
    "temperature": "temperature",
    "topP": "top_p",
    "topK": "top_k",
    "seed": "seed",
    "candidateCount": "n",
    "maxOutputTokens": "max_tokens",
    "stopSequences": "stop",
    "presencePenalty": "presence_penalty",
    "frequencyPenalty": "frequency_penalty",
    "responseLogprobs": "logprobs",
    "logprobs": "top_logprobs",
}
_WHOLE_NUMBERS = ("topK",)  # which Python's SDK sends as 40.0
_CHOICES = {"ANY": "required", "NONE": "none"}
_ABOUT_A_PART = ("thought", "thoughtSignature", "videoMetadata", "mediaResolution", "partMetadata")


def to_chat(given: JsonObject) -> ChatRequest:
    request = camel(given)
    if request.get("cachedContent"):
        raise untranslatable("cachedContent")
    chat = ChatRequest()
    chat.fields["model"] = request.get("model")
    instruction = request.get("systemInstruction")
    if isinstance(instruction, str):
        chat.say("system", [instruction])
    elif parts := _parts(as_object(instruction), "systemInstruction"):
        chat.say("system", _content(parts, "systemInstruction"))
    _add_contents(chat, _listed(request.get("contents"), "contents"))
    _add_tools(chat, request)
    _add_settings(chat, camel(request.get("generationConfig")))
    return chat


def functions_of(request: JsonObject) -> list[JsonObject]:
    functions = []
    for tool in map(camel, as_objects(request.get("tools"))):
        for declared in map(camel, as_objects(tool.get("functionDeclarations"))):
            schema = json_schema(declared.get("parametersJsonSchema") or declared.get("parameters"))
            functions.append(function_of(declared, declared.get("name"), schema))
    return functions


def calling_of(request: JsonObject) -> tuple[str, list[str]]:
    """Return the mode of function calling, and the names that it is limited to."""
    calling = camel(camel(request.get("toolConfig")).get("functionCallingConfig"))
    names = calling.get("allowedFunctionNames")
    return as_text(calling.get("mode")).upper(), list(map(as_text, names)) if isinstance(names, list) else []


def requested_schema(config: JsonObject) -> JsonObject | None:
    """It is empty if any JSON will do."""
    if config.get("responseMimeType") != "application/json":
        return None
    return as_object(json_schema(config.get("responseJsonSchema") or config.get("responseSchema")))


def thinking_switch(config: JsonObject) -> bool | None:
    """`includeThoughts` says only whether thoughts are shown."""
    budget = camel(config.get("thinkingConfig")).get("thinkingBudget")
    return None if budget is None else budget != 0


def _listed(value: Any, place: str) -> list[JsonObject]:
    """One object will do for a list of one."""
    return [value] if isinstance(value, dict) else objects_at(value, place)


def _parts(content: JsonObject, place: str) -> list[JsonObject]:
    return list(map(camel, _listed(content.get("parts") or [], f"{place}.parts")))


def _add_contents(chat: ChatRequest, contents: list[JsonObject]) -> None:
    said: list[JsonObject] = []  # Python's SDK replays each chunk of an answer as a content of its own
    for number, content in enumerate(contents):
        place = f"contents[{number}]"
        role = as_text(content.get("role")).lower()
        if role in ("model", "assistant"):
            said += _parts(content, place)
            continue
        if role not in ("", "user", "function", "tool"):
            raise malformed(f"{place}.role", "user or model")
        _add_models_turn(chat, said, number)
        said = []
        _add_users_turn(chat, _parts(content, place), place)
    _add_models_turn(chat, said, len(contents))


def _add_models_turn(chat: ChatRequest, parts: list[JsonObject], number: int) -> None:
    if not parts:
        return
    thoughts = [as_text(part.get("text")) for part in parts if part.get("thought")]
    texts = [as_text(part.get("text")) for part in parts if not part.get("thought")]
    chat.add_to_turn("reasoning_content", "".join(thoughts))
    chat.add_to_turn("content", "".join(texts))
    for place, part in enumerate(parts):
        if call := camel(part.get("functionCall")):
            call_id = call.get("id") or f"call_{number}_{place}"
            chat.add_call(call_id, call.get("name"), codec.dumps_text(call.get("args") or {}))
        elif "text" not in part and (note := _note(part)):
            chat.add_to_turn("content", note)


def _add_users_turn(chat: ChatRequest, parts: list[JsonObject], place: str) -> None:
    results = [camel(part["functionResponse"]) for part in parts if "functionResponse" in part]
    rest = _content([part for part in parts if "functionResponse" not in part], place)
    for result in results:
        call_id = chat.answered_id(result.get("id"), result.get("name")) or f"call_{len(chat.messages)}"
        content = [_result_text(result.get("response")), *_content(_parts(result, place), place)]
        if result is results[-1]:  # a file that a tool has read stands beside its result
            content += [part for part in rest if not isinstance(part, str)]
            rest = [part for part in rest if isinstance(part, str)]
        chat.add_result(call_id, content)
    if rest or not results:
        chat.say("user", rest)


def _result_text(response: Any) -> str:
    fields = as_object(response)
    if len(fields) != 1 or not fields.keys() <= {"output", "result", "error"}:
        return codec.dumps_text(fields)
    ((key, value),) = fields.items()
    text = value if isinstance(value, str) else codec.dumps_text(value)
    return f"Error:\n\n{text}" if key == "error" else text


def _content(parts: list[JsonObject], place: str) -> Content:
    content: Content = []
    for part in parts:
        if "text" in part:
            content.append(as_text(part["text"]))
        elif "inlineData" in part:
            content.append(_media(camel(part["inlineData"])))
        elif "fileData" in part:
            raise untranslatable(f"{place}.parts.fileData")
        elif note := _note(part):
            content.append(note)
    return content


def _media(blob: JsonObject) -> str | JsonObject:
    kind = as_text(blob.get("mimeType"))
    data = as_text(blob.get("data")).replace("-", "+").replace("_", "/")  # Python's SDK writes the URL-safe alphabet
    data += "=" * (-len(data) % 4)
    if kind.startswith("audio/"):
        return {"type": "input_audio", "input_audio": {"data": data, "format": "wav" if "wav" in kind else "mp3"}}
    url = f"data:{kind};base64,{data}"
    return image(url) if kind.startswith("image/") else document(url, as_text(blob.get("displayName")) or "document")


def _note(part: JsonObject) -> str:
    kind = next((key for key in part if key not in _ABOUT_A_PART), None)
    if kind is None:
        return ""
    return as_note({key: value for key, value in camel(part[kind]).items() if key != "data"} | {"type": kind})


def _add_tools(chat: ChatRequest, request: JsonObject) -> None:
    tools = list(map(camel, objects_at(request.get("tools") or [], "tools")))
    functions = functions_of(request)
    mode, allowed = calling_of(request)
    choice: Any = _CHOICES.get(mode)
    if mode == "ANY" and len(allowed) == 1:
        if all(function["name"] != allowed[0] for function in functions):
            raise untranslatable("toolConfig", "names a function that is not declared")
        choice = named_choice(allowed[0])
    elif allowed:
        functions = [function for function in functions if function["name"] in allowed]
    chat.set_tools(functions, choice)
    chat.leave_out_hosted_tools([kind for tool in tools for kind in tool if kind != "functionDeclarations"])


def _add_settings(chat: ChatRequest, config: JsonObject) -> None:
    for key in filter(config.__contains__, _SETTINGS):
        is_whole = key in _WHOLE_NUMBERS and isinstance(config[key], float)
        chat.fields[_SETTINGS[key]] = int(config[key]) if is_whole else config[key]
    modalities = config.get("responseModalities")
    if isinstance(modalities, list) and any(as_text(it).upper() != "TEXT" for it in modalities):
        raise untranslatable("generationConfig.responseModalities", "asks for more than text")
    if config.get("responseMimeType") not in (None, "text/plain", "application/json"):
        raise untranslatable("generationConfig.responseMimeType", "asks for neither plain text nor JSON")
    if (schema := requested_schema(config)) is not None:
        chat.set_json_format(schema)
    level = as_text(camel(config.get("thinkingConfig")).get("thinkingLevel")).lower()
    chat.set_thinking(thinking_switch(config), level if level in ("low", "medium", "high") else None)
