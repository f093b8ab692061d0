"""The one object that the gateway, `replay`, `doctor` and the tests all drive."""

from typing import Any

from proxy.exchange.asking import Steps
from proxy.exchange.attempt import Attempt, Ending
from proxy.exchange.counting import count_prompt
from proxy.exchange.engine_info import Asking, EngineInfo, Question
from proxy.exchange.outgoing import Draft
from proxy.exchange.overflow import Overflow, overflow_failure
from proxy.exchange.plan import Plan
from proxy.exchange.reply import Reply
from proxy.exchange.skimmer import Skimmer
from proxy.protocols.apis import CHAT, Api
from proxy.protocols.request_reader import read_request
from proxy.repairs.answer import Answer
from proxy.repairs.context import Context
from proxy.repairs.names import Repair, Tally
from proxy.repairs.profile import Profile
from proxy.wire.codec import JsonObject
from proxy.wire.failure import Failure

_UNKNOWN_MODEL = Profile()


class Exchange:
    """Each method returns the bytes that are ready for a streaming client. At the end `step` is None.

    Then `reply.whole` is set if the client gets no stream, because it asked for none or an error came first.
    """

    def __init__(self, api: Api, request: JsonObject, body: bytes, seed: str = "", now: int = 0) -> None:
        info = self.request = read_request(request, body, api)
        info.seed, info.now = seed, now
        self.api = api
        self.tally = Tally()
        self.context = Context(info, _UNKNOWN_MODEL, self.tally)
        self.reply = Reply(api, self.context)
        self.step: Attempt | Question | None = None
        self.is_done = False
        self._value = request
        self._plan: Plan | None = None
        self._steps: Steps[None]
        self._skimmer: Skimmer | None = None

    @property
    def answer(self) -> Answer | None:
        """The one that goes to the client."""
        return self._plan.first.answer if self._plan and self._plan.first.has_asked else None

    def start(self, profile: Profile, engine: EngineInfo) -> bytes:
        """Until now it can only keep the client waiting, or fail."""
        self.context.profile = profile
        draft = Draft.of(self.api, self._value, self.request.body, self.context, engine)
        self._plan = Plan(draft, self.reply)
        self._steps = self._plan.run()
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
        return self._advance(answer)

    def fail(self, failure: Failure) -> bytes:
        """End now, with the answer if it is whole, and else with an error after the text so far."""
        if self.is_done:
            return b""
        if self._plan is None or failure.code == "internal_error":  # after a bug, what is held can't be trusted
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

    def check_size(self) -> Asking[Failure | None]:
        """Find an overflow ahead of the engine, which may report it only after a keep-alive has fixed the status."""
        if self._plan is None or not self.context.allows(Repair.OVERFLOW):
            return None
        draft = self._plan.first.draft
        if (size := draft.engine.context_size) and (
            draft.api is CHAT or (draft.may_translate and not draft.api.is_raw)
        ):
            tokens = yield from count_prompt(draft.engine, draft.countable())
            if tokens and tokens >= size:
                self.context.count(Repair.OVERFLOW)
                return overflow_failure(Overflow(size, tokens))
        return None

    def _attempt(self) -> Attempt:
        assert isinstance(self.step, Attempt)
        return self.step

    def _advance(self, answer: Any = None) -> bytes:
        sent = self.reply.take()
        try:
            self.step = self._steps.send(answer)
        except StopIteration:
            self.step, self.is_done = None, True
        except Failure as failure:
            return sent + self._end_with(failure)
        return sent + self.reply.take()

    def _end_with(self, failure: Failure) -> bytes:
        self.step, self.is_done = None, True
        self.reply.fail(failure, [])
        return self.reply.take()
