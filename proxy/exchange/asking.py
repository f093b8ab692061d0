"""Gets one answer from the engine, over as many requests as its refusals, aborts and crashes take."""

import re
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, TypeVar

from proxy.exchange import rescue
from proxy.exchange.attempt import Attempt, Ending
from proxy.exchange.continuation import Continuation, says_it_died
from proxy.exchange.counting import count_text
from proxy.exchange.engine_info import Question
from proxy.exchange.outgoing import Draft, EngineRequest
from proxy.exchange.reply import Reply
from proxy.protocols.apis import CHAT, COMPLETIONS, LLAMACPP
from proxy.protocols.chat.encoder import ChatEncoder
from proxy.repairs.answer import Answer, Batch, Vocabulary
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Reason, Reasoning
from proxy.repairs.text.channels import Mode
from proxy.wire import codec
from proxy.wire.failure import Failure

T = TypeVar("T")
Steps = Generator[Attempt | Question, Any, T]

MOST_LESSONS = 8  # requests that one answer may spend on refusals

_NAMES_A_MODEL = re.compile(r"\bmodels?\b|response", re.I).search  # and so is no 404 for the endpoint


class Asker:
    """`reply` is None for a second try, whose answer is held whole and does not go to the client as it is."""

    def __init__(self, draft: Draft, context: Context, reply: Reply | None, *, may_try_again: bool) -> None:
        self.draft = draft
        self.answer: Answer
        self.has_asked = False
        self.attempt: Attempt
        self.rescued: Reason | None = None  # how an answer ended that was taken from the engine's error
        self._context = context
        self._reply = reply
        self._may_try_again = may_try_again

    def ask(self) -> Steps[None]:
        """Afterwards `attempt` says how it ended."""
        yield from self._get_accepted()
        if self.attempt.failure is None:
            return
        if self._has_died() and self._may_resume():
            yield from self._resume()
        elif self._context.allows(Repair.RESCUE):
            yield from self._ask_around_abort()
        if self.attempt.failure and self._context.allows(Repair.RESCUE):
            yield from self._rescue()

    def _get_accepted(self) -> Steps[None]:
        """Send the request, and again for as long as a refusal shows what to change."""
        original, engine, lacks_endpoint = self.draft, self.draft.engine, False
        yield from self._send(self._first_request())
        for _ in range(MOST_LESSONS):
            failure, status = self.attempt.failure, self.attempt.status
            if failure is None or self.answer.has_begun:
                break
            if status in (404, 405, 501) and not _NAMES_A_MODEL(failure.message.replace("/responses", "")):
                draft = self.draft.without_endpoint()
                lacks_endpoint |= draft is not None
            else:
                is_refusal = status in (400, 422, 500) or (status == 200 and failure.status == 400)
                draft = self._after(failure) if is_refusal else None
            if draft is None:
                break
            self.draft = draft
            yield from self._send(draft.build())
        for repair in self.attempt.request.repairs:
            self._context.count(repair)
        if self.draft is not original and self.attempt.status == 200:  # else the lessons may be wrong
            engine.lessons |= self.draft.lessons
            engine.missing_apis |= {original.api.name} if lacks_endpoint else set()

    def _after(self, refusal: Failure) -> Draft | None:
        try:
            return self.draft.after(refusal)
        except Failure:
            return None  # it has no chat form, so the refusal stands

    def _first_request(self) -> EngineRequest:
        request = self.draft.build()
        is_raw = request.api is COMPLETIONS or request.api is LLAMACPP
        if is_raw and self.draft.engine.kind == "llama-server" and self._context.allows(Repair.RESCUE):
            return replace(request, body=rescue.with_fields(request.body, rescue.NO_PARSER))
        return request

    def _send(self, request: EngineRequest, adapt: Callable[[Batch], None] | None = None) -> Steps[None]:
        """With `adapt`, the response goes on with the answer so far."""
        context, reply = self._context, self._reply
        if adapt is None:
            words = reply.encoder if reply and request.api is reply.api else ChatEncoder
            sink = reply.encoder.write if reply and context.request.stream else None
            self.answer = Answer(
                context, Vocabulary(words.finish_words, words.other_endings), sink, may_try_again=self._may_try_again
            )
        is_native = (
            reply and request.api is self.draft.api and not adapt and (request.streams or not context.request.stream)
        )
        if reply and reply.has_begun:
            reply.encoder.continue_response()
        self.has_asked = True
        first = self.attempt = Attempt(request, context, self.answer, reply if is_native else None, adapt)
        yield first
        if first.ending is Ending.UNREACHABLE and not request.after_restart and self._may_resume():
            again = Attempt(
                replace(request, after_restart=True), context, self.answer, reply if is_native else None, adapt
            )
            yield again
            self.attempt = first if again.ending is Ending.UNREACHABLE else again
        if self.attempt.request.after_restart and self.attempt.ending is not Ending.UNREACHABLE:
            context.count(Repair.RESUME)

    def _may_resume(self) -> bool:
        return self._context.profile.retries > 0 and self._context.allows(Repair.RESUME)

    def _has_died(self) -> bool:
        attempt = self.attempt
        if attempt.ending is Ending.EMPTY:
            return attempt.events > 0
        return attempt.ending is Ending.BROKE_OFF or bool(attempt.failure and says_it_died(attempt.failure))

    def _resume(self) -> Steps[None]:
        """Once only, since this request may be what kills the engine."""
        died, answer, draft = self.attempt, self.answer, self.draft
        if not answer.has_released:
            # llama-cpp-python breaks a stream off where it would answer a whole request with the cause.
            hides_cause = draft.engine.kind == "llama-cpp-python" and died.status == 200 and not died.events
            request = replace(draft, streams=False).build() if hides_cause else died.request
            yield from self._send(replace(request, after_restart=True))
        elif continuation := Continuation.of(answer, self._context, draft.value, draft.engine):
            yield from self._continue(continuation, max(0, died.events - 1))
        if self.attempt.ending is Ending.UNREACHABLE or (self.attempt.failure and answer.has_released):
            self.attempt, self.answer = died, answer

    def _continue(self, continuation: Continuation, events: int) -> Steps[None]:
        draft, continuation.tokens = self.draft, events
        if draft.api is COMPLETIONS or draft.api is LLAMACPP:
            if type(draft.value.get("prompt")) is not str:
                return
            continuation.limit = continuation.limit or (16 if draft.engine.kind != "llama-server" else None)
            request = EngineRequest(draft.api, codec.dumps(continuation.raw_request(draft.value)), streams=True)
        elif draft.api is CHAT or draft.may_translate:
            try:
                request = replace(draft, edit=continuation.chat_request).build()
            except Failure:
                return
        else:
            return
        yield from self._send(replace(request, after_restart=True, needs_same_model=True), continuation.adapt)

    def _ask_around_abort(self) -> Steps[None]:
        """Ask once more, where that gets more of the answer than the error holds."""
        attempt, info, request = self.attempt, self._context.request, self.attempt.request
        assert attempt.failure
        abort = rescue.Abort() if attempt.ending is Ending.EMPTY and info.stream else rescue.abort_in(attempt.failure)
        if abort is None or self.answer.has_begun:
            return
        if abort.text is None:
            if self.draft.engine.kind not in ("llama-server", "llama-swap", "unknown"):
                return
            is_free = not (info.wants_json or any(map(self.draft.value.get, rescue.CONFLICTS_WITH_GRAMMAR)))
            request = replace(request, body=rescue.with_fields(request.body, rescue.ANY_TEXT)) if is_free else request
        elif info.stream:
            if abort.is_whole(streamed=True) or not info.raw:
                return
            request = replace(request, body=rescue.with_fields(request.body, rescue.NO_PARSER))
        else:
            may_reason = self._context.profile.dialect.thinking and info.thinking is not False
            if info.raw or not (info.tools or abort.follows_parsed_text or may_reason):
                return
            # What was parsed before the bad byte is not in the error's text, but a stream brings it as deltas.
            request = replace(self.draft, streams=True).build()
        self._context.count(Repair.RESCUE)
        yield from self._send(request)

    def _rescue(self) -> Steps[None]:
        """Finish the answer from the text of the engine's error."""
        attempt, answer, info = self.attempt, self.answer, self._context.request
        abort = rescue.abort_in(attempt.failure) if attempt.failure else None
        if abort is None or abort.text is None:
            return
        text, pieces = abort.all_text(answer), rescue.unsent_part(answer, abort.text)
        for piece in pieces or ():
            answer.feed([piece])
        if pieces is None or not abort.is_whole(streamed=attempt.request.streams):
            return
        tokens = (yield from count_text(self.draft.engine, info.model, text)) if info.token_limit else None
        in_reasoning = type(pieces[-1]) is Reasoning or answer.turns[0].content.state.channels.mode is Mode.REASONING
        self.rescued = "length" if in_reasoning else abort.reason(tokens, info)
        self._context.count(Repair.RESCUE)
