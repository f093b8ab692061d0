"""A try: the sends that it took to get one answer, and what that answer is worth."""

from typing import NamedTuple

from proxy.backends.engine_info import EngineInfo
from proxy.backends.overflow import overflow_in
from proxy.backends.questions import Asking
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.outcome import Ending, Outcome, Outcomes
from proxy.exchange.recoveries.abort import rescue
from proxy.exchange.recoveries.refusal import is_refusal, lacks_endpoint
from proxy.exchange.second_tries.faults import Fault, fault_in_failure, fault_in_turn


class Try(NamedTuple):
    outcomes: Outcomes
    outcome: Outcome  # the one that stands
    has_failed: bool = False  # else its answer is finished
    was_rescued: bool = False
    fault: Fault | None = None


def settle(client: ClientRequest, engine: EngineInfo, outcomes: Outcomes, *, may_try_again: bool) -> Asking[Try]:
    """No recovery is left, so finish the answer if it can be, and judge it."""
    outcome = _standing(outcomes)
    answer = outcome.answer
    reason = None
    if outcome.failure:
        reason = yield from rescue(client, engine, outcome)
        if reason is None:
            fault = fault_in_failure(outcome, is_local=engine.is_local) if may_try_again else None
            return Try(outcomes, outcome, has_failed=True, fault=fault)
    if outcome.ending is Ending.HUNG_UP:
        has_ended = all(turn.has_ended for turn in answer.turns.values())
        answer.finish(None, "stop" if has_ended else "length")
    else:
        answer.finish(outcome.terminator, reason)
    fault = fault_in_turn(outcome) if may_try_again else None
    return Try(outcomes, outcome, was_rescued=reason is not None, fault=fault)


def _standing(outcomes: Outcomes) -> Outcome:
    """Where a recovery has failed in its own way, the client is told of the trouble that it was meant for."""
    last = outcomes[-1]
    if last.failure is None or len(outcomes) == 1:
        return last
    adjustments = last.adjustments
    never_left = last.ending is Ending.UNREACHABLE and (adjustments.after_restart or adjustments.is_blind)
    was_refused = is_refusal(last) or lacks_endpoint(last)
    was_in_vain = adjustments.is_blind and was_refused and not overflow_in(last.failure)
    if never_left or adjustments.resumption or was_in_vain:
        return _standing(outcomes[:-1])
    return last
