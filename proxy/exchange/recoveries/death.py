"""After the engine has died: the request again, or the rest of the answer, so that nothing is repeated or skipped."""

from proxy.backends.backend import Prefill
from proxy.backends.engine_info import EngineInfo
from proxy.backends.errors import says_it_died
from proxy.backends.questions import Asking, with_changes
from proxy.backends.registry import BACKENDS
from proxy.exchange.adjustments import Adjustments, Resumption
from proxy.exchange.chat_form import token_limit_for
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.outcome import Ending, Outcome, Outcomes
from proxy.exchange.usage import estimate
from proxy.models.schema import Thinking
from proxy.repairs.names import Repair


def after_death(client: ClientRequest, engine: EngineInfo, outcomes: Outcomes) -> Asking[Adjustments | None]:
    """Once only, since this request may be what kills the engine."""
    last = outcomes[-1]
    if client.profile.retries == 0 or not client.context.allows(Repair.RESUME):
        return None
    if last.ending is Ending.UNREACHABLE:
        return None if last.adjustments.after_restart else last.adjustments._replace(after_restart=True)
    if not has_died(last) or last.adjustments.has_survived_death or not may_send_again(client, last):
        return None
    again = last.adjustments.carried_on()._replace(after_restart=True, has_survived_death=True)
    if last.answer.has_released:
        return (yield from _going_on(client, engine, last, again))
    hides_cause = BACKENDS[engine.kind].hides_errors_in_streams and last.status == 200 and not last.events
    return again._replace(streams=False) if hides_cause else again


def has_died(outcome: Outcome) -> bool:
    if outcome.ending is Ending.EMPTY:
        return outcome.events > 0
    return outcome.ending is Ending.BROKE_OFF or bool(outcome.failure and says_it_died(outcome.failure))


def may_send_again(client: ClientRequest, outcome: Outcome) -> bool:
    """A request that the engine may have acted on is the engine's business."""
    return outcome.request.api is not client.api or not client.has_effects_on_server


def reasoning_tags(client: ClientRequest) -> Thinking:
    return client.profile.dialect.thinking or Thinking()


def _going_on(
    client: ClientRequest, engine: EngineInfo, died: Outcome, again: Adjustments
) -> Asking[Adjustments | None]:
    prefill = _exact_prefill(client, engine, died)
    if prefill is None:
        return None
    text = prefill.reasoning + prefill.content
    counting = BACKENDS[engine.kind].count_text(client.info.model, text)
    tokens = yield from with_changes(counting, after_restart=True)
    if tokens is None:
        # An event may hold several tokens, and the first one holds none.
        tokens = max(died.events - 1, estimate(text.encode(errors="replace")))
    again = again._replace(resumption=Resumption(prefill, tokens))
    return None if token_limit_for(client, engine, again) == 0 else again


def _exact_prefill(client: ClientRequest, engine: EngineInfo, died: Outcome) -> Prefill | None:
    """Return None where the model could not go on exactly as it would have."""
    info = client.info
    turn = died.answer.sole_turn
    if turn is None or turn.has_native_calls or turn.has_other_output:
        return None
    is_constrained = info.wants_json or info.must_call or info.has_grammar
    if is_constrained or info.choices * info.prompts > 1 or info.echo is not None:
        return None
    if client.api.is_raw and not client.form.has_chat_form:
        can_go_on = BACKENDS[engine.kind].can_count and client.form.continued(client.value, "") is not None
    else:
        is_engines_own_raw = client.api.is_raw and died.request.api is client.api
        can_go_on = engine.continuation != "none" and client.has_chat_form and not is_engines_own_raw
    content = turn.written_content
    reasoning = turn.written_reasoning
    if not can_go_on or content is None or reasoning is None:
        return None
    return Prefill(content, reasoning, reasoning_tags(client).open[0])
