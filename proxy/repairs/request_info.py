"""What the repairs need to know about a request."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from proxy.models.grammars.parse import Tools
from proxy.repairs.calls.names import nearest_name
from proxy.repairs.request.prompt_text import prompt_text
from proxy.wire.codec import JsonObject

CUSTOM_INPUT = "input"  # the one parameter of the function that stands for a custom tool


class ToolForm(NamedTuple):
    """How the client knows a tool that the model knows as a plain function."""

    kind: str  # the tool's type in the client's protocol
    name: str
    namespace: str | None = None


@dataclass(slots=True)
class RequestInfo:
    """What a request asks for, in no protocol's words."""

    model: str = ""
    stream: bool = True
    raw: bool = False  # a completion endpoint: the client wrote the template and reads the markup itself
    choices: int = 1  # for each prompt
    prompts: int = 1
    tools: Tools = field(default_factory=dict)
    callable: Tools = field(default_factory=dict)  # the tools that `tool_choice` allows
    tool_forms: dict[str, ToolForm] = field(default_factory=dict)
    strict_tools: frozenset[str] = frozenset()
    must_call: bool = False
    restricts_calls: bool = False  # `tool_choice` rules some tools out
    allows_parallel_calls: bool = True
    has_grammar: bool = False  # of the client's own, other than a JSON schema
    json_schema: JsonObject | None = None  # of requested JSON; empty if any will do
    thinking: bool | None = None
    has_turns: bool = False  # it is a conversation, to which a turn can be added
    after_tool_result: bool = False
    continues: bool = False  # the answer goes on from an assistant message in the prompt
    has_stop_sequences: bool = False
    ignore_eos: bool = False
    wants_logprobs: bool = False
    wants_usage: bool = True
    is_stored: bool = False  # the client may refer to the response by the engine's id for it
    is_kept: bool = False  # we are to store a response that has an id of ours
    asks_for_summary: bool = False  # of the conversation, in place of an answer
    echo: tuple[str, ...] | None = None  # the prompts that the answers repeat, as far as they are text
    token_limit: int | None = None
    fields: JsonObject = field(default_factory=dict)  # the request itself, of which some responses repeat parts
    body: bytes = b""
    seed: str = ""  # makes the ids that we generate unique, and a replay repeatable
    now: int = 0
    elapsed: Callable[[], float] = float  # tells the seconds since the request came, if the driver has a clock
    _prompt: str | None = None
    _mentioned: dict[str, bool] | None = None

    @property
    def wants_json(self) -> bool:
        return self.json_schema is not None

    def offered_name(self, name: str) -> str:
        if name in self.tools:
            return name
        return nearest_name(name, self.tools, {flat: form.name for flat, form in self.tool_forms.items()})

    def must_check(self, name: str) -> bool:
        """Tell whether a call to this tool could break the request's contract."""
        if name in self.strict_tools:
            return True
        return name not in self.callable and (self.restricts_calls or self.must_call)

    def mentions(self, text: str) -> bool:
        """Tell whether the user, system or tool text holds `text`. Few answers ask, so the body is read only then."""
        if self._prompt is None or self._mentioned is None:
            self._prompt = prompt_text(self.body) if self.has_turns and self.body else ""
            self._mentioned = {}
        if text not in self._mentioned:
            self._mentioned[text] = text in self._prompt
        return self._mentioned[text]
