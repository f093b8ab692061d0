"""A Responses request in chat form."""

from typing import Any

from proxy.protocols import summaries
from proxy.protocols.responses import state
from proxy.protocols.responses.built_in_tools import BY_CALL_TYPE, arguments_of_call
from proxy.protocols.responses.tools import (
    TOOL_SEARCH,
    as_updated,
    chosen_name,
    flat_name,
    functions_of,
    is_run_by_client,
)
from proxy.protocols.translation import (
    ChatRequest,
    Content,
    as_note,
    document,
    image,
    malformed,
    named_choice,
    objects_at,
    untranslatable,
)
from proxy.repairs.request.late_tools import announcement
from proxy.repairs.request_info import CUSTOM_INPUT
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text

KEPT_BY_COMPACTION = ("system", "developer", "user")
RESOLVED = "wiremend_resolved"  # marks a request whose `input` we have filled in from our store

_READ = (
    *("instructions", "input", "tools", "tool_choice", "reasoning", "text", "include"),
    *("store", "previous_response_id", "conversation", RESOLVED),
)
_HOSTED_ONLY = ("background", "truncation", "max_tool_calls", "context_management", "moderation")
_WITHOUT_EFFECT = (
    *("metadata", "client_metadata", "safety_identifier", "service_tier", "stream_options", "storage_routing"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    *("access_programs", "background_options", "image"),
)


def to_chat(request: JsonObject) -> ChatRequest:
    _refuse_state(request)
    chat = ChatRequest()
    chat.copy_fields(request, {"max_output_tokens": "max_tokens"}, _READ + _WITHOUT_EFFECT, _HOSTED_ONLY)
    if instructions := request.get("instructions"):
        chat.say("system", _content(instructions, "instructions"))
    settings = as_updated(request)
    _add_tools(chat, settings["tools"], request.get("tool_choice"))
    items = input_items(request)
    for number, item in enumerate(items):
        _add_item(chat, item, number)
    if not chat.messages:
        raise malformed("input", "given, unless `instructions` is")
    effort = as_object(settings["reasoning"]).get("effort")
    chat.set_thinking(True if effort else None, effort)
    if asks_for_summary(request):
        chat.ask_for_summary(summaries.REQUEST)
    else:
        _add_text_settings(chat, as_object(settings["text"]))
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


def asks_for_summary(request: JsonObject) -> bool:
    items = request.get("input")
    return type(items) is list and bool(items) and as_object(items[-1]).get("type") == "compaction_trigger"


def includes_logprobs(request: JsonObject) -> bool:
    included = request.get("include")
    return isinstance(included, list) and "message.output_text.logprobs" in included


def _refuse_state(request: JsonObject) -> None:
    """What is ours has been filled in by now, and a shorter history would be a wrong one."""
    if request.get("prompt"):
        raise untranslatable("prompt")
    if request.get(RESOLVED):
        return
    if previous := request.get("previous_response_id"):
        raise state.previous_not_found(str(previous))
    if conversation := state.conversation_in(request):
        raise state.not_found("conversation", conversation)


def _add_text_settings(chat: ChatRequest, text: JsonObject) -> None:
    form = as_object(text.get("format"))
    if form.get("type") in ("json_schema", "json_object"):
        about = {"description": form.get("description"), "strict": form.get("strict")}
        chat.set_json_format(form.get("schema"), form.get("name"), **about)


def _add_item(chat: ChatRequest, item: JsonObject, number: int) -> None:
    kind = item.get("type") or _implied_type(item)
    match kind:
        case "message":
            _add_message(chat, item, number)
        case "function_call":
            chat.add_call(item.get("call_id"), flat_name(item), item.get("arguments") or "{}")
        case "function_call_output" | "custom_tool_call_output":
            output = item.get("output") or ""
            content: Content = [output] if type(output) is str else _content(output, f"input[{number}].output")
            chat.add_result(item.get("call_id"), _with_status(item, content) if "status" in item else content)
        case "reasoning":
            _add_reasoning(chat, item)
        case "custom_tool_call":
            chat.add_call(item.get("call_id"), flat_name(item), codec.dumps_text({CUSTOM_INPUT: item.get("input")}))
        case "tool_search_call" if item.get("call_id"):
            chat.add_call(item["call_id"], TOOL_SEARCH, codec.dumps_text(item.get("arguments") or {}))
        case "tool_search_output" if item.get("call_id"):
            found = functions_of(as_objects(item.get("tools")))[0]
            chat.add_result(
                item["call_id"], [announcement(function["name"]) for function in found] or ["No tool fits."]
            )
        case str() if kind in BY_CALL_TYPE:
            chat.add_call(item.get("call_id"), BY_CALL_TYPE[kind].name, codec.dumps_text(arguments_of_call(item)))
        case str() if kind.removesuffix("_output") in BY_CALL_TYPE:
            chat.add_result(item.get("call_id") or item.get("id"), _with_status(item, _built_in_result(item, number)))
        case "compaction":
            _add_compaction(chat, item, number)
        case "item_reference":
            raise state.not_found("item", str(item.get("id")))
        case "additional_tools" | "tool_search_output" | "configuration_update" | "compaction_trigger":
            pass  # they are read with the tools and the settings
        case "mcp_approval_response" | "current_time_reminder" | "reasoning_deadline":
            chat.say("user", [as_note(item)])
        case _:
            chat.add_to_turn("content", as_note(item))


def _implied_type(item: JsonObject) -> str:
    return "message" if "role" in item or "id" not in item else "item_reference"


def _add_reasoning(chat: ChatRequest, item: JsonObject) -> None:
    parts = as_objects(item.get("content")) or as_objects(item.get("summary"))
    if text := "\n\n".join(as_text(part.get("text")) for part in parts):
        chat.add_to_turn("reasoning_content", text)
    elif item.get("encrypted_content"):
        chat.left_out.append("encrypted_content")


def _add_compaction(chat: ChatRequest, item: JsonObject, number: int) -> None:
    summary = summaries.unsealed(as_text(item.get("encrypted_content")))
    if summary is None:
        raise untranslatable(f"input[{number}]", "is a compaction that only the service which made it can read")
    chat.replace_history(summary, KEPT_BY_COMPACTION)


def _add_message(chat: ChatRequest, item: JsonObject, number: int) -> None:
    role = item.get("role")
    content = _content(item.get("content") or "", f"input[{number}].content")
    if role == "assistant":
        chat.add_to_turn("content", "\n\n".join(map(as_text, content)))
    elif role in ("user", "system", "developer"):
        chat.say("user" if role == "user" else "system", content)
    else:
        raise malformed(f"input[{number}].role", "user, assistant, system or developer")


def _with_status(item: JsonObject, content: Content) -> Content:
    return ["Error:", *content] if item.get("status") in ("failed", "incomplete") else content


def _built_in_result(item: JsonObject, number: int) -> Content:
    output = item.get("output")
    if isinstance(output, dict):
        return _content([output | {"type": "input_image"}], f"input[{number}].output")
    if not isinstance(output, list):
        return [as_text(output) or as_text(item.get("status"))]
    texts: Content = []
    for result in as_objects(output):
        outcome = as_object(result.get("outcome"))
        ending = "It timed out." if outcome.get("type") == "timeout" else f"Exit code: {outcome.get('exit_code')}"
        errors = f"Standard error:\n{result['stderr']}" if result.get("stderr") else ""
        texts.append("\n".join(filter(None, [as_text(result.get("stdout")), errors, ending])))
    return texts


def _content(parts: Any, place: str) -> Content:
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
                content.append(document(as_text(part["file_data"]), as_text(part.get("filename"))))
            case "input_image" | "input_file":
                raise untranslatable(f"{place}.{'file_url' if part.get('file_url') else 'file_id'}")
            case "input_audio":
                content.append(part)
            case _:
                content.append(as_note(part))
    return content


def _add_tools(chat: ChatRequest, tools: list[JsonObject], choice: Any) -> None:
    functions = functions_of(tools)[0]
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        allowed = {chosen_name(tool) for tool in as_objects(choice.get("tools"))}
        functions = [function for function in functions if function["name"] in allowed]
        choice = choice.get("mode")
    elif isinstance(choice, dict):
        if all(function["name"] != chosen_name(choice) for function in functions):
            raise untranslatable("tool_choice", "names a tool that is not offered as a function")
        choice = named_choice(chosen_name(choice))
    chat.set_tools(functions, choice)
    chat.leave_out_hosted_tools([str(it.get("type")) for it in tools if not is_run_by_client(it)])
