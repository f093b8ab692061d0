"""A Responses request in chat form."""

from typing import Any

from proxy.protocols.responses.tools import (
    ITEMS_WITH_TOOLS,
    TOOL_SEARCH,
    flat_name,
    functions_of,
    is_run_by_client,
    offered_tools,
)
from proxy.protocols.translation import ChatRequest, Content, image, malformed, named_choice, objects_at, untranslatable
from proxy.repairs.request_info import CUSTOM_INPUT
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

_STORED = ("previous_response_id", "conversation", "prompt")
_READ = (
    *("instructions", "input", "tools", "tool_choice", "reasoning", "text", "include", "stream_options", *_STORED),
    *("store", "metadata", "client_metadata", "prompt_cache_key", "prompt_cache_retention", "safety_identifier"),
)
_DROPPED = ("background", "truncation", "max_tool_calls", "service_tier", "context_management")


def to_chat(request: JsonObject) -> ChatRequest:
    for key in _STORED:
        if request.get(key):
            raise untranslatable(key)
    chat = ChatRequest()
    chat.copy_fields(request, {"max_output_tokens": "max_tokens"}, _READ, _DROPPED)
    if instructions := request.get("instructions"):
        chat.say("system", _content(instructions, "instructions", chat))
    for number, item in enumerate(input_items(request)):
        _add_item(chat, item, number)
    _add_tools(chat, request)
    effort = as_object(request.get("reasoning")).get("effort")
    chat.set_thinking(True if effort else None, effort)
    form = as_object(as_object(request.get("text")).get("format"))
    if form.get("type") in ("json_schema", "json_object"):
        chat.set_json_format(
            form.get("schema"), form.get("name"), description=form.get("description"), strict=form.get("strict")
        )
    if request.get("top_logprobs") or includes_logprobs(request):
        chat.fields["logprobs"] = True
    else:
        chat.fields.pop("top_logprobs", None)
    return chat


def input_items(request: JsonObject) -> list[JsonObject]:
    given = request.get("input")
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    return [] if given is None else objects_at(given, "input")


def includes_logprobs(request: JsonObject) -> bool:
    included = request.get("include")
    return isinstance(included, list) and "message.output_text.logprobs" in included


def _add_item(chat: ChatRequest, item: JsonObject, number: int) -> None:
    match item.get("type") or "message":
        case "message":
            _add_message(chat, item, number)
        case "function_call":
            chat.add_call(item.get("call_id"), flat_name(item), item.get("arguments") or "{}")
        case "function_call_output" | "custom_tool_call_output":
            output = item.get("output") or ""
            chat.add_result(
                item.get("call_id"),
                [output] if type(output) is str else _content(output, f"input[{number}].output", chat),
            )
        case "reasoning":
            parts = as_objects(item.get("content")) or as_objects(item.get("summary"))
            if text := "\n\n".join(as_text(part.get("text")) for part in parts):
                chat.add_to_turn("reasoning_content", text)
            elif item.get("encrypted_content"):
                chat.left_out.append("encrypted_content")
        case "custom_tool_call":
            chat.add_call(item.get("call_id"), flat_name(item), codec.dumps_text({CUSTOM_INPUT: item.get("input")}))
        case "tool_search_call" if item.get("call_id"):
            chat.add_call(item["call_id"], TOOL_SEARCH, codec.dumps_text(item.get("arguments") or {}))
        case "tool_search_output" if item.get("call_id"):
            names = ", ".join(function["name"] for function in functions_of({"tools": item.get("tools")})[0])
            chat.add_result(item["call_id"], [f"These tools are now available: {names}" if names else "No tool fits."])
        case "item_reference" | "compaction":
            raise untranslatable(f"input[{number}]")
        case other if other not in ITEMS_WITH_TOOLS:
            chat.left_out.append(str(other))


def _add_message(chat: ChatRequest, item: JsonObject, number: int) -> None:
    role, content = item.get("role"), _content(item.get("content"), f"input[{number}].content", chat)
    if role == "assistant":
        chat.add_to_turn("content", "\n\n".join(map(as_text, content)))
    elif role in ("user", "system", "developer"):
        chat.say("user" if role == "user" else "system", content)
    else:
        raise malformed(f"input[{number}].role", "user, assistant, system or developer")


def _content(parts: Any, place: str, chat: ChatRequest) -> Content:
    if type(parts) is str:
        return [parts]
    content: Content = []
    for part in objects_at(parts, place):
        match part.get("type"):
            case "input_text" | "output_text" | "text" | "refusal":
                content.append(as_text(part.get("text") or part.get("refusal")))
            case "input_image" if part.get("image_url"):
                content.append(image(part["image_url"], part.get("detail")))
            case "input_file" if part.get("file_data"):
                content.append({"type": "file", "file": {key: part.get(key) for key in ("filename", "file_data")}})
            case "input_image" | "input_file":
                raise untranslatable(f"{place}.{'file_url' if part.get('file_url') else 'file_id'}")
            case "input_audio":
                content.append(part)
            case other:
                chat.left_out.append(str(other))
    return content


def _add_tools(chat: ChatRequest, request: JsonObject) -> None:
    functions, choice = functions_of(request)[0], request.get("tool_choice")
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = {flat_name(tool) for tool in as_objects(choice.get("tools"))}
        functions, choice = [function for function in functions if function["name"] in allowed], choice.get("mode")
    elif isinstance(choice, dict):
        if all(function["name"] != flat_name(choice) for function in functions):
            raise untranslatable("tool_choice", "names a tool that is not offered as a function")
        choice = named_choice(flat_name(choice))
    chat.set_tools(functions, choice)
    chat.leave_out_hosted_tools([str(it.get("type")) for it in offered_tools(request) if not is_run_by_client(it)])
