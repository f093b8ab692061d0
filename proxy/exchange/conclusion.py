"""Ends the client's response, once no further request is to be sent."""

from collections.abc import Generator, Sequence
from dataclasses import replace

from proxy.backends.engine_info import EngineInfo
from proxy.backends.overflow import CODE, overflow_failure, overflow_in
from proxy.backends.questions import Asking, Question
from proxy.backends.registry import BACKENDS
from proxy.exchange.chat_form import mended_chat
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.outcome import Ending, Outcome
from proxy.exchange.reply import Reply, Whole
from proxy.exchange.second_tries.cures import Cure, cure_in
from proxy.exchange.storing import StoreResponse, store_response
from proxy.exchange.tries import Try
from proxy.exchange.usage import estimate, estimate_output, written_text
from proxy.repairs.names import REQUEST_REPAIRS, Repair
from proxy.repairs.pieces import Text, Usage
from proxy.wire.codec import JsonObject, as_text
from proxy.wire.failure import Failure, engine_failure


def conclude(
    client: ClientRequest, engine: EngineInfo, tries: Sequence[Try], reply: Reply
) -> Generator[Question | StoreResponse, JsonObject, Cure | None]:
    """Return the cure that the client got, if any."""
    first = tries[0]
    outcome = first.outcome
    answer = outcome.answer
    cure = cure_in(client, tries) if len(tries) > 1 else None
    if first.has_failed and cure is None:
        _fail(client, engine, outcome, reply)
        return None
    if cure is None and outcome.request.lifts_tool_choice and answer.reasons.get(0) == "stop":
        message = "The engine can't enforce tool_choice without a tool parser, and the model made no call."
        reply.fail(engine_failure("tool_choice_unmet", message), [])
        return None
    usage = answer.usage
    if not first.has_failed and _lacks_usage(client, engine, first):
        usage = yield from _counted_usage(client, engine, outcome)
    if cure:
        _apply(cure, first)
    if len(tries) > 1 and client.info.wants_usage:
        usage = _summed(usage, tries[1:])
    if usage and usage is not answer.usage:
        answer.set_usage(usage)
    engines_body = outcome.body if outcome.is_native and not outcome.failure else None
    if not reply.pass_on(outcome.status, engines_body):
        reply.write(answer.held)
        yield from store_response(reply)
        reply.finish(outcome.status)
    return cure


def _apply(cure: Cure, first: Try) -> None:
    answer = first.outcome.answer
    context = first.outcome.context
    assert first.fault
    if first.has_failed:
        if not answer.turns:
            answer.feed([Text("")])
        answer.finish(None, "stop")
    turn = answer.turns[0]
    for failed in turn.failed_calls:
        start = turn.content_before_end.rfind(failed.raw)
        context.count_at(first.fault.repair, "content", start, start + len(failed.raw))
    second = cure.source.outcome
    for repair in second.request.repairs:
        if repair in REQUEST_REPAIRS and repair not in context.tally:
            context.count(repair)
    answer.amend(cure.replacement)


def _summed(usage: Usage | None, later: Sequence[Try]) -> Usage | None:
    """The input is the first request's, since that is how full the client's context is."""
    answers = [it.outcome.answer for it in later]
    known = usage or next((answer.usage for answer in answers if answer.usage), None)
    if known is None:
        return None
    spent = sum(_output_in(answer.usage) or estimate_output(answer) for answer in answers)
    return replace(known, output=_output_in(usage) + spent)


def _output_in(usage: Usage | None) -> int:
    return (usage.output or 0) if usage else 0


def _lacks_usage(client: ClientRequest, engine: EngineInfo, first: Try) -> bool:
    outcome = first.outcome
    usage = outcome.answer.usage
    if not (client.info.wants_usage and client.context.allows(Repair.USAGE)):
        return False
    if outcome.ending is Ending.HUNG_UP or first.was_rescued:
        return True
    if usage and usage.output is not None:
        return False
    return not outcome.is_native or BACKENDS[engine.kind].omits_stream_usage


def _counted_usage(client: ClientRequest, engine: EngineInfo, outcome: Outcome) -> Asking[Usage]:
    backend = BACKENDS[engine.kind]
    model = client.info.model
    known = outcome.answer.usage or Usage()
    prompt_tokens = known.input
    if not prompt_tokens and backend.can_count and client.has_chat_form:
        chat = mended_chat(client, engine, outcome.adjustments._replace(resumption=None), {}, streams=False)
        prompt_tokens = yield from backend.count_prompt(chat.value, engine)
    elif not prompt_tokens and (prompt := as_text(client.value.get("prompt"))):
        prompt_tokens = yield from backend.count_text(model, prompt)
    text = written_text(outcome.answer)
    output_tokens = (yield from backend.count_text(model, text)) if text else None
    client.context.count(Repair.USAGE)
    prompt_tokens = prompt_tokens or estimate(outcome.request.body)
    return Usage(prompt_tokens, output_tokens or estimate_output(outcome.answer), known.cached)


def _fail(client: ClientRequest, engine: EngineInfo, outcome: Outcome, reply: Reply) -> None:
    context = client.context
    failure = outcome.failure
    assert failure
    if outcome.ending in (Ending.BROKE_OFF, Ending.EMPTY) and context.allows(Repair.BROKEN_STREAM):
        context.count(Repair.BROKEN_STREAM)
    outcome.answer.abandon()
    held = outcome.answer.held
    overflow = overflow_in(failure) if failure.culprit == "engine" and context.allows(Repair.OVERFLOW) else None
    if overflow and not _is_as_agents_need_it(failure, outcome, reply):
        context.count(Repair.OVERFLOW)
        size = overflow.context or outcome.request.context_size or engine.context_size
        reply.fail(overflow_failure(overflow._replace(context=size), failure.message), held)
    elif outcome.is_native and outcome.ending is Ending.REFUSED:
        reply.fail(failure, held, refusal=Whole(outcome.status, outcome.body or b"", is_engines=True))
    else:
        reply.fail(failure, held, outcome.error_event)


def _is_as_agents_need_it(overflow: Failure, outcome: Outcome, reply: Reply) -> bool:
    is_own_400 = outcome.is_native and outcome.ending is Ending.REFUSED and outcome.status == 400
    has_the_words = overflow.code == CODE and "maximum context length is" in overflow.message
    return is_own_400 and has_the_words and reply.api.errors_have_codes
