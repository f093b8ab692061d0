"""One request's part in its engine's prompt cache: its conversation, the remedies around it, and what it cost."""

import contextlib

from proxy.backends.engine_info import EngineInfo
from proxy.backends.registry import BACKENDS
from proxy.engines.prober import TROUBLE, Prober
from proxy.exchange.attempt import Attempt
from proxy.exchange.conversations import Conversation, Outline, first_difference
from proxy.exchange.exchange import Exchange
from proxy.gateway.routing import Route
from proxy.gateway.server.context import RequestContext
from proxy.gateway.upstream.prompt_caches import PromptCaches
from proxy.repairs.request.limitations import Quirk
from proxy.repairs.request.mend import has_messages
from proxy.wire.codec import JsonObject, as_int

_WORTH_TELLING = 64  # tokens read again; templates and tokenizers always cost a few
_WORTH_RECALLING = 256  # tokens of a prompt
_LARGEST_TRACKED = 16 << 20  # bytes of a request


class CacheLink:
    """Is told of each attempt before it is sent and after it has ended."""

    def __init__(self, context: RequestContext, route: Route, caches: PromptCaches) -> None:
        self.cache = caches.of(route.target.identity)
        self._context = context
        self._use = context.record.prompt
        self._route = route
        self._caches = caches
        self._chat: JsonObject | None = None  # as the engine got it
        self._conversation: Conversation | None = None
        self._earlier_tokens: int | None = None
        self._likely_cause: str | None = None
        self._is_returning = False  # after another conversation
        self._has_recalled = False

    def before(self, attempt: Attempt, engine: EngineInfo) -> bool:
        """Find the request's conversation. Tell whether `recall` is due."""
        chat = attempt.request.value
        is_watched = BACKENDS[engine.kind].is_known or self._context.settings.inspect
        if self._chat or not is_watched:
            return False
        if not (chat and has_messages(chat)):
            return False
        if len(attempt.request.body) > _LARGEST_TRACKED:
            return False
        self._chat = chat
        self._follow(chat, engine)
        is_long = self._earlier_tokens is None or self._earlier_tokens >= _WORTH_RECALLING
        is_alone = self.cache.requests == 1
        is_worth_it = self._is_returning and is_long and self.cache.recall_helps
        return is_worth_it and is_alone and self._route.may_read_ahead(engine)

    async def recall(self, prober: Prober, engine: EngineInfo) -> None:
        with contextlib.suppress(*TROUBLE):
            self._has_recalled = await prober.run(BACKENDS[engine.kind].recall(self._route.rename or self._route.model))
        if self._has_recalled:
            self.cache.count("recall", 0)

    def after(self, attempt: Attempt) -> None:
        """Note the counts of the first attempt that has any."""
        use = self._use
        if use.tokens is not None:
            return
        timings = attempt.decoder.timings
        read = as_int(timings.get("prompt_n"))
        if read is not None:
            use.cached = as_int(timings.get("cache_n")) or 0
            use.tokens = use.cached + read
        elif usage := attempt.answer.usage:
            use.cached = usage.cached
            use.tokens = usage.input
        if self._conversation and use.tokens is not None:
            self._conversation.prompt_tokens = use.tokens
            self._judge(use.tokens, use.cached)

    def read_history_ahead(self, exchange: Exchange, prober: Prober, engine: EngineInfo) -> None:
        """The next user message will make the template drop the reasoning, so the engine may as well begin now."""
        chat = self._chat
        answer = exchange.answer
        turn = answer.sole_turn if answer else None
        if exchange.reply.failure or self.cache.latest is not self._conversation:
            return
        if not (chat and answer and turn):
            return
        if answer.reasons.get(0) != "stop" or exchange.request.continues or exchange.request.asks_for_summary:
            return
        is_after_loop = chat["messages"][-1].get("role") != "user" or exchange.request.after_tool_result
        if is_after_loop and Quirk.DROPS_REASONING in engine.limitations and self._route.may_read_ahead(engine):
            later = chat | {"messages": [*chat["messages"], {"role": "assistant", "content": turn.content_before_end}]}
            self.cache.read_ahead("history", later, prober, engine)

    def _follow(self, chat: JsonObject, engine: EngineInfo) -> None:
        conversations = self._caches.conversations
        owner = (self._context.client_key, self._route.target.identity, self._route.model)
        outline = Outline.of(chat)
        known = conversations.find(owner, outline)
        if known:
            self._use.earlier_request = known.request_number
            self._use.cause = first_difference(known.outline, outline)
            self._earlier_tokens = known.prompt_tokens
            self._is_returning = self.cache.latest is not known
            if Quirk.DROPS_REASONING in engine.limitations and outline.user_turns > known.outline.user_turns:
                self._likely_cause = "a user message made the template drop the reasoning"
            elif self._is_returning:
                self._likely_cause = "another conversation took the slot"
        elif self._caches.on_first_request:
            self._caches.on_first_request(chat)
        conversation = self._conversation = self.cache.latest = conversations.note(owner, outline, known)
        conversation.request_number = self._context.number
        self._use.conversation = conversation.number

    def _judge(self, tokens: int, cached: int | None) -> None:
        use = self._use
        if cached is None or self._earlier_tokens is None:
            return
        use.read_again = max(0, min(self._earlier_tokens, tokens) - cached)
        if self._has_recalled and use.cause is None and cached < _WORTH_TELLING:
            self.cache.recall_helps = False
        if use.read_again < _WORTH_TELLING:
            use.cause = None
        else:
            use.cause = use.cause or self._likely_cause or "the engine did not keep the prompt"
