"""Judges a finished turn: whether it is of no use to the client, and why."""

import re
from enum import Enum, auto
from typing import NamedTuple

from proxy.backends.errors import says_parser_failed
from proxy.backends.overflow import overflow_in
from proxy.exchange.outcome import Outcome
from proxy.exchange.recoveries.death import has_died
from proxy.repairs.answer import Answer
from proxy.repairs.calls.calls import WholeCall
from proxy.repairs.calls.same_act import Act
from proxy.repairs.calls.schemas import violation
from proxy.repairs.names import Repair
from proxy.repairs.request_info import RequestInfo
from proxy.repairs.text.channels import FailedCall
from proxy.repairs.turn import Turn
from proxy.wire import codec

_NAME_IN_MARKUP = re.compile(r"""\b(?:name|function|tool)["']?\s*[:=]\s*["']?([\w.\-/:]{1,256})""")
_FAILING_STATUSES = (400, 422, 500, 502)


class Kind(Enum):
    FAILED_CALLS = auto()  # markup whose arguments can't be read, or whose tool is not offered
    WRONG_ARGUMENTS = auto()  # of a strict tool
    FORBIDDEN_CALLS = auto()  # by `tool_choice`
    NO_CALL = auto()  # though `tool_choice` demands one
    WRONG_JSON = auto()
    NOTHING = auto()  # it is empty, only reasoning, or a call with no name to be read
    LOOP = auto()
    ENGINE_FAILED = auto()  # on what the model wrote, in words that say so
    ENGINE_ERROR = auto()  # in words that we don't know


_OF_THE_CONTRACT = (Kind.WRONG_ARGUMENTS, Kind.FORBIDDEN_CALLS, Kind.NO_CALL, Kind.WRONG_JSON)


class Fault(NamedTuple):
    kind: Kind
    acts: tuple[Act, ...] = ()  # what the failed markup meant
    calls: tuple[WholeCall, ...] = ()  # that are wrong
    problem: str = ""  # with the JSON

    @property
    def repair(self) -> Repair:
        return Repair.CONTRACT if self.kind in _OF_THE_CONTRACT else Repair.SECOND_TRY


def fault_in_turn(outcome: Outcome) -> Fault | None:
    """A plain answer is never one."""
    request = outcome.context.request
    turn = outcome.answer.sole_turn
    if turn is None:
        return None
    has_other_output = turn.has_other_output or outcome.has_other_output
    is_empty = not (turn.has_content or turn.has_calls or has_other_output)
    if is_empty and turn.is_looping:
        return Fault(Kind.LOOP)
    if not turn.ended_itself:
        return None
    if turn.has_calls:
        return _fault_in_calls(turn, request)
    acts = failed_acts(turn, request)
    meant_a_call = bool(acts) and all(act.name in request.callable for act in acts)
    if request.must_call and not (has_other_output or meant_a_call):
        return Fault(Kind.NO_CALL, acts)
    if turn.failed_calls:
        return Fault(Kind.FAILED_CALLS, acts) if acts else Fault(Kind.NOTHING)
    is_whole_text = not (request.stream or request.continues or has_other_output)
    if request.wants_json and is_whole_text:
        return _fault_in_json(outcome.answer, request)
    if is_empty and not (request.continues or request.has_stop_sequences):
        return Fault(Kind.NOTHING)
    return None


def fault_in_failure(outcome: Outcome, *, is_local: bool) -> Fault | None:
    """Tell whether the engine may have failed on what the model wrote, which another sample may avoid."""
    failure = outcome.failure
    assert failure
    request = outcome.context.request
    if not (request.tools and failure.quotes_engine) or any(turn.has_calls for turn in outcome.answer.turns.values()):
        return None
    if says_parser_failed(failure):
        return Fault(Kind.ENGINE_FAILED)
    has_known_cause = overflow_in(failure) or has_died(outcome)
    if has_known_cause or not is_local or failure.status not in _FAILING_STATUSES:
        return None
    return Fault(Kind.ENGINE_ERROR)


def problem_with(call: WholeCall, request: RequestInfo) -> str | None:
    """Say how a call breaks its strict tool's schema."""
    if call.is_custom or call.name not in request.strict_tools:
        return None
    arguments = codec.object_in(call.arguments)
    return "they are no JSON object" if arguments is None else violation(arguments, request.tools[call.name])


def is_forbidden(call: WholeCall, request: RequestInfo) -> bool:
    return not call.is_custom and call.name not in request.callable and request.must_check(call.name)


def act_of(call: WholeCall) -> Act:
    return Act(call.name, codec.object_in(call.arguments), call.arguments)


def failed_acts(turn: Turn, request: RequestInfo) -> tuple[Act, ...]:
    """Return what the markup at the end of the turn meant, as far as it names a tool."""
    acts = []
    for failed in turn.failed_calls:
        if not failed.is_closer and (name := _name_of(failed, request)):
            acts.append(Act(name, codec.object_in(failed.arguments or ""), failed.raw))
    return tuple(acts)


def _name_of(failed: FailedCall, request: RequestInfo) -> str | None:
    """The grammar may have given up before it came to the name."""
    if failed.name:
        return failed.name
    if written := _NAME_IN_MARKUP.search(failed.raw):
        return request.offered_name(written[1])
    words = re.findall(r"[\w.\-]+", failed.raw)
    return next((word for word in words if word in request.tools), None)


def _fault_in_calls(turn: Turn, request: RequestInfo) -> Fault | None:
    if forbidden := tuple(call for call in turn.whole_calls if is_forbidden(call, request)):
        return Fault(Kind.FORBIDDEN_CALLS, calls=forbidden)
    if wrong := tuple(call for call in turn.whole_calls if problem_with(call, request)):
        return Fault(Kind.WRONG_ARGUMENTS, calls=wrong)
    return None


def _fault_in_json(answer: Answer, request: RequestInfo) -> Fault | None:
    text = answer.held_text
    problem = violation(codec.loads(text), request.json_schema) if codec.is_json(text) else "it is not JSON"
    return Fault(Kind.WRONG_JSON, problem=problem) if problem else None
