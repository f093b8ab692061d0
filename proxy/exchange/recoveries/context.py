"""On an engine whose context is as large as each request says: after an overflow, or a size that won't load."""

from proxy.backends.context_growth import largest_size, power_of_two_above
from proxy.backends.engine_info import EngineInfo
from proxy.backends.errors import says_parser_failed
from proxy.backends.overflow import overflow_in
from proxy.backends.questions import Asking, known
from proxy.backends.registry import BACKENDS
from proxy.exchange.adjustments import Adjustments
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.outcome import Ending, Outcome, Outcomes


def after_wrong_context(client: ClientRequest, engine: EngineInfo, outcomes: Outcomes) -> Asking[Adjustments | None]:
    size = _better_size(client, engine, outcomes)
    if size in (None, outcomes[-1].request.context_size):
        return known(None)
    return known(outcomes[-1].adjustments.carried_on()._replace(context_size=size))


def _better_size(client: ClientRequest, engine: EngineInfo, outcomes: Outcomes) -> int | None:
    last = outcomes[-1]
    tried = last.request.context_size
    present = engine.context_size
    if last.ending is not Ending.REFUSED or not last.failure:
        return None
    if not (tried and present and engine.growth):
        return None
    if BACKENDS[engine.kind].own_context(client.value):
        return None
    if _would_not_load(last, present):
        return present  # the prompt alone may fit; if not, the client is told of the overflow
    overflow = overflow_in(last.failure)
    if overflow is None or any(_would_not_load(outcome, present) for outcome in outcomes):
        return None
    larger = power_of_two_above(max(tried, overflow.prompt or 0))
    return min(larger, largest_size(engine.growth, present, client.profile.max_context))


def _would_not_load(outcome: Outcome, present: int) -> bool:
    has_grown = (outcome.request.context_size or 0) > present
    has_answered = outcome.failure is not None and says_parser_failed(outcome.failure)
    return has_grown and outcome.status >= 500 and not has_answered
