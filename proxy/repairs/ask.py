"""What the repairs need to know about a request."""

from collections.abc import Callable
from dataclasses import dataclass, field

from proxy.models.grammars.attempt import Tools


@dataclass(slots=True)
class Ask:
    model: str = ""
    stream: bool = True
    raw: bool = False  # a completion endpoint: the client wrote the template and reads the markup itself
    choices: int = 1
    tools: Tools = field(default_factory=dict)
    callable: Tools = field(default_factory=dict)  # the tools that `tool_choice` leaves to markup
    wants_json: bool = False
    thinking: bool | None = None
    continues: bool = False  # the answer goes on from an assistant message in the prompt
    ignore_eos: bool = False
    echo: tuple[str, ...] | None = None  # the prompts that the answers repeat, as far as they are text
    token_limit: int | None = None
    body: bytes = b""
    seed: str = ""  # makes the ids that we generate unique, and a replay repeatable
    now: int = 0
    read_prompt: Callable[[bytes], str] | None = None
    _prompt: str | None = None
    _mentioned: dict[str, bool] | None = None

    def mentions(self, text: str) -> bool:
        """Tell whether the user, system or tool text holds `text`. Few answers ask, so the body is read only then."""
        if self._prompt is None or self._mentioned is None:
            self._prompt, self._mentioned = self.read_prompt(self.body) if self.read_prompt else "", {}
        if text not in self._mentioned:
            self._mentioned[text] = text in self._prompt
        return self._mentioned[text]
