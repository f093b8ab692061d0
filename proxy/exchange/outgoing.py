"""Makes the request that goes to the engine: in the client's protocol if that would arrive whole, else in chat form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from proxy.exchange.engine_info import ENGINES, EngineInfo
from proxy.exchange.overflow import lower_limit, overflow_in
from proxy.protocols.apis import CHAT, MESSAGES, Api
from proxy.protocols.messages.request import without_billing_line
from proxy.protocols.request_reader import LIMIT_KEYS
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.request.mend import mend_request
from proxy.repairs.request.quirks import TOOL_LOOP_QUIRKS, Lessons, RefusedField
from proxy.repairs.request.refusals import lessons_in
from proxy.wire import codec
from proxy.wire.codec import JsonObject
from proxy.wire.events import Style
from proxy.wire.failure import Failure

_NO_USAGE = RefusedField("stream_options")


@dataclass(slots=True)
class EngineRequest:
    api: Api
    body: bytes
    streams: bool
    repairs: tuple[Repair, ...] = ()
    after_restart: bool = False  # the engine has died, and is to be waited for
    needs_same_model: bool = False


@dataclass
class Draft:
    """A request of the client's, with what the engine's refusals have shown so far. `build` makes it one to send."""

    api: Api
    value: JsonObject  # as the gate read it
    body: bytes | None  # its bytes, if it is unchanged
    context: Context
    engine: EngineInfo
    streams: bool
    lessons: Lessons
    as_chat: bool
    token_limit: int | None = None  # in place of the client's; 0 for none
    edit: Callable[[JsonObject], JsonObject] | None = None  # of the chat form

    @classmethod
    def of(cls, api: Api, value: JsonObject, body: bytes | None, context: Context, engine: EngineInfo) -> "Draft":
        """It keeps what the engine is known for now, whatever other requests learn meanwhile."""
        return cls(
            api, value, body, context, engine, context.request.stream, engine.lessons, api.name in engine.missing_apis
        )

    def build(self) -> EngineRequest:
        """Raises a Failure if it must be translated and can't be."""
        api, (request, repairs) = self.api, self._trimmed
        has_chat_repairs = self.lessons or self.edit
        if has_chat_repairs if api is CHAT else self._is_translated():
            request, repairs = self.chat_form()
            api, repairs = CHAT, repairs if api is CHAT else (Repair.TRANSLATION, *repairs)
        elif self.token_limit is not None:
            request, repairs = with_limit(request, self.token_limit), (*repairs, Repair.MAX_TOKENS)
        if api is not self.api or self.streams != self.context.request.stream:
            request = _with_streaming(request, api, streams=self.streams)
            if self.streams and _NO_USAGE in self.lessons:
                request.pop("stream_options", None)
        if self.body is not None and request is self.value:
            return EngineRequest(api, self.body, self.streams)
        if self.body is not None and codec.may_hold_huge_integer(self.body):  # which the gate's parse has rounded
            return replace(self, value=codec.loads_request(self.body), body=None).build()
        return EngineRequest(api, codec.dumps(request), self.streams, repairs)

    def chat_form(self) -> tuple[JsonObject, tuple[Repair, ...]]:
        chat, repairs = self._translated
        if self.token_limit is not None:
            chat, repairs = with_limit(chat, self.token_limit), (*repairs, Repair.MAX_TOKENS)
        chat, made = self._mended(self.edit(chat) if self.edit else chat)
        return chat, (*repairs, *made)

    def only_loads(self) -> bool:
        """Ollama takes a request with no message for one to load the model, which other engines have done already."""
        return (
            self.api.style is Style.NDJSON
            and not any(map(self.value.get, ("messages", "prompt", "images")))
            and self._is_translated()
        )

    def countable(self) -> JsonObject:
        """Return the chat form, or nothing if there is none."""
        try:
            return self.chat_form()[0]
        except Failure:
            return {}

    def without_endpoint(self) -> "Draft | None":
        """Return the draft for an engine that lacks the client's endpoint."""
        return replace(self, as_chat=True) if self.may_translate and not self._is_translated() else None

    def after(self, refusal: Failure) -> "Draft | None":
        """Return the draft with the least change that may get past the refusal, if there is one."""
        limit = self.token_limit if self.token_limit is not None else self.context.request.token_limit
        lower = lower_limit(refusal, limit) if limit and self.context.allows(Repair.MAX_TOKENS) else None
        has_chat_form = self.api is CHAT or self.may_translate
        if lower or (lower == 0 and has_chat_form):
            return replace(self, token_limit=lower, as_chat=self.as_chat or not lower)
        if not has_chat_form or overflow_in(refusal):
            return None
        if self.api.outgrows_engines and self.api.outgrows_engines(self.value) and not self._is_translated():
            return replace(self, as_chat=True) if self.engine.is_local else None
        chat = self.chat_form()[0]
        sent = chat if self.api is CHAT else _with_streaming(chat, CHAT, streams=self.streams)
        for lesson in lessons_in(refusal.message, sent):
            draft = replace(self, lessons=self.lessons | {lesson})
            if draft.chat_form()[0] != chat or (lesson == _NO_USAGE and lesson not in self.lessons):
                return draft
        return None

    @property
    def may_translate(self) -> bool:
        context = self.context
        return (
            self.api.to_chat is not None and context.profile.protocol != "native" and context.allows(Repair.TRANSLATION)
        )

    def _is_translated(self) -> bool:
        api, engine = self.api, self.engine
        if not self.may_translate:
            return False
        if self.as_chat or self.edit or self.context.profile.protocol == "chat":
            return True
        if engine.kind in ENGINES and api.outgrows_engines and api.outgrows_engines(self.value):
            return self.context.allows(Repair.TOOL_KINDS) or not self.context.request.tool_forms
        if not self.lessons:
            return False
        try:
            chat = self._translated[0]
        except Failure:
            return False  # it is the engine's to judge
        # To translate only from the first call on would change the prompt's beginning, and lose the engine's cache.
        return bool(self._mended(chat)[1] or (chat.get("tools") and self.lessons & TOOL_LOOP_QUIRKS))

    @cached_property
    def _trimmed(self) -> tuple[JsonObject, tuple[Repair, ...]]:
        is_wanted = self.api is MESSAGES and self.engine.is_local and self.context.allows(Repair.BILLING_LINE)
        trimmed = without_billing_line(self.value) if is_wanted else None
        return (self.value, ()) if trimmed is None else (trimmed, (Repair.BILLING_LINE,))

    @cached_property
    def _translated(self) -> tuple[JsonObject, tuple[Repair, ...]]:
        request, repairs = self._trimmed
        if self.api.to_chat is None:
            return request, repairs
        chat = self.api.to_chat(request)
        repairs += (Repair.UNTRANSLATED,) * bool(chat.left_out) + (Repair.TOOL_KINDS,) * bool(
            self.context.request.tool_forms
        )
        return chat.finished(), repairs

    def _mended(self, chat: JsonObject) -> tuple[JsonObject, list[Repair]]:
        return mend_request(chat, self.lessons, self.context.profile.off)


def with_limit(request: JsonObject, limit: int | None) -> JsonObject:
    keys = [key for key in LIMIT_KEYS if key in request]
    rest = {key: value for key, value in request.items() if key not in keys}
    return rest | dict.fromkeys(keys, limit) if limit else rest


def _with_streaming(request: JsonObject, api: Api, *, streams: bool) -> JsonObject:
    request = request | {"stream": streams}
    if streams and api is CHAT:
        request["stream_options"] = {"include_usage": True}
    elif api is CHAT:
        request.pop("stream_options", None)
    return request
