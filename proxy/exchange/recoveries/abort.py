"""After the engine has thrown an answer away: a request that gets more of it, or else the text of the error."""

from proxy.backends import aborts
from proxy.backends.engine_info import EngineInfo
from proxy.backends.questions import Asking, known
from proxy.backends.registry import BACKENDS
from proxy.exchange.adjustments import Adjustments
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.outcome import Ending, Outcome, Outcomes
from proxy.exchange.recoveries.death import may_send_again
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Reason, Reasoning


def after_abort(client: ClientRequest, engine: EngineInfo, outcomes: Outcomes) -> Asking[Adjustments | None]:
    last = outcomes[-1]
    if client.profile.retries == 0 or not client.context.allows(Repair.RESCUE):
        return known(None)
    is_first_abort = not any(_abort_of(earlier) for earlier in outcomes[:-1])
    abort = _abort_of(last)
    if abort is None or not is_first_abort:
        return known(None)
    if last.answer.has_begun or not may_send_again(client, last):
        return known(None)
    return known(_around(abort, client, engine, last.adjustments.carried_on()))


def was_aborted(outcome: Outcome) -> bool:
    return _abort_of(outcome) is not None


def rescue(client: ClientRequest, engine: EngineInfo, outcome: Outcome) -> Asking[Reason | None]:
    """Give the answer the rest of its text from the error. Return its finish reason, if it is whole now."""
    answer = outcome.answer
    abort = _abort_of(outcome) if client.context.allows(Repair.RESCUE) else None
    turn = answer.sole_turn
    if abort is None or abort.text is None:
        return None
    if answer.turns and (turn is None or turn.has_native_calls):
        return None
    content = turn.written_content if turn else ""
    reasoning = turn.written_reasoning if turn else ""
    if content is None or reasoning is None:
        return None
    pieces = aborts.unsent_part(abort.text, content, reasoning)
    for piece in pieces or ():
        answer.feed([piece])
    if pieces is None or not abort.is_whole(streamed=outcome.request.streams):
        return None
    outcome.context.count(Repair.RESCUE)
    if type(pieces[-1]) is Reasoning or answer.turns[0].is_reasoning:
        return "length"
    limit = client.info.token_limit
    tokens = None
    if limit:
        tokens = yield from BACKENDS[engine.kind].count_text(client.info.model, abort.all_text(reasoning))
    return abort.reason(tokens, limit)


def _abort_of(outcome: Outcome) -> aborts.Abort | None:
    if outcome.ending is Ending.EMPTY and outcome.request.streams and not outcome.events:
        return aborts.Abort()
    return aborts.abort_in(outcome.failure) if outcome.failure else None


def _around(abort: aborts.Abort, client: ClientRequest, engine: EngineInfo, base: Adjustments) -> Adjustments | None:
    info = client.info
    if abort.text is None:
        # With tools, it is as likely that the parser failed on a call, which is a second try's business.
        if info.tools or not BACKENDS[engine.kind].may_abort:
            return None
        is_free = not (info.wants_json or info.has_grammar)
        return base._replace(extra_fields=aborts.ANY_TEXT) if is_free else base
    if info.stream:
        is_cut = info.raw and not abort.is_whole(streamed=True)
        return base._replace(extra_fields=aborts.NO_PARSER) if is_cut else None
    may_reason = client.profile.dialect.thinking is not None and info.thinking is not False
    may_have_parsed = info.tools or abort.follows_parsed_text or may_reason
    if info.raw or not may_have_parsed:
        return None
    # What was parsed before the bad byte is not in the error's text, but a stream brings it as deltas.
    return base._replace(streams=True)
