"""Builds the chat form of a request. Each API's `translation` module reads its own words into this."""

from collections.abc import Collection, Mapping
from typing import Any

from proxy.protocols import summaries
from proxy.protocols.open_calls import OpenCalls
from proxy.repairs.request.media import file_as_text, is_text_file
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object
from proxy.wire.failure import Failure, client_failure

Content = list[str | JsonObject]  # texts, and chat's parts for all else

_NOT_FOR_A_MODEL = ("id", "type", "status", "tool_use_id", "call_id", "cache_control", "caller", "signature")
_OPAQUE_FIELDS = ("encrypted_content", "encrypted_index", "encrypted_stdout", "fingerprint")


class ChatRequest:
    """A chat request that is being built."""

    def __init__(self) -> None:
        self.messages: list[JsonObject] = []
        self.fields: JsonObject = {}
        self.left_out: list[str] = []  # what has no chat form
        self._result_media: Content = []
        self._latest_calls: list[JsonObject] = []
        self._open_calls: OpenCalls | None = None  # made only if a result needs it
        self._whole: JsonObject | None = None

    @classmethod
    def already(cls, request: JsonObject) -> "ChatRequest":
        chat = cls()
        chat._whole = request
        return chat

    def finished(self) -> JsonObject:
        if self._whole is not None:
            return self._whole
        self._flush_media()
        return self.fields | {"messages": self.messages}

    def copy_fields(
        self, request: JsonObject, renamed: Mapping[str, str], read: Collection[str], dropped: Collection[str]
    ) -> None:
        """Fields that we don't know go on under their own names, since they are probably the engine's."""
        for key, value in request.items():
            if key in dropped:
                if value:
                    self.left_out.append(key)
            elif key not in read and value is not None:
                self.fields[renamed.get(key, key)] = value

    def say(self, role: str, content: Content) -> None:
        self._flush_media()
        self.messages.append({"role": role, "content": _joined(content)})

    def assistant_turn(self) -> JsonObject:
        """Return the assistant message that is being written, or a new one."""
        if not (self.messages and self.messages[-1]["role"] == "assistant"):
            self.say("assistant", [])
        return self.messages[-1]

    def add_to_turn(self, key: str, text: str) -> None:
        turn = self.assistant_turn()
        if text:
            turn[key] = f"{turn[key]}\n\n{text}" if turn.get(key) else text

    def add_call(self, call_id: Any, name: Any, arguments: Any) -> None:
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        self._latest_calls = self.assistant_turn().setdefault("tool_calls", [])
        self._latest_calls.append(call)

    def add_result(self, call_id: Any, content: Content) -> None:
        """A tool message holds only text, so its images follow the results as the user's."""
        texts = [part for part in content if type(part) is str]
        if len(texts) < len(content):
            self._result_media += [part for part in content if type(part) is not str]
        self.messages.append({"role": "tool", "tool_call_id": call_id, "content": "\n\n".join(texts)})

    def answered_id(self, call_id: Any, name: Any) -> Any:
        """Return the id of the call that a result answers, where it may name that id, or its tool, or nothing."""
        if self._open_calls is None or self._open_calls.calls is not self._latest_calls:
            self._open_calls = OpenCalls(self._latest_calls)
        return self._open_calls.answer(call_id, name)

    def replace_history(self, summary: str, kept_roles: Collection[str]) -> None:
        self._flush_media()
        self.messages = [message for message in self.messages if message["role"] in kept_roles]
        self.say("user", [summaries.as_turn(summary)])

    def ask_for_summary(self, words: str) -> None:
        """The tools stay, so that the engine finds the whole history in its cache."""
        self.say("user", [words])
        self.fields.pop("stop", None)
        if "tools" in self.fields:
            self.fields["tool_choice"] = "none"

    def set_tools(self, functions: list[JsonObject], choice: Any = None) -> None:
        if functions:
            self.fields["tools"] = [{"type": "function", "function": function} for function in functions]
            if choice:
                self.fields["tool_choice"] = choice
        else:
            self.fields.pop("parallel_tool_calls", None)

    def leave_out_hosted_tools(self, types: list[str]) -> None:
        """With no other tool, the client would take whatever the model makes up for that tool's results."""
        if types and "tools" not in self.fields:
            raise untranslatable("tools", f"offers only a tool that a hosted service runs ({types[0]:.60})")
        self.left_out += types

    def set_thinking(self, is_on: bool | None, effort: Any = None) -> None:
        if effort == "none":
            is_on = False
        elif isinstance(effort, str) and is_on is not False:
            self.fields["reasoning_effort"] = effort
        if is_on is not None:  # templates read one name or the other
            given = as_object(self.fields.get("chat_template_kwargs"))
            self.fields["chat_template_kwargs"] = {"enable_thinking": is_on, "thinking": is_on} | given

    def set_json_format(self, schema: Any, name: Any = None, **rest: Any) -> None:
        described = {"name": name or "response", "schema": schema} | {k: v for k, v in rest.items() if v is not None}
        self.fields["response_format"] = (
            {"type": "json_schema", "json_schema": described} if schema else {"type": "json_object"}
        )

    def _flush_media(self) -> None:
        if self._result_media:
            media = self._result_media
            self._result_media = []
            self.say("user", media)


def function_of(tool: JsonObject, name: Any, schema: Any) -> JsonObject:
    # Some templates fail on a function that lacks either.
    function = {"name": name, "description": tool.get("description") or "", "parameters": schema or _no_parameters()}
    return function | {"strict": True} if tool.get("strict") is True else function


def named_choice(name: Any) -> JsonObject:
    return {"type": "function", "function": {"name": name}}


def image(url: Any, detail: Any = None) -> JsonObject:
    return {"type": "image_url", "image_url": {"url": url} | ({"detail": detail} if detail in ("low", "high") else {})}


def document(data_url: str, filename: str) -> str | JsonObject:
    file = {"filename": filename, "file_data": data_url}
    return file_as_text(file, {}) if is_text_file(data_url) else {"type": "file", "file": file}


def as_note(block: JsonObject) -> str:
    """Tell the model of a block that chat has no form for, such as a hosted tool's call or result."""
    said = {key: value for key, value in block.items() if key not in _NOT_FOR_A_MODEL}
    if block.get("type") == "image_generation_call":
        said.pop("result", None)  # the picture, in base64
    if block.get("status") == "failed":
        said["status"] = "failed"
    return f"[{block.get('type')}: {codec.dumps_text(_readable(said))}]"


def object_schema(properties: JsonObject, *required: str) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(required)}


def untranslatable(place: str, why: str = "refers to something that only a hosted service stores") -> Failure:
    message = f"`{place}` {why}, and this engine is asked through its chat endpoint, which has no such thing."
    return client_failure("untranslatable", message, place=place)


def malformed(place: str, expected: str) -> Failure:
    return client_failure("invalid_request", f"`{place}` must be {expected}.", place=place)


def objects_at(value: Any, place: str) -> list[JsonObject]:
    """Leaving out what we can't read would lose it in silence."""
    if not isinstance(value, list) or not all(type(item) is dict for item in value):
        raise malformed(place, "a list of objects")
    return value


def _readable(value: Any, depth: int = 0) -> Any:
    """Leave out what only the service that made it can read."""
    if depth > 16:
        return value
    if isinstance(value, list):
        return [_readable(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    opaque = (*_OPAQUE_FIELDS, "data") if value.get("type") == "base64" else _OPAQUE_FIELDS
    return {key: _readable(item, depth + 1) for key, item in value.items() if key not in opaque and item is not None}


def _no_parameters() -> JsonObject:
    return {"type": "object", "properties": {}}


def _joined(content: Content) -> str | list[JsonObject]:
    """Every engine takes a string, and only some a list of parts."""
    try:
        return "\n\n".join(content)  # type: ignore[arg-type]
    except TypeError:
        return [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
