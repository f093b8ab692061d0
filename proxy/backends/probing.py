"""Learns what a chat template takes, from small conversations with marked words.

Some templates drop or move text in silence, so a conversation counts as whole only if all its words are in the prompt.
The repairs themselves say what helps: a quirk is real if the conversation is whole only with it.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from proxy.backends.engine_info import Continuation
from proxy.backends.questions import Asking
from proxy.models.info import SAMPLE_ANSWER, SAMPLE_CHAT
from proxy.repairs.request.limitations import Limitations, Quirk
from proxy.repairs.request.mend import mend_request
from proxy.wire import codec
from proxy.wire.codec import JsonObject

Render = Callable[[JsonObject], Asking[str]]
Count = Callable[[JsonObject], Asking[int | None]]
_Check = Callable[[JsonObject], Asking[bool]]  # whether a chat request arrives whole

_PADDING = " one two three four five six seven eight"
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


class _Probe(NamedTuple):
    messages: list[JsonObject]
    remedies: tuple[Quirk, ...]  # each tried alone, the least change first
    has_tools: bool = False

    @property
    def request(self) -> JsonObject:
        return {"messages": self.messages, "tools": TOOLS} if self.has_tools else {"messages": self.messages}


_SYSTEM = _say("system", "WMRULES")
_NOTE = _say("system", "WMNOTE")
_DEVELOPER = _say("developer", "WMSKILLS")
_USER = _say("user", "WMTASK")
_MORE = _say("user", "WMMORE")
_ANSWER = _say("assistant", "WMANSWER")
_DONE = _say("assistant", "WMDONE")
_SYSTEM_IN_PARTS = _say("system", [{"type": "text", "text": "WMONE"}, {"type": "text", "text": "WMTWO"}])
_USER_IN_PARTS = _say("user", [{"type": "text", "text": "WMTASK"}])
_LONG_ID = "call_0123456789"
_AS_TEXT = Quirk.NO_TOOL_HISTORY

_ROLE_PROBES = (
    _Probe([_USER, _MORE], (Quirk.ALTERNATES,)),
    _Probe([_SYSTEM, _USER], (Quirk.NO_SYSTEM,)),
    _Probe([_DEVELOPER, _USER], (Quirk.NO_DEVELOPER_ROLE,)),
    _Probe([_SYSTEM, _NOTE, _USER], (Quirk.ONE_SYSTEM_MESSAGE,)),
    _Probe([_SYSTEM, _USER, _ANSWER, _NOTE, _MORE], (Quirk.NO_LATE_SYSTEM,)),
    _Probe([_SYSTEM, _USER, _NOTE], (Quirk.NO_LATE_SYSTEM,)),
    _Probe([_SYSTEM, _ANSWER, _USER], (Quirk.ALTERNATES,)),
    _Probe([_SYSTEM], (Quirk.NEEDS_USER,)),
    _Probe([_SYSTEM_IN_PARTS, _USER_IN_PARTS], (Quirk.NO_TEXT_PARTS,)),
)
_TOOL_PROBES = (
    _Probe([_USER], (Quirk.NO_TOOLS,), has_tools=True),
    _Probe([_SYSTEM, _USER], (Quirk.NO_SYSTEM, Quirk.NO_TOOLS), has_tools=True),
    _Probe([_SYSTEM, _USER, *tool_round("A")], (_AS_TEXT, Quirk.NO_SYSTEM, Quirk.NO_TOOLS), has_tools=True),
    _Probe([_USER, *tool_round("A")], (_AS_TEXT,)),
    _Probe([_USER, *tool_round("A", id_prefix=_LONG_ID)], (Quirk.NINE_CHARACTER_IDS,), has_tools=True),
    _Probe([_USER, *tool_round("A", content=None)], (Quirk.NO_NULL_CONTENT,), has_tools=True),
    _Probe([_USER, *tool_round("A", "B")], (Quirk.ONE_CALL_A_TURN, _AS_TEXT), has_tools=True),
    _Probe([_USER, *tool_round("A"), _MORE], (Quirk.NO_USER_AFTER_RESULT, _AS_TEXT), has_tools=True),
    _Probe(
        [_USER, *tool_round("A", content="WMANSWER"), _DONE, _MORE],
        (Quirk.NO_TEXT_BESIDE_CALLS, _AS_TEXT),
        has_tools=True,
    ),
)
# Each has the shapes of a whole group. Where a probe costs the engine a prefill, one that passes spares the group.
_ALL_ROLES = {"messages": [_SYSTEM_IN_PARTS, _DEVELOPER, _USER_IN_PARTS, _MORE, _ANSWER, _NOTE, _MORE, _NOTE]}
_ALL_TOOLS = {
    "messages": [
        *(_SYSTEM, _USER),
        *tool_round("A", "B", content=None, id_prefix=_LONG_ID),
        _MORE,
        *tool_round("C", content="WMANSWER"),
    ],
    "tools": TOOLS,
}


def probe_by_prompts(render: Render) -> Asking[Limitations]:
    is_whole = partial(_is_whole_in_prompt, render)
    limitations: Limitations = frozenset()
    if (yield from is_whole({"messages": [_USER]})):
        limitations = yield from _against_moving(render)
        for probe in (*_ROLE_PROBES, *_TOOL_PROBES):
            limitations = yield from _with_remedy(probe, limitations, is_whole)
        if (yield from _drops_reasoning(render, limitations)):
            limitations |= {Quirk.DROPS_REASONING}
    return limitations


def probe_by_counts(count: Count) -> Asking[Limitations]:
    """A word is in the prompt if the prompt grows when the word does."""
    limitations: Limitations = frozenset()
    growth_per_word = yield from _growth(count, {"messages": [_USER]})
    if growth_per_word <= 0:
        return limitations
    is_whole = partial(_is_whole_by_count, count, growth_per_word)
    for everything, probes in ((_ALL_ROLES, _ROLE_PROBES), (_ALL_TOOLS, _TOOL_PROBES)):
        checked_with = None
        for probe in probes:
            if limitations != checked_with and (yield from is_whole(mend_request(everything, limitations)[0])):
                break
            checked_with = limitations
            limitations = yield from _with_remedy(probe, limitations, is_whole)
    if Quirk.NO_TOOLS in limitations:
        return limitations | {Quirk.NO_TOOL_HISTORY}
    return limitations


def probe_continuation(render: Render) -> Asking[Continuation]:
    begun = f"{SAMPLE_ANSWER} \n"
    prompt = yield from render({"messages": [SAMPLE_CHAT[0], _say("assistant", begun)]})
    if not prompt:
        return "exact"  # it renders nothing for us; should it refuse to go on, the client is told of the first break
    if prompt.endswith(begun):
        return "exact"
    return "trimmed" if prompt.rstrip().endswith(SAMPLE_ANSWER) else "none"


def _against_moving(render: Render) -> Asking[Limitations]:
    """Text that moves to the last user message makes the engine read it, and all since, again on each turn."""
    prompt = yield from render({"messages": [_SYSTEM, _USER, _ANSWER, _MORE], "tools": TOOLS})
    _, _, after_answer = prompt.partition("WMANSWER")
    limitations: set[Quirk] = set()
    if "WMRULES" in after_answer:
        limitations.add(Quirk.NO_SYSTEM)
    if "WMTOOL" in after_answer:
        limitations.update((Quirk.NO_TOOLS, Quirk.NO_TOOL_HISTORY))
    return frozenset(limitations)


def _drops_reasoning(render: Render, limitations: Limitations) -> Asking[bool]:
    call, result = tool_round("A")
    loop = [_USER, call | {"reasoning_content": "WMTHOUGHT", "reasoning": "WMTHOUGHT"}, result]
    if "WMTHOUGHT" not in (yield from render(mend_request({"messages": loop, "tools": TOOLS}, limitations)[0])):
        return False
    later = {"messages": [*loop, _DONE, _MORE], "tools": TOOLS}
    return "WMTHOUGHT" not in (yield from render(mend_request(later, limitations)[0]))


def _with_remedy(probe: _Probe, limitations: Limitations, is_whole: _Check) -> Asking[Limitations]:
    for candidate in (limitations, *(limitations | {remedy} for remedy in probe.remedies)):
        if (yield from is_whole(mend_request(probe.request, candidate)[0])):
            return candidate
    return limitations


def _is_whole_in_prompt(render: Render, chat: JsonObject) -> Asking[bool]:
    """Templates may show system text from the start later, or a turn's text after its calls, and lose nothing by it."""
    prompt = yield from render(chat)
    words = _MARKED.findall(codec.dumps_text(chat))
    if any(word not in prompt for word in words):
        return False
    has_late_note = "WMNOTE" in words and "WMTASK" in words[: words.index("WMNOTE")]
    return not has_late_note or prompt.index("WMNOTE") > prompt.index("WMTASK")


def _is_whole_by_count(count: Count, growth_per_word: int, chat: JsonObject) -> Asking[bool]:
    words = len(_MARKED.findall(codec.dumps_text(chat)))
    growth = yield from _growth(count, chat)
    return growth > (words - 0.5) * growth_per_word  # a word's neighbours may change its count by a token


def _growth(count: Count, chat: JsonObject) -> Asking[int]:
    """Return by how many tokens the prompt grows when each marked word is padded; 0 if the engine refuses."""
    before = yield from count(chat)
    if before is None:
        return 0
    after = yield from count(codec.loads_text(_MARKED.sub(rf"\g<0>{_PADDING}", codec.dumps_text(chat))))
    return (after or before) - before
