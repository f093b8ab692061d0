"""What the client may get from later tries: only what the first one lacked, and never another act."""

from collections.abc import Sequence
from typing import NamedTuple

from proxy.exchange.client_request import ClientRequest
from proxy.exchange.second_tries.faults import Fault, Kind, act_of, is_forbidden, problem_with
from proxy.exchange.tries import Try
from proxy.repairs.calls.calls import WholeCall
from proxy.repairs.calls.same_act import Act, is_equal, is_same_act
from proxy.repairs.replacement import Replacement
from proxy.repairs.request.history import arguments_of
from proxy.repairs.request_info import RequestInfo
from proxy.repairs.turn import Turn
from proxy.wire import codec
from proxy.wire.codec import as_object, as_objects


class Cure(NamedTuple):
    replacement: Replacement
    source: Try
    is_whole: bool = True  # else some wrong calls stay as they were


def cure_in(client: ClientRequest, tries: Sequence[Try]) -> Cure | None:
    first, *later = tries
    fault = first.fault
    usable = [it for it in later if _is_finished(it)]
    if fault is None or not usable:
        return None
    if fault.kind is Kind.WRONG_ARGUMENTS:
        return _corrected_arguments(client.info, first, usable)
    second = usable[-1]
    if fault.kind is Kind.FAILED_CALLS:
        replacement = _in_place_of_markup(client.info, fault, _turn_of(second))
    elif second.fault:
        return None
    elif fault.kind is Kind.FORBIDDEN_CALLS:
        replacement = _without_forbidden_calls(client.info, first, second)
    else:
        replacement = _whatever_was_missing(client, first, second)
    return Cure(replacement, second) if replacement else None


def _is_finished(later: Try) -> bool:
    turn = later.outcome.answer.sole_turn
    if later.has_failed or turn is None:
        return False
    return turn.ended_itself and later.outcome.answer.reasons[0] in ("stop", "tool_calls")


def _turn_of(settled: Try) -> Turn:
    return settled.outcome.answer.turns[0]


def _in_place_of_markup(request: RequestInfo, fault: Fault, second: Turn) -> Replacement | None:
    """All or none: a later call may rely on an earlier one."""
    found = _same_acts(request, dict(enumerate(fault.acts)), second.whole_calls)
    if len(found) < len(fault.acts):
        return None
    return Replacement(drops_failed_calls=True, calls=[found[place] for place in sorted(found)])


def _corrected_arguments(request: RequestInfo, first: Try, later: list[Try]) -> Cure | None:
    assert first.fault
    calls = _turn_of(first).whole_calls
    wrong = {call.index: act_of(call) for call in first.fault.calls}
    settled = [call for call in calls if call.index not in wrong]
    arguments: dict[int, str] = {}
    for second in later:
        open_places = {index: act for index, act in wrong.items() if index not in arguments}
        written = _turn_of(second).whole_calls
        if len(written) == len(calls):  # it has written the whole turn again
            written = [written[index] for index in open_places]
        known = {call.identity for call in settled}
        found = _same_acts(request, open_places, [call for call in written if call.identity not in known])
        found = {index: call for index, call in found.items() if call.name == wrong[index].name}
        arguments |= {index: call.arguments for index, call in found.items()}
        settled += found.values()
    if not arguments:
        return None
    return Cure(Replacement(arguments), later[-1], is_whole=len(arguments) == len(wrong))


def _same_acts(request: RequestInfo, acts: dict[int, Act], written: list[WholeCall]) -> dict[int, WholeCall]:
    """Return the new call for each place that has one. Where several would fit a place, none is known to."""

    def fits(act: Act, call: WholeCall) -> bool:
        if call.name not in request.callable or problem_with(call, request):
            return False
        return is_same_act(act, act_of(call), request.tools[call.name], is_strict=call.name in request.strict_tools)

    if len(written) == len(acts) and all(map(fits, acts.values(), written)):
        return dict(zip(acts, written, strict=True))
    found: dict[int, WholeCall] = {}
    for place, act in acts.items():
        fitting = [call for call in written if call not in found.values() and fits(act, call)]
        if len({call.identity for call in fitting}) == 1:
            found[place] = fitting[0]
    return found


def _without_forbidden_calls(request: RequestInfo, first: Try, second: Try) -> Replacement | None:
    calls = _turn_of(first).whole_calls
    dropped = frozenset(call.index for call in calls if is_forbidden(call, request))
    allowed = [call for call in calls if call.index not in dropped]
    written = _turn_of(second).whole_calls
    if allowed:
        # They may have relied on a forbidden one, so they stand only if the model makes them again without it.
        is_confirmed = [call.identity for call in written] == [call.identity for call in allowed]
        return Replacement(dropped_calls=dropped) if is_confirmed else None
    if request.must_call:
        return Replacement(dropped_calls=dropped, calls=written, items=_items_of(first, second))
    return None if written else Replacement(dropped_calls=dropped, text=second.outcome.answer.held_text)


def _whatever_was_missing(client: ClientRequest, first: Try, second: Try) -> Replacement | None:
    assert first.fault
    turn = _turn_of(second)
    text = second.outcome.answer.held_text
    if first.fault.kind is Kind.WRONG_JSON:
        return None if turn.has_calls else Replacement(drops_text=True, text=text)
    items = _items_of(first, second)
    acts = bool(turn.has_calls or items)
    if first.fault.kind is not Kind.NO_CALL and acts and _repeats_last_call(client, turn):
        return None
    first_turn = first.outcome.answer.sole_turn
    has_spoken = first_turn is not None and _has_prose(first_turn)
    if has_spoken and first.has_failed and not acts:
        return None  # the client has the beginning of another text
    if not (acts or text.strip()):
        return None
    if (acts and has_spoken) or not text.strip():
        text = ""
    return Replacement(drops_failed_calls=True, text=text, calls=turn.whole_calls, items=items)


def _has_prose(turn: Turn) -> bool:
    markup = "".join(failed.raw for failed in turn.failed_calls)
    return turn.has_content and "".join(turn.content_before_end.split()) != "".join(markup.split())


def _items_of(first: Try, second: Try) -> list[codec.JsonObject]:
    is_in_clients_protocol = first.outcome.is_native and second.outcome.request.api is first.outcome.request.api
    return _turn_of(second).other_items if is_in_clients_protocol else []


def _repeats_last_call(client: ClientRequest, turn: Turn) -> bool:
    """Its result is in the history, so it has been run."""
    if not client.info.after_tool_result:
        return False
    if not client.has_chat_form or turn.other_items:
        return True  # it can't be told
    messages = as_objects(client.chat_form.value["messages"])
    turns = [message for message in messages if message.get("role") == "assistant"]
    for call in turn.whole_calls:
        was_made = [_holds_call(earlier, call) for earlier in turns[-2:]]
        # Where the model repeats it unasked, one more repeat is not our doing.
        is_polling = was_made == [True, True] and not call.is_custom
        if was_made and was_made[-1] and not is_polling:
            return True
    return False


def _holds_call(message: codec.JsonObject, call: WholeCall) -> bool:
    for earlier in as_objects(message.get("tool_calls")):
        name = as_object(earlier.get("function") or earlier.get("custom")).get("name")
        arguments = codec.object_in(arguments_of(earlier))
        if call.name == name and (call.is_custom or is_equal(codec.object_in(call.arguments), arguments)):
            return True
    return False
