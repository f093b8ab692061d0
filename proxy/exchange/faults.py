"""Judges a finished turn: whether it is of no use to the client, and what to tell the model if so."""

from dataclasses import dataclass, field

from proxy.repairs.answer import Answer
from proxy.repairs.calls.calls import WholeCall
from proxy.repairs.calls.schemas import violation
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.repairs.pieces import Text
from proxy.repairs.request_info import RequestInfo
from proxy.repairs.turn import Turn
from proxy.wire import codec

_MOST_NAMES = 64
_LONGEST_DETAIL = 300


@dataclass(frozen=True)
class Fault:
    repair: Repair
    complaint: str  # for the model
    needs: str = "anything"  # or "call", or "json"
    wrong_calls: list[WholeCall] = field(default_factory=list)


UNREADABLE_CALL = "Your tool call could not be parsed. Make the call again, in exactly the required format."
PARSER_FAILED = Fault(Repair.SECOND_TRY, UNREADABLE_CALL)


def fault_in(answer: Answer, context: Context, *, has_other_output: bool) -> Fault | None:
    """A plain answer is never one."""
    request, turn = context.request, answer.turns[0]
    if turn.has_content and not (turn.calls.count or turn.failed_call or request.must_call or request.wants_json):
        return None
    is_empty = not (turn.has_content or turn.calls.count or turn.has_other_output or has_other_output)
    if is_empty and turn.repetition.is_looping:
        fault = Fault(Repair.SECOND_TRY, "You were going round in circles. Think briefly, and then give your answer.")
    elif not turn.ended_itself:
        return None
    elif broken := _broken_contract(answer, request, is_empty=is_empty):
        fault = broken
    elif turn.failed_call and not turn.calls.count:
        fault = Fault(Repair.SECOND_TRY, _about_failed_call(turn, request), "call")
    elif is_empty and not (request.continues or request.has_stop_sequences):
        action = "Answer now, or call a tool." if request.callable else "Give your answer now."
        fault = Fault(Repair.SECOND_TRY, f"Your last turn held no answer. {action}")
    else:
        return None
    return fault if context.allows(fault.repair) else None


def content_of(answer: Answer) -> str:
    return "".join(piece.text for batch in answer.held for piece in batch if type(piece) is Text)


def _broken_contract(answer: Answer, request: RequestInfo, *, is_empty: bool) -> Fault | None:
    turn = answer.turns[0]
    complaints = {call: complaint for call in turn.calls.delivered if (complaint := _about_call(call, request))}
    if complaints:
        needs = "call" if request.callable else "anything"
        return Fault(Repair.CONTRACT, " ".join(dict.fromkeys(complaints.values())), needs, list(complaints))
    if request.must_call and not turn.calls.count:
        about = (
            _about_failed_call(turn, request) if turn.failed_call else f"You must call a tool now: {_names(request)}."
        )
        return Fault(Repair.CONTRACT, about, "call")
    if request.json_schema is None or request.stream or request.continues or turn.calls.count:
        return None
    if not (turn.has_content or is_empty):
        return None
    text = content_of(answer)
    problem = violation(codec.loads_fast(text), request.json_schema) if codec.is_json(text) else "it is not JSON"
    complaint = f"Your answer does not fit the required JSON format: {problem:.{_LONGEST_DETAIL}}. " if problem else ""
    return Fault(Repair.CONTRACT, f"{complaint}Answer with that JSON alone.", "json") if problem else None


def _about_call(call: WholeCall, request: RequestInfo) -> str | None:
    if not request.has_say_in(call.name):
        return None
    if call.name not in request.callable:
        instead = f"Call this instead: {_names(request)}." if request.callable else "Answer without a tool."
        return f"You may not call {call.name:.{_LONGEST_DETAIL}} now. {instead}"
    arguments = codec.object_in(call.arguments)
    problem = "they are no JSON object" if arguments is None else violation(arguments, request.tools[call.name])
    return problem and f"The arguments for {call.name} are wrong: {problem:.{_LONGEST_DETAIL}}. Make that call again."


def _about_failed_call(turn: Turn, request: RequestInfo) -> str:
    if turn.failed_call and (name := turn.failed_call.name):
        return f"There is no tool {name:.{_LONGEST_DETAIL}}. Call the one of these that fits: {_names(request)}."
    return UNREADABLE_CALL


def _names(request: RequestInfo) -> str:
    return ", ".join(list(request.callable)[:_MOST_NAMES]) + ", and more" * (len(request.callable) > _MOST_NAMES)
