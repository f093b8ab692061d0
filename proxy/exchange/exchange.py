"""The one object that the gateway, `replay`, `doctor` and the tests all drive."""

from collections.abc import Generator
from typing import Any

from proxy.backends.engine_info import EngineInfo
from proxy.backends.overflow import Overflow, overflow_failure
from proxy.backends.questions import Asking
from proxy.backends.registry import BACKENDS
from proxy.exchange.adjustments import NO_ADJUSTMENTS
from proxy.exchange.attempt import Attempt
from proxy.exchange.chat_form import mended_chat
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.loop import Findings, Loop, Prepare, Step
from proxy.exchange.outcome import Ending
from proxy.exchange.prepare import prepare
from proxy.exchange.reply import Reply
from proxy.exchange.skimmer import Skimmer
from proxy.protocols.apis import Api
from proxy.repairs.answer import Answer
from proxy.repairs.context import Context
from proxy.repairs.names import Repair, Tally
from proxy.repairs.profile import Profile
from proxy.wire import codec
from proxy.wire.codec import JsonObject
from proxy.wire.failure import Failure

_UNKNOWN_MODEL = Profile()


class Exchange:
    """One client response over one or more attempts.

    Each method returns the bytes that are ready for a streaming client. At the end `step` is None. Then `reply.whole`
    is set if the client gets no stream, because it asked for none or an error came first.
    """

    def __init__(self, api: Api, request: JsonObject, body: bytes, seed: str = "", now: int = 0) -> None:
        info = self.request = api.form.read(request)
        info.fields = request
        info.body = body
        info.seed = seed
        info.now = now
        self.api = api
        self.tally = Tally()
        self.context = Context(info, _UNKNOWN_MODEL, self.tally)
        self.reply = Reply(api, self.context)
        self.step: Step | None = None
        self.is_done = False
        self._value = request
        self._prepare: Prepare = prepare
        self._loop: Loop | None = None
        self._client: ClientRequest
        self._engine: EngineInfo
        self._steps: Generator[Step, Any, None]
        self._skimmer: Skimmer | None = None

    @property
    def answer(self) -> Answer | None:
        """The one that goes to the client."""
        return self._loop.answer if self._loop else None

    @property
    def findings(self) -> Findings:
        return self._loop.findings if self._loop else Findings()

    @property
    def repairs(self) -> list[Repair]:
        """Those so far, with the request repairs of an attempt that has not ended."""
        pending = self.step.request.repairs if isinstance(self.step, Attempt) else ()
        return list(dict.fromkeys((*self.tally, *pending))) if pending else list(self.tally)

    def start(self, profile: Profile, engine: EngineInfo) -> bytes:
        """Until now it can only keep the client waiting, or fail."""
        self.context.profile = profile
        self._engine = engine
        self._client = ClientRequest(self.api, self._value, self.context, is_for_local_engine=engine.is_local)
        self._loop = Loop(self._client, engine, self.reply, self._prepare)
        self._steps = self._loop.run()
        return self._advance()

    def begin(self, status: int) -> bytes:
        """The head of the engine's response has come."""
        attempt = self._attempt()
        attempt.begin(status)
        self._skimmer = Skimmer.of(attempt, self.reply) if self.request.stream else None
        return b""

    def feed(self, data: bytes) -> bytes:
        """Afterwards `step` may have changed, and then the rest of this response is not needed."""
        attempt: Attempt = self.step  # type: ignore[assignment]
        if self._skimmer is None:
            attempt.feed(data)
            sent = self.reply.take()
        elif (skimmed := self._skimmer.skim(data)) is None:
            sent = self._skimmer.feed(data)
        else:
            return skimmed
        return sent if attempt.ending is None else sent + self._advance()

    def close(self, *, intact: bool = True) -> bytes:
        self._attempt().close(intact=intact)
        return self._advance()

    def broke_off(self, failure: Failure, *, was_sent: bool) -> bytes:
        """No response came to the attempt."""
        self._attempt().stop(failure, Ending.BROKE_OFF if was_sent else Ending.UNREACHABLE)
        return self._advance()

    def answer_question(self, answer: JsonObject) -> bytes:
        """Give the answer to any step that is no attempt."""
        return self._advance(answer)

    def fail(self, failure: Failure) -> bytes:
        """End now, with the answer if it is whole, and else with an error after the text so far."""
        if self.is_done:
            return b""
        if self._loop is None or failure.code == "internal_error":  # after a bug, what is held can't be trusted
            return self._end_with(failure)
        sent = b""
        if isinstance(self.step, Attempt) and self.step.answer.awaits_terminator:
            sent = self.close()
        while self.step is not None:
            if isinstance(self.step, Attempt):
                self.step.stop(failure)
            sent += self._advance({})
        return sent

    def keep_alive(self) -> bytes:
        self.reply.keep_alive()
        return self.reply.take()

    def count_prompt(self) -> Asking[int | None]:
        """Have the engine count the prompt, where it can."""
        backend = BACKENDS[self._engine.kind]
        if not (self._loop and backend.can_count and self._client.has_chat_form):
            return None
        try:
            chat = mended_chat(self._client, self._engine, NO_ADJUSTMENTS, self._loop.pdfs, streams=False)
        except Failure:
            return None
        return (yield from backend.count_prompt(chat.value, self._engine))

    def check_size(self) -> Asking[Failure | None]:
        """Find an overflow ahead of the engine, which may report it only after a keep-alive has fixed the status."""
        size = self._engine.context_size
        if not (size and self.context.allows(Repair.OVERFLOW)):
            return None
        tokens = yield from self.count_prompt()
        if tokens is None or tokens < size:
            return None
        self.context.count(Repair.OVERFLOW)
        return overflow_failure(Overflow(size, tokens))

    def _attempt(self) -> Attempt:
        assert isinstance(self.step, Attempt)
        return self.step

    def _advance(self, answer: Any = None) -> bytes:
        sent = self.reply.take()
        try:
            if len(self.request.body) > codec.LARGEST_FAST:
                with codec.sparing_memory():
                    self.step = self._steps.send(answer)
            else:
                self.step = self._steps.send(answer)
        except StopIteration:
            self.step = None
            self.is_done = True
        except MemoryError:
            message = "wiremend has too little memory to rewrite so large a request."
            return sent + self._end_with(Failure(413, "request_too_large", message, culprit="wiremend"))
        except Failure as failure:
            return sent + self._end_with(failure)
        return sent + self.reply.take()

    def _end_with(self, failure: Failure) -> bytes:
        self.step = None
        self.is_done = True
        self.reply.fail(failure, [])
        return self.reply.take()
