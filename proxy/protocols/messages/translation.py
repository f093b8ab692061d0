"""A Messages request in chat form."""

from typing import Any

from proxy.protocols import summaries
from proxy.protocols.messages.tools import TOOL_CHANGES, changed_tool, functions_of, is_hosted, offered_tools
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
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_text

_READ = ("system", "messages", "tools", "tool_choice", "thinking", "output_config", "output_format", "compaction")
_HOSTED_ONLY = ("context_management", "container", "mcp_servers")
_WITHOUT_EFFECT = (
    *("metadata", "cache_control", "service_tier", "speed", "inference_geo", "diagnostics", "resumption", "thread"),
    *("billing_policy", "fallbacks", "fallback_credit_token", "server_timeout_minutes", "safeguards"),
    *("betas", "user_profile_id", "workspace_id"),
)
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_UNREADABLE_BLOCKS = ("redacted_thinking", "fallback")
_CLIENTS_TOOLSETS = ("computer_toolset", "browser_toolset")


def to_chat(request: JsonObject) -> ChatRequest:
    if as_object(request.get("thread")).get("type") == "continue":
        raise untranslatable("thread")
    if as_object(request.get("resumption")).get("token"):
        raise untranslatable("resumption")
    chat = ChatRequest()
    chat.copy_fields(request, {"stop_sequences": "stop"}, _READ + _WITHOUT_EFFECT, _HOSTED_ONLY)
    if system := _content(request.get("system") or [], "system"):
        chat.say("system", system)
    effort = _add_messages(chat, objects_at(request.get("messages"), "messages"))
    _add_tools(chat, request)
    thinking = as_object(request.get("thinking")).get("type")
    is_thinking = None if thinking is None else thinking != "disabled"
    chat.set_thinking(is_thinking, effort or as_object(request.get("output_config")).get("effort"))
    if compaction := as_object(request.get("compaction")):
        chat.ask_for_summary(as_text(compaction.get("instructions")).strip() or summaries.REQUEST)
    elif form := output_format(request):
        chat.set_json_format(form.get("schema"))
    return chat


def output_format(request: JsonObject) -> JsonObject:
    return as_object(as_object(request.get("output_config")).get("format") or request.get("output_format"))


def _add_messages(chat: ChatRequest, messages: list[JsonObject]) -> Any:
    """Return the effort that the last system message sets, if any does."""
    effort = None
    roles = [message.get("role") for message in messages]
    for number, message in enumerate(messages):
        content = message.get("content") or []
        place = f"messages[{number}].content"
        blocks = [{"type": "text", "text": content}] if type(content) is str else objects_at(content, place)
        match roles[number]:
            case "assistant":
                _add_assistant(chat, blocks)
            case "user":
                _add_user(chat, blocks, place)
            case "system":
                effort = as_object(message.get("output_config")).get("effort") or effort
                is_cleared = message.get("clear_at") == "next_user_message" and "user" in roles[number:]
                if blocks and not is_cleared:
                    chat.say("system", _content(blocks, place))
            case _:
                raise malformed(f"messages[{number}].role", "user, assistant or system")
    return effort


def _add_user(chat: ChatRequest, blocks: list[JsonObject], place: str) -> None:
    """A result must follow its call at once, so the rest of the message comes after all results."""
    rest = []
    for block in blocks:
        if block.get("type") == "tool_result":
            chat.add_result(block.get("tool_use_id"), _result(block, place))
        elif block.get("type") == "compaction":
            _begin_anew(chat, block)
        else:
            rest.append(block)
    if rest or not blocks:
        chat.say("user", _content(rest, place))


def _result(block: JsonObject, place: str) -> Content:
    content = _content(block.get("content") or [], place)
    if block.get("is_error") or block.get("status") == "failed":
        return ["Error:", *content]
    return ["Still running. So far:", *content] if block.get("status") == "running" else content


def _add_assistant(chat: ChatRequest, blocks: list[JsonObject]) -> None:
    if not blocks:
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
                _begin_anew(chat, block)
            case kind if kind in _UNREADABLE_BLOCKS:
                chat.left_out.append(kind)
            case _:
                chat.add_to_turn("content", as_note(block))


def _begin_anew(chat: ChatRequest, compaction: JsonObject) -> None:
    """One without a summary has failed, and changes nothing."""
    if summary := as_text(compaction.get("content")):
        chat.replace_history(summary, kept_roles=("system",))


def _content(blocks: Any, place: str) -> Content:
    if type(blocks) is str:
        return [blocks]
    content: Content = []
    for block in objects_at(blocks, place):
        match block.get("type"):
            case "text":
                content.append(as_text(block.get("text")))
            case "image" | "document":
                content += _media(block, place)
            case "search_result":
                content += [f"{block.get('title')} ({block.get('source')})", *_content(block.get("content"), place)]
            case "tool_reference":
                content.append(announcement(block.get("tool_name")))
            case kind if kind in TOOL_CHANGES:
                state = "now" if kind == "tool_addition" else "no longer"
                content.append(f"The tool {changed_tool(block)} is {state} available.")
            case "container_upload":
                raise untranslatable(f"{place}.container_upload")
            case _:
                content.append(as_note(block))
    return content


def _media(block: JsonObject, place: str) -> Content:
    source = as_object(block.get("source"))
    labels: Content = [as_text(block[key]) for key in ("title", "context") if block.get(key)]
    url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
    match block["type"], source.get("type"):
        case "image", "base64" | "url":
            return [image(url)]
        case _, "text":
            return [*labels, as_text(source.get("data"))]
        case _, "content":
            return [*labels, *_content(source.get("content"), place)]
        case _, "base64":
            return [*labels, document(url, "document.pdf")]
        case _, "url":
            raise untranslatable(f"{place}.source.url", "names a document that only a hosted service would fetch")
    raise untranslatable(f"{place}.source.file_id")


def _add_tools(chat: ChatRequest, request: JsonObject) -> None:
    objects_at(request.get("tools") or [], "tools")
    tools = offered_tools(request)
    hosted = [str(tool.get("type")) for tool in tools if is_hosted(tool)]
    if toolsets := [kind for kind in hosted if kind.startswith(_CLIENTS_TOOLSETS)]:
        raise untranslatable("tools", f"holds {toolsets[0]:.60}, whose members only Anthropic's models know")
    functions = functions_of(tools)
    choice = as_object(request.get("tool_choice"))
    if choice.get("disable_parallel_tool_use"):
        chat.fields["parallel_tool_calls"] = False
    if choice.get("type") != "tool":
        chat.set_tools(functions, _CHOICES.get(as_text(choice.get("type"))))
    elif any(function["name"] == choice.get("name") for function in functions):
        chat.set_tools(functions, named_choice(choice.get("name")))
    else:
        raise untranslatable("tool_choice", "names a tool that is not offered as a function")
    chat.leave_out_hosted_tools([*hosted, "mcp_servers"] if request.get("mcp_servers") else hosted)
