"""Learns what a chat template takes by having the engine render small conversations with marked words.

Some templates drop or move text in silence, so a conversation counts as whole only if all its words are in the prompt,
in their order. The repairs themselves say what helps: a quirk is real if the conversation is whole only with it.
"""

import re
from collections.abc import Generator
from typing import Any

from proxy.repairs.request.mend import mend_request
from proxy.repairs.request.quirks import Lessons, Quirk
from proxy.wire import codec
from proxy.wire.codec import JsonObject

_MARKED = re.compile(r"WM[A-Z]+")
_PARAMETERS = {
    "type": "object",
    "properties": {"path": {"type": "string", "description": "A path"}},
    "required": ["path"],
}
TOOLS = [{"type": "function", "function": {"name": "read", "description": "WMTOOL", "parameters": _PARAMETERS}}]


def _say(role: str, content: Any) -> JsonObject:
    return {"role": role, "content": content}


def tool_round(*words: str, content: str | None = "", id_prefix: str = "abcdefgh") -> list[JsonObject]:
    calls = [
        {
            "id": f"{id_prefix}{word}",
            "type": "function",
            "function": {"name": "read", "arguments": f'{{"path": "WMARG{word}"}}'},
        }
        for word in words
    ]
    results = [_say("tool", f"WMRESULT{word}") | {"tool_call_id": f"{id_prefix}{word}"} for word in words]
    return [_say("assistant", content) | {"tool_calls": calls}, *results]


_SYSTEM, _NOTE, _USER, _MORE = (
    _say("system", "WMRULES"),
    _say("system", "WMNOTE"),
    _say("user", "WMTASK"),
    _say("user", "WMMORE"),
)
_ANSWER, _PARTS = _say("assistant", "WMANSWER"), [{"type": "text", "text": "WMONE"}, {"type": "text", "text": "WMTWO"}]
_AS_TEXT = (Quirk.NO_TOOL_HISTORY,)

# Each conversation, whether it offers tools, and the remedies to try, the least change first.
_PROBES: tuple[tuple[list[JsonObject], bool, tuple[tuple[Quirk, ...], ...]], ...] = (
    ([_USER, _MORE], False, ((Quirk.ALTERNATES,),)),
    ([_SYSTEM, _USER], False, ((Quirk.NO_SYSTEM,),)),
    ([_say("developer", "WMRULES"), _USER], False, ((Quirk.NO_DEVELOPER_ROLE,),)),
    ([_SYSTEM, _NOTE, _USER], False, ((Quirk.ONE_SYSTEM_MESSAGE,),)),
    ([_SYSTEM, _USER, _ANSWER, _NOTE, _MORE], False, ((Quirk.NO_LATE_SYSTEM,),)),
    ([_SYSTEM, _USER, _NOTE], False, ((Quirk.NO_LATE_SYSTEM,),)),
    ([_SYSTEM, _ANSWER, _USER], False, ((Quirk.ALTERNATES,),)),
    ([_SYSTEM], False, ((Quirk.NEEDS_USER,),)),
    ([_say("system", _PARTS), _say("user", [{"type": "text", "text": "WMTASK"}])], False, ((Quirk.NO_TEXT_PARTS,),)),
    ([_USER], True, ((Quirk.NO_TOOLS,),)),
    ([_SYSTEM, _USER], True, ((Quirk.NO_SYSTEM,), (Quirk.NO_TOOLS,))),
    ([_SYSTEM, _USER, *tool_round("A")], True, (_AS_TEXT, (Quirk.NO_SYSTEM,), (Quirk.NO_TOOLS,))),
    ([_USER, *tool_round("A")], False, (_AS_TEXT,)),
    ([_USER, *tool_round("A", id_prefix="call_0123456789")], True, ((Quirk.NINE_CHARACTER_IDS,),)),
    ([_USER, *tool_round("A", content=None)], True, ((Quirk.NO_NULL_CONTENT,),)),
    ([_USER, *tool_round("A", "B")], True, ((Quirk.ONE_CALL_A_TURN,), _AS_TEXT)),
    ([_USER, *tool_round("A"), _MORE], True, ((Quirk.NO_USER_AFTER_RESULT,), _AS_TEXT)),
    (
        [_USER, *tool_round("A", content="WMANSWER"), _say("assistant", "WMDONE"), _MORE],
        True,
        ((Quirk.NO_TEXT_BESIDE_CALLS,), _AS_TEXT),
    ),
)


def probe_template() -> Generator[JsonObject, str, Lessons]:
    """Yield chat requests, and be sent each one's prompt, which is empty if the engine refused."""
    lessons: Lessons = frozenset()
    if not _is_whole([_USER], (yield {"messages": [_USER]}), has_tools=False):
        return lessons
    for messages, has_tools, remedies in _PROBES:
        request = {"messages": messages, "tools": TOOLS} if has_tools else {"messages": messages}
        for remedy in ((), *remedies):
            mended = mend_request(request, lessons.union(remedy))[0]
            if _is_whole(mended["messages"], (yield mended), has_tools=has_tools):
                lessons = lessons.union(remedy)
                break
    return lessons


def _is_whole(messages: list[JsonObject], prompt: str, *, has_tools: bool) -> bool:
    """Templates may show system text from the start later, or a turn's text after its calls, and lose nothing by it."""
    words = _MARKED.findall(codec.dumps_text(messages))
    if any(word not in prompt for word in words) or (has_tools and "WMTOOL" not in prompt):
        return False
    is_late = "WMNOTE" in words and "WMTASK" in words[: words.index("WMNOTE")]
    return not is_late or prompt.index("WMNOTE") > prompt.index("WMTASK")
