"""The one loop of an exchange: prepare a request, attempt it, and see whether a recovery wants another."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from proxy.backends.engine_info import EngineInfo, Refusal
from proxy.backends.questions import Asking, Question
from proxy.exchange.adjustments import NO_ADJUSTMENTS, Adjustments
from proxy.exchange.attempt import Attempt
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.conclusion import conclude
from proxy.exchange.documents import ReadPdf, read_pdfs
from proxy.exchange.outcome import Ending, Outcome, Outcomes
from proxy.exchange.prepare import EngineRequest
from proxy.exchange.recoveries.abort import after_abort, was_aborted
from proxy.exchange.recoveries.context import after_wrong_context
from proxy.exchange.recoveries.death import after_death
from proxy.exchange.recoveries.refusal import after_refusal, helpful_guesses, lacks_endpoint
from proxy.exchange.reply import Reply
from proxy.exchange.resumed import Joint
from proxy.exchange.route import is_translated
from proxy.exchange.second_tries.asking import after_useless_turn
from proxy.exchange.storing import StoreResponse
from proxy.exchange.tries import Try, settle
from proxy.repairs.answer import Answer
from proxy.repairs.context import Context
from proxy.repairs.names import Repair, Tally
from proxy.repairs.pieces import End, Finish
from proxy.repairs.request.media import PdfTexts

Step = Attempt | Question | ReadPdf | StoreResponse
Prepare = Callable[[ClientRequest, EngineInfo, Adjustments, PdfTexts], EngineRequest]

MOST_SENDS = 12

_RECOVERIES = (after_wrong_context, after_refusal, after_death, after_abort)


class Findings(NamedTuple):
    """What an exchange has come to know, for its driver to keep or not."""

    refusals: frozenset[Refusal] = frozenset()
    lacked_endpoint: bool = False  # the client's own, and the translated request worked
    stayed_useless: bool = False  # no second try helped


class Loop:
    """Chooses the steps of one exchange."""

    def __init__(self, client: ClientRequest, engine: EngineInfo, reply: Reply, prepare: Prepare) -> None:
        self.findings = Findings()
        self.answer: Answer | None = None  # the one that goes to the client
        self.pdfs: PdfTexts = {}
        self._client = client
        self._engine = engine
        self._reply = reply
        self._prepare = prepare
        self._tries: list[Try] = []
        self._may_try_again = _may_try_again(client)

    def run(self) -> Generator[Step, Any, None]:
        client = self._client
        engine = self._engine
        if client.form.only_loads(client.value) and is_translated(client, engine, NO_ADJUSTMENTS):
            self._finish_without_asking()
            return
        adjustments: Adjustments | None = NO_ADJUSTMENTS
        outcomes: Outcomes = ()
        sends = 0
        while adjustments:
            outcome = yield from self._attempt(adjustments, outcomes)
            outcomes += (outcome,)
            sends += 1
            adjustments = None
            if outcome.failure and sends < MOST_SENDS:
                adjustments = yield from self._recover(outcomes)
            if adjustments is None:
                self._note((yield from settle(client, engine, outcomes, may_try_again=self._may_try_again)))
                outcomes = ()
                if self._tries[0].fault and sends < MOST_SENDS:
                    adjustments = yield from after_useless_turn(client, engine, self._tries)
        cure = yield from conclude(client, engine, self._tries, self._reply)
        if len(self._tries) > 1 and not (cure and cure.is_whole):
            self.findings = self.findings._replace(stayed_useless=True)

    def _attempt(self, adjustments: Adjustments, earlier: Outcomes) -> Generator[Step, Any, Outcome]:
        client = self._client
        if not self.pdfs and (limitations := self._engine.limitations | adjustments.limitations):
            self.pdfs = yield from read_pdfs(client, limitations)
        request = self._prepare(client, self._engine, adjustments, self.pdfs)
        if adjustments.resumption:
            is_trimmed = self._engine.continuation == "trimmed" and client.form.has_chat_form
            joint = Joint(adjustments.resumption, is_trimmed=is_trimmed)
            attempt = Attempt(request, client.context, earlier[-1].answer, None, joint)
        elif self._tries:
            attempt = self._held_attempt(request, earlier)
        else:
            attempt = self._first_attempt(request)
        if self._reply.has_begun and not self._tries:
            self._reply.encoder.continue_response()
        yield attempt
        if adjustments.after_restart and attempt.ending is not Ending.UNREACHABLE:
            client.context.count(Repair.RESUME)
        return attempt.outcome(adjustments)

    def _first_attempt(self, request: EngineRequest) -> Attempt:
        """Its answer goes to the client as it comes."""
        reply = self._reply
        context = self._client.context
        streams = context.request.stream
        is_same_api = request.api is self._client.api
        encoder = reply.encoder if is_same_api else request.api.encoder(context)
        sink = reply.encoder.write if streams else None
        self.answer = Answer(context, encoder.vocabulary, sink, may_try_again=self._may_try_again)
        is_native = is_same_api and (request.streams or not streams)
        return Attempt(request, context, self.answer, reply if is_native else None)

    def _held_attempt(self, request: EngineRequest, earlier: Outcomes) -> Attempt:
        """A second try's answer is held whole, and its repairs are not the client's business."""
        own = self._client.context
        fault = self._tries[0].fault
        if fault and not earlier:
            own.count(fault.repair)
        context = Context(own.request, own.profile, Tally())
        context.tally.spans = None if own.tally.spans is None else []
        answer = Answer(context, request.api.encoder(context).vocabulary, None, may_try_again=True)
        return Attempt(request, context, answer, None, is_second_try=True)

    def _recover(self, outcomes: Outcomes) -> Asking[Adjustments | None]:
        for recovery in _RECOVERIES:
            if adjustments := (yield from recovery(self._client, self._engine, outcomes)):
                return adjustments
        return None

    def _note(self, settled: Try) -> None:
        self._tries.append(settled)
        if len(self._tries) > 1:
            return
        context = self._client.context
        self.answer = settled.outcome.answer
        for repair in settled.outcome.request.repairs:
            context.count(repair)
        earlier = settled.outcomes[:-1]
        if any(map(was_aborted, earlier)):
            context.count(Repair.RESCUE)
        if earlier and not settled.has_failed:
            refusals = helpful_guesses(self._client, self._engine, settled.outcomes)
            was_own_endpoint = earlier[0].request.api is self._client.api
            self.findings = Findings(refusals, was_own_endpoint and lacks_endpoint(earlier[0]))

    def _finish_without_asking(self) -> None:
        """Other engines have loaded their model already."""
        word = self._client.form.load_word(self._client.value)
        self._reply.write([[Finish(None, word)], [End()]])
        self._reply.finish(200)


def _may_try_again(client: ClientRequest) -> bool:
    info = client.info
    if client.profile.retries == 0 or not info.has_turns:
        return False
    if info.choices > 1 or info.wants_logprobs:
        return False
    return client.context.allows(Repair.SECOND_TRY) or client.context.allows(Repair.CONTRACT)
