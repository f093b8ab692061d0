"""After a refusal: the least change that may get past it. It is made to this request alone."""

from collections.abc import Iterator
from itertools import pairwise

from proxy.backends.aborts import abort_in
from proxy.backends.engine_info import EngineInfo, Refusal
from proxy.backends.errors import says_endpoint_is_missing, says_it_died, says_parser_failed
from proxy.backends.overflow import lower_limit, overflow_in
from proxy.backends.questions import Asking, known
from proxy.backends.refusals import LOSSLESS_STEPS, limitations_in, refused_value, without_quotes
from proxy.backends.registry import BACKENDS
from proxy.exchange.adjustments import Adjustments
from proxy.exchange.chat_form import adjusted_chat, mended_chat
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.outcome import Ending, Outcome, Outcomes
from proxy.exchange.prepare import prepare
from proxy.repairs.names import Repair
from proxy.repairs.request.limitations import Quirk, RefusedField

_REFUSING_STATUSES = (400, 404, 415, 422, 500, 501)
_NOT_ABOUT_THE_REQUEST = (401, 402, 403, 408, 429, 503, 504)


def after_refusal(client: ClientRequest, engine: EngineInfo, outcomes: Outcomes) -> Asking[Adjustments | None]:
    sent = {(outcome.request.api, outcome.request.body) for outcome in outcomes}
    for candidate in _candidates(client, engine, outcomes):
        request = prepare(client, engine, candidate, {})
        if (request.api, request.body) not in sent:
            return known(candidate)
    return known(None)


def is_refusal(outcome: Outcome) -> bool:
    """The engine would not take the request. An error about what the model wrote is none."""
    failure = outcome.failure
    if failure is None or not failure.quotes_engine or outcome.answer.has_begun:
        return False
    if outcome.status not in (200, *_REFUSING_STATUSES) or failure.status in _NOT_ABOUT_THE_REQUEST:
        return False
    return not (abort_in(failure) or says_parser_failed(failure) or says_it_died(failure))


def lacks_endpoint(outcome: Outcome) -> bool:
    failure = outcome.failure
    return failure is not None and not outcome.answer.has_begun and says_endpoint_is_missing(failure)


def helpful_guesses(client: ClientRequest, engine: EngineInfo, outcomes: Outcomes) -> frozenset[Refusal]:
    """Return what may spare the same client's next request its refusal, given that the last outcome is a success."""
    found = set()
    for refused, following in pairwise(outcomes):
        guess = following.adjustments.guess
        if guess is None or not 400 <= refused.status < 500 or _is_same_refusal(refused, following):
            continue
        chat = adjusted_chat(client, engine, Adjustments(), streams=client.info.stream).value
        if digest := refused_value(guess, chat):
            found.add(Refusal(guess, digest))
    return frozenset(found)


def _candidates(client: ClientRequest, engine: EngineInfo, outcomes: Outcomes) -> Iterator[Adjustments]:
    last = outcomes[-1]
    failure = last.failure
    assert failure
    base = _without_vain_guess(outcomes)
    if is_refusal(last) and not _may_have_run_tools(client, last):
        yield from _with_lower_limit(client, last, base)
        if overflow_in(failure):
            return
        if client.has_chat_form:
            yield from _guesses(client, engine, last, base)
    if lacks_endpoint(last):
        yield from _by_the_other_route(client, engine, last, base)
    if _calls_for_blind_steps(client, engine, last):
        yield from _blind_steps(base)


def _with_lower_limit(client: ClientRequest, last: Outcome, base: Adjustments) -> Iterator[Adjustments]:
    assert last.failure
    limit = client.info.token_limit if base.token_limit is None else base.token_limit
    if not (limit and client.context.allows(Repair.MAX_TOKENS)):
        return
    lower = lower_limit(last.failure, limit)
    if lower:
        yield base._replace(token_limit=lower)
    elif lower == 0 and client.has_chat_form:
        yield base._replace(token_limit=0, is_translated=True)  # some protocols require a limit


def _guesses(client: ClientRequest, engine: EngineInfo, last: Outcome, base: Adjustments) -> Iterator[Adjustments]:
    assert last.failure
    words = without_quotes(last.failure.message, client.info.mentions)
    sent = mended_chat(client, engine, base, {}, streams=last.request.streams).value
    blames_request = 400 <= last.failure.status < 500 or words.lower().startswith("unsupported param")
    for guess in limitations_in(words, sent, base.limitations):
        if blames_request or not isinstance(guess, RefusedField):
            yield base._replace(limitations=base.limitations | {guess}, guess=guess)


def _by_the_other_route(
    client: ClientRequest, engine: EngineInfo, last: Outcome, base: Adjustments
) -> Iterator[Adjustments]:
    if last.request.api is client.api:
        yield base._replace(is_translated=True)
    elif base.is_translated is None and client.profile.protocol == "auto" and not BACKENDS[engine.kind].is_known:
        yield base._replace(is_translated=False)


def _calls_for_blind_steps(client: ClientRequest, engine: EngineInfo, last: Outcome) -> bool:
    """A hosted engine's errors are well made, and its refusal stands."""
    failure = last.failure
    assert failure
    if not (is_refusal(last) and engine.is_local and client.has_chat_form):
        return False
    if _may_have_run_tools(client, last):
        return False
    if failure.status == 404 and not BACKENDS[engine.kind].refuses_with_404:
        return False
    return failure.status < 500 or client.profile.retries > 0  # a 500 may come after the model has written


def _blind_steps(base: Adjustments) -> Iterator[Adjustments]:
    candidate = base._replace(is_translated=True, is_blind=True)
    yield candidate
    for step in LOSSLESS_STEPS:
        candidate = candidate._replace(limitations=candidate.limitations | step)
        yield candidate


def _without_vain_guess(outcomes: Outcomes) -> Adjustments:
    """A quirk loses nothing and may be one of several, but a field that was left out in vain is put back."""
    adjustments = outcomes[-1].adjustments
    guess = adjustments.guess
    if guess is None or isinstance(guess, Quirk) or not _is_same_refusal(*outcomes[-2:]):
        return adjustments.carried_on()
    return adjustments.carried_on()._replace(limitations=adjustments.limitations - {guess})


def _is_same_refusal(before: Outcome, after: Outcome) -> bool:
    return bool(before.failure and after.failure and before.failure.message == after.failure.message)


def _may_have_run_tools(client: ClientRequest, last: Outcome) -> bool:
    was_turned_away = last.ending is Ending.REFUSED and last.status < 500
    return not was_turned_away and last.request.api is client.api and client.has_effects_on_server
