"""How to ask again. A small model does what it is told, so our words name no act but its own, and leave a way out."""

from collections.abc import Sequence

from proxy.backends.backend import Prefill
from proxy.backends.engine_info import EngineInfo
from proxy.backends.questions import Asking
from proxy.backends.registry import BACKENDS
from proxy.exchange.adjustments import Adjustments
from proxy.exchange.client_request import ClientRequest
from proxy.exchange.outcome import Ending
from proxy.exchange.recoveries.death import may_send_again, reasoning_tags
from proxy.exchange.second_tries.constraints import schema_for
from proxy.exchange.second_tries.cures import cure_in
from proxy.exchange.second_tries.faults import Fault, Kind, problem_with
from proxy.exchange.tries import Try
from proxy.repairs.calls.same_act import Act, is_same_tool
from proxy.repairs.request.feedback import Feedback
from proxy.repairs.request.tools_as_text import call_as_text
from proxy.repairs.request_info import RequestInfo
from proxy.repairs.turn import Turn

_MOST_NAMES = 64
_LONGEST_DETAIL = 300
_WAY_OUT = "Otherwise, say so."
_GOING_IN_CIRCLES = "Your reasoning was repeating itself. Finish your turn without going over it again."
_WORDLESS = (Kind.NOTHING, Kind.LOOP, Kind.ENGINE_FAILED, Kind.ENGINE_ERROR)


def after_useless_turn(client: ClientRequest, engine: EngineInfo, tries: Sequence[Try]) -> Asking[Adjustments | None]:
    first = tries[0]
    last = tries[-1]
    fault = first.fault
    if fault is None or not client.context.allows(fault.repair) or not may_send_again(client, first.outcome):
        return None
    if len(tries) > _most_tries(client, fault):
        return None
    cure = cure_in(client, tries)
    if cure and cure.is_whole:
        return None
    base = last.outcome.adjustments.for_new_try()
    if last is not first and not _may_go_on_after(last):
        was_constraint_refused = last.outcome.ending is Ending.REFUSED and last.outcome.adjustments.constraint
        return base if was_constraint_refused else None
    if fault.kind in _WORDLESS:
        return _without_words(client, engine, last, base)
    complaint = _complaint(fault, client.info)
    if complaint is None:
        return None
    feedback = Feedback(_as_written(last.outcome.answer.sole_turn), complaint)
    adjustments = base._replace(feedback=(*base.feedback, feedback))
    backend = BACKENDS[engine.kind]
    schema = schema_for(fault, client.info) if backend.can_constrain and client.has_chat_form else None
    if schema is None or not _may_constrain(fault, tries):
        return adjustments
    constraint = yield from backend.constraint(schema, was_ignored=last is not first)
    if fault.kind is not Kind.WRONG_JSON:
        # The call comes as JSON text, which the engine must not parse.
        constraint = constraint | {"tool_choice": "none"}
    return adjustments._replace(constraint=constraint)


def _most_tries(client: ClientRequest, fault: Fault) -> int:
    """After a tool's result, silence is often all that the model has to say."""
    is_after_result = fault.kind in (Kind.NOTHING, Kind.ENGINE_FAILED) and client.info.after_tool_result
    return 1 if is_after_result or fault.kind is Kind.ENGINE_ERROR else client.profile.retries


def _may_go_on_after(later: Try) -> bool:
    if later.has_failed:
        return later.fault is not None and later.fault.kind is Kind.ENGINE_FAILED
    turn = later.outcome.answer.sole_turn
    return turn is not None and (turn.ended_itself or turn.is_looping)


def _may_constrain(fault: Fault, tries: Sequence[Try]) -> bool:
    """A constraint leaves no way out. For a strict tool, the model must first have shown that it wants the call."""
    if any(it.has_failed and it.outcome.adjustments.constraint for it in tries):
        return False
    if fault.kind is not Kind.WRONG_ARGUMENTS:
        return True
    turn = tries[-1].outcome.answer.sole_turn
    return len(tries) > 1 and turn is not None and turn.has_calls


def _without_words(client: ClientRequest, engine: EngineInfo, last: Try, base: Adjustments) -> Adjustments | None:
    turn = last.outcome.answer.sole_turn
    is_looping = turn is not None and turn.is_looping
    if client.can_differ and not is_looping:
        return base
    if not last.has_failed and (prefill := _after_reasoning(client, engine, turn)):
        return base._replace(prefill=prefill)
    if is_looping:
        return base._replace(feedback=(*base.feedback, Feedback("", _GOING_IN_CIRCLES)))
    return None


def _after_reasoning(client: ClientRequest, engine: EngineInfo, turn: Turn | None) -> Prefill | None:
    """Return the turn's reasoning, closed, for the model to go on from."""
    can_go_on = engine.continuation != "none" and client.has_chat_form
    if turn is None or turn.has_content or not can_go_on:
        return None
    tags = reasoning_tags(client)
    if reasoning := turn.written_reasoning:
        return Prefill("\n", reasoning, tags.open[0])
    if turn.is_reasoning and turn.content_before_end.strip():
        return Prefill(f"{turn.content_before_end}\n{tags.close[0]}\n\n")
    return None


def _complaint(fault: Fault, request: RequestInfo) -> str | None:
    """Return None where no answer could be accepted."""
    match fault.kind:
        case Kind.FAILED_CALLS:
            about_each = [_about_failed_call(act, request) for act in fault.acts]
            return None if "" in about_each else " ".join([*dict.fromkeys(about_each), _WAY_OUT])
        case Kind.WRONG_ARGUMENTS:
            problems = [f"{it.name}: {problem_with(it, request):.{_LONGEST_DETAIL}}" for it in fault.calls]
            return (
                f"Nothing was run, since these arguments are wrong. {'. '.join(dict.fromkeys(problems))}. "
                f"If you can correct that, write each such call again, and keep its other values. {_WAY_OUT}"
            )
        case Kind.WRONG_JSON:
            problem = f"{fault.problem:.{_LONGEST_DETAIL}}"
            return f"Your answer does not fit the required JSON format: {problem}. Answer with that JSON alone."
        case _ if request.must_call:
            return f"You must call a tool now, and only one of these: {_listed(request)}."
    names = ", ".join(dict.fromkeys(f"{call.name:.{_LONGEST_DETAIL}}" for call in fault.calls))
    return f"Nothing was run, since {names} can't be called now. Give your answer without it."


def _about_failed_call(act: Act, request: RequestInfo) -> str:
    names = [name for name in request.callable if is_same_tool(act.name, name)]
    if not names:
        return ""
    if act.name in names:
        return (
            f"Your call to {act.name} could not be parsed, so nothing was run. "
            "If you still want it, write the very same call again, in exactly the required format."
        )
    return (
        f"There is no tool {act.name:.{_LONGEST_DETAIL}}, so nothing was run. "
        f"If you meant {' or '.join(names)}, write the call again under that name, with the same values."
    )


def _as_written(turn: Turn | None) -> str:
    if turn is None or not (turn.has_content or turn.has_calls):
        return ""
    native = turn.whole_calls if turn.has_native_calls else []
    return "\n".join([turn.content_before_end, *(call_as_text(it.name, it.arguments) for it in native)]).strip()


def _listed(request: RequestInfo) -> str:
    names = list(request.callable)
    return ", ".join(names[:_MOST_NAMES]) + (", and more" if len(names) > _MOST_NAMES else "")
