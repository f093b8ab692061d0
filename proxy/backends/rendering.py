"""What the engines share that can render a prompt and count its tokens."""

import re
from dataclasses import replace

from proxy.backends.backend import KnownBackend
from proxy.backends.engine_info import EngineInfo
from proxy.backends.probing import TOOLS, tool_round
from proxy.backends.questions import Asking
from proxy.models.info import SAMPLE_CHAT, ModelInfo
from proxy.wire.codec import JsonObject, as_int

BRACKETED = re.compile(r"<[^<>\s]{2,80}>|\[[A-Z_/]{2,40}\]")

_PROMPT_FIELDS = (
    *("model", "messages", "tools", "tool_choice", "chat_template_kwargs", "reasoning_effort"),
    *("continue_final_message", "add_generation_prompt"),
)
_THINKING_SWITCHES: dict[bool | None, JsonObject] = {
    None: {},
    True: {"chat_template_kwargs": {"enable_thinking": True, "thinking": True}},
    False: {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
}


class CountingBackend(KnownBackend):
    can_render = True
    can_count = True
    can_constrain = True
    recheck_after = 2

    def _sample(self, model: str, engine: EngineInfo) -> Asking[str]:
        return self.render({"model": model, "messages": SAMPLE_CHAT}, engine)

    def _with_prompts(self, info: ModelInfo, model: str, engine: EngineInfo) -> Asking[ModelInfo]:
        """Add the prompts that tell whether the template opens the reasoning tag."""
        opening = {"model": model, "messages": SAMPLE_CHAT[:1]}
        after_tool = {"model": model, "messages": [SAMPLE_CHAT[0], *tool_round("A")], "tools": TOOLS}
        prompts = yield from self._prompt_for_each_switch(opening, engine)
        prompts_after_tool = yield from self._prompt_for_each_switch(after_tool, engine)
        return replace(info, prompts=prompts, prompts_after_tool=prompts_after_tool)

    def _prompt_for_each_switch(self, chat: JsonObject, engine: EngineInfo) -> Asking[dict[bool | None, str]]:
        prompts = {}
        for is_on, switch in _THINKING_SWITCHES.items():
            prompts[is_on] = yield from self.render(chat | switch, engine)
        return prompts if all(prompts.values()) else {}


def prompt_fields(chat: JsonObject) -> JsonObject:
    return {key: chat[key] for key in _PROMPT_FIELDS if key in chat}


def token_count(answer: JsonObject) -> int | None:
    tokens = answer.get("tokens")
    return len(tokens) if isinstance(tokens, list) else as_int(answer.get("count"))
