"""What the engines share that render a chat by tokenizing it, and continue a message when they are told to."""

from dataclasses import replace

from proxy.backends.backend import Prefill
from proxy.backends.engine_info import EngineInfo
from proxy.backends.identity import Identity
from proxy.backends.questions import Asking, Question
from proxy.backends.rendering import BRACKETED, CountingBackend, prompt_fields, token_count
from proxy.models.info import ModelInfo
from proxy.models.metadata import info_from_tokenizer
from proxy.wire.codec import JsonObject, as_object, as_text

_MOST_MARKERS = 32


class TokenizingBackend(CountingBackend):
    """An engine with `/tokenize` and `/detokenize`, and a Responses endpoint that runs tools itself."""

    hosted_tools = frozenset(["mcp", "code_interpreter", "web_search_preview", "container"])
    keeps_state = True

    def describe_model(self, identity: Identity, model: str, engine: EngineInfo) -> Asking[ModelInfo | None]:
        """They list no vocabulary, but can say which markers of a rendered chat are single tokens."""
        listed = info_from_tokenizer((yield Question("/tokenizer_info")))
        sample = yield from self._sample(model, engine)
        special = set(listed.special)
        for marker in sorted(set(BRACKETED.findall(sample)))[:_MOST_MARKERS]:
            if (yield from self.count_text(model, marker)) == 1:
                special.add(marker)
        info = replace(
            listed,
            names=(as_text(identity.facts.get("model_path")),),
            architecture=as_text(identity.facts.get("model_type")),
            special=frozenset(special),
            sample=sample,
            engine_ends=listed.declared_ends,
        )
        return (yield from self._with_prompts(info, model, engine))

    def render(self, chat: JsonObject, engine: EngineInfo) -> Asking[str]:
        tokens = (yield Question("/tokenize", prompt_fields(chat) | {"add_special_tokens": False})).get("tokens")
        if not tokens:
            return ""
        request = {"model": chat.get("model"), "tokens": tokens, "skip_special_tokens": False}
        answer = yield Question("/detokenize", request)
        return as_text(answer.get("prompt") or answer.get("text"))

    def count_prompt(self, chat: JsonObject, engine: EngineInfo) -> Asking[int | None]:
        return token_count((yield Question("/tokenize", prompt_fields(chat))))

    def count_text(self, model: str, text: str) -> Asking[int | None]:
        return token_count((yield Question("/tokenize", {"model": model, "prompt": text, "add_special_tokens": False})))

    def continuing(self, chat: JsonObject) -> JsonObject:
        return chat | {"continue_final_message": True, "add_generation_prompt": False}

    def prefilled(self, chat: JsonObject, prefill: Prefill) -> JsonObject:
        if prefill.reasoning and not prefill.content:
            # They go on only from content, and still parse the reasoning that follows.
            return super().prefilled(chat, Prefill(prefill.opener + prefill.reasoning))
        if prefill.reasoning:
            # Or their reasoning parser would take the new text for reasoning.
            options = as_object(chat.get("chat_template_kwargs")) | {"enable_thinking": False}
            chat = chat | {"chat_template_kwargs": options}
        return super().prefilled(chat, prefill)
