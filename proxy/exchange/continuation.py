"""Has an engine that died go on from the text that it had written, so that nothing is repeated or skipped."""

import re
from dataclasses import dataclass
from itertools import takewhile

from proxy.exchange.engine_info import EngineInfo
from proxy.exchange.outgoing import with_limit
from proxy.models.schema import Thinking
from proxy.repairs.answer import Answer, Batch
from proxy.repairs.context import Context
from proxy.repairs.pieces import Reasoning, Text, Usage
from proxy.wire.codec import JsonObject, as_object, as_text
from proxy.wire.failure import Failure

_SAYS_IT_DIED = re.compile(
    r"EngineCore|EngineDead|engine (is|has) (dead|died)|Loading model|running the model: unexpected EOF"
    r"|runner (process )?has (terminated|unexpectedly stopped)"
).search
_CONSTRAINTS = (
    "grammar",
    "structured_outputs",
    "regex",
    "ebnf",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
    "echo",
)


def says_it_died(failure: Failure) -> bool:
    return failure.status >= 500 and bool(_SAYS_IT_DIED(failure.message[:2000]))


@dataclass
class Continuation:
    content: str
    reasoning: str  # as far as the engine had sent it in a field of its own
    engine: EngineInfo
    opener: str  # of the reasoning
    tokens: int = 0  # in both
    limit: int | None = None
    _space: str = ""  # that the client has, and the model may write again

    @classmethod
    def of(cls, answer: Answer, context: Context, request: JsonObject, engine: EngineInfo) -> "Continuation | None":
        """Return None where it can't be done exactly."""
        info, turn = context.request, answer.turns.get(0)
        is_constrained = info.wants_json or info.must_call or any(map(request.get, _CONSTRAINTS))
        if turn is None or info.choices * info.prompts > 1 or is_constrained or turn.calls.has_native:
            return None
        content, reasoning = turn.content.received, turn.thoughts.received if turn.thoughts else ""
        if content is None or reasoning is None or turn.content.holds_half_character:
            return None
        if engine.continuation == "none":
            return None
        space = content[len(content.rstrip()) :] if engine.continuation == "trimmed" and not info.raw else ""
        opener = (context.profile.dialect.thinking or Thinking()).open[0]
        return cls(content, reasoning, engine, opener, limit=info.token_limit, _space=space)

    def chat_request(self, chat: JsonObject) -> JsonObject:
        *earlier, last = chat["messages"]
        if last.get("role") != "assistant":
            earlier, last = chat["messages"], {"role": "assistant"}
        last = last | {"content": as_text(last.get("content")) + self.content}
        chat = self._limited(chat) | {"messages": [*earlier, last]}
        if self.reasoning and (self.content or self.engine.kind == "llama-server"):
            last["reasoning_content"] = self.reasoning
        if self.engine.kind == "llama-server":
            return chat
        if self.reasoning and not self.content:  # the others go on only from content, and still parse what follows
            last["content"] += self.opener + self.reasoning
        elif self.reasoning:  # or their reasoning parser would take the new text for reasoning
            chat["chat_template_kwargs"] = as_object(chat.get("chat_template_kwargs")) | {"enable_thinking": False}
        return chat | {"continue_final_message": True, "add_generation_prompt": False}

    def raw_request(self, request: JsonObject) -> JsonObject:
        return self._limited(request) | {"prompt": request["prompt"] + self.content}

    def adapt(self, pieces: Batch) -> None:
        """Make the new response's pieces those that the first would have gone on with."""
        for place, piece in enumerate(pieces):
            if type(piece) is Reasoning and self.content:
                piece = pieces[place] = Text(piece.text)
            if type(piece) is Text and self._space and piece.text:
                same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(self._space, piece.text, strict=False))))
                self._space, piece.text = self._space[same:] if same == len(piece.text) else "", piece.text[same:]
            elif type(piece) is Usage and piece.output is not None:
                piece.input, piece.output = max(0, (piece.input or 0) - self.tokens), piece.output + self.tokens
                piece.cached = piece.cached and min(piece.cached, piece.input)

    def _limited(self, request: JsonObject) -> JsonObject:
        return with_limit(request, max(1, self.limit - self.tokens)) if self.limit else request
