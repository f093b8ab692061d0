"""A Messages request in chat form."""

from typing import Any

from proxy.protocols.messages.tools import functions_of, is_hosted
from proxy.protocols.translation import (
    ChatRequest,
    Content,
    image,
    malformed,
    named_choice,
    objects_at,
    untranslatable,
)
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_text

_READ = ("system", "messages", "tools", "tool_choice", "thinking", "output_config", "output_format", "metadata")
_DROPPED = ("context_management", "cache_control", "service_tier", "container", "mcp_servers", "inference_geo", "speed")
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


def to_chat(request: JsonObject) -> ChatRequest:
    chat = ChatRequest()
    chat.copy_fields(request, {"stop_sequences": "stop"}, _READ, _DROPPED)
    if system := _content(request.get("system") or [], "system", chat):
        chat.say("system", system)
    for number, message in enumerate(objects_at(request.get("messages"), "messages")):
        _add_message(chat, message, f"messages[{number}].content")
    _add_tools(chat, request)
    output, thinking = as_object(request.get("output_config")), as_object(request.get("thinking")).get("type")
    chat.set_thinking(thinking and thinking != "disabled", output.get("effort"))
    if form := output_format(request):
        chat.set_json_format(form.get("schema"))
    return chat


def output_format(request: JsonObject) -> JsonObject:
    return as_object(as_object(request.get("output_config")).get("format") or request.get("output_format"))


def _add_message(chat: ChatRequest, message: JsonObject, place: str) -> None:
    role, content = message.get("role"), message.get("content")
    if role not in ("user", "assistant", "system"):
        raise malformed(place.replace(".content", ".role"), "user, assistant or system")
    blocks = [{"type": "text", "text": content}] if type(content) is str else objects_at(content, place)
    if role == "assistant":
        _add_assistant(chat, blocks)
        return
    # A result must follow its call at once, so the rest of the message comes after all results.
    rest = [block for block in blocks if block.get("type") != "tool_result"]
    for block in blocks if len(rest) < len(blocks) else ():
        if block.get("type") == "tool_result":
            result = _content(block.get("content") or [], place, chat)
            chat.add_result(block.get("tool_use_id"), ["Error:", *result] if block.get("is_error") else result)
    if (said := _content(rest, place, chat)) or not blocks:
        chat.say(role, said)


def _add_assistant(chat: ChatRequest, blocks: list[JsonObject]) -> None:
    chat.assistant_turn()
    for block in blocks:
        match block.get("type"):
            case "text":
                chat.add_to_turn("content", as_text(block.get("text")))
            case "thinking":
                chat.add_to_turn("reasoning_content", as_text(block.get("thinking")))
            case "tool_use":
                chat.add_call(block.get("id"), block.get("name"), codec.dumps_text(block.get("input") or {}))
            case "compaction":
                chat.add_to_turn("content", as_text(block.get("content")))
            case other:
                chat.left_out.append(str(other))


def _content(blocks: Any, place: str, chat: ChatRequest) -> Content:
    if type(blocks) is str:
        return [blocks]
    content: Content = []
    for block in objects_at(blocks, place):
        match block.get("type"):
            case "text":
                content.append(as_text(block.get("text")))
            case "image" | "document":
                content += _media(block, place, chat)
            case "search_result":
                content += [
                    f"{block.get('title')} ({block.get('source')})",
                    *_content(block.get("content"), place, chat),
                ]
            case "tool_reference":
                content.append(f"The tool {block.get('tool_name')} is now available.")
            case other:
                chat.left_out.append(str(other))
    return content


def _media(block: JsonObject, place: str, chat: ChatRequest) -> Content:
    source, labels = as_object(block.get("source")), [it for key in ("title", "context") if (it := block.get(key))]
    url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
    match block["type"], source.get("type"):
        case "image", "base64" | "url":
            return [image(url)]
        case _, "text":
            return [*labels, as_text(source.get("data"))]
        case _, "content":
            return [*labels, *_content(source.get("content"), place, chat)]
        case _, "base64":
            return [*labels, {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}]
    raise untranslatable(f"{place}.source.{'file_id' if 'file_id' in source else 'url'}")


def _add_tools(chat: ChatRequest, request: JsonObject) -> None:
    hosted = [str(tool.get("type")) for tool in objects_at(request.get("tools") or [], "tools") if is_hosted(tool)]
    functions = functions_of(request)
    choice = as_object(request.get("tool_choice"))
    if choice.get("disable_parallel_tool_use"):
        chat.fields["parallel_tool_calls"] = False
    is_named = choice.get("type") == "tool"
    if is_named and all(function["name"] != choice.get("name") for function in functions):
        raise untranslatable("tool_choice", "names a tool that is not offered as a function")
    chat.set_tools(
        functions, named_choice(choice.get("name")) if is_named else _CHOICES.get(as_text(choice.get("type")))
    )
    chat.leave_out_hosted_tools(hosted)
