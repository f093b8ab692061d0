"""Asks the model again, and takes from its new answer only what the first one lacked."""

from collections.abc import Iterator

from proxy.exchange.engine_info import ENGINES, Asking, EngineInfo, Question
from proxy.exchange.faults import Fault
from proxy.protocols.apis import RESPONSES, Api
from proxy.repairs.answer import Answer, Batch
from proxy.repairs.calls.calls import WholeCall
from proxy.repairs.context import Context
from proxy.repairs.pieces import Arguments, CallEnd, CallStart, Emptied, Finish, Piece, Text
from proxy.repairs.request.tools_as_text import call_as_text
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_object

_DEFINITIONS = ("$defs", "definitions")


def with_complaint(request: JsonObject, api: Api, answer: Answer, fault: Fault) -> JsonObject:
    """Append the turn and what was wrong with it. As plain messages, they pass every template."""
    turn = answer.turns.get(0)
    said = (turn.content.received or "") if turn and (turn.has_content or turn.calls.count) else ""
    if turn and (end := turn.content.state.ended_at) is not None:
        said = said[:end]
    native = turn.calls.delivered if turn and turn.calls.has_native else []
    said = "\n".join([said, *(call_as_text(call.name, call.arguments) for call in native)]).strip()
    added: list[JsonObject] = [{"role": "user", "content": fault.complaint}]
    if api is RESPONSES:
        earlier = request.get("input") or []
        earlier = earlier if isinstance(earlier, list) else [{"role": "user", "content": earlier}]
        own = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said}]}
        return request | {"input": [*earlier, *([own] if said else []), *added]}
    return request | {
        "messages": [*request["messages"], *([{"role": "assistant", "content": said}] if said else []), *added]
    }


def constraint_for(fault: Fault, request: RequestInfo, engine: EngineInfo) -> JsonObject | None:
    """Return chat fields that make the engine keep the request's contract.

    Engines ignore `tool_choice` or need a parser for it, but all can keep to a JSON schema, and an answer that is
    nothing but JSON calls is read as calls.
    """
    if engine.kind not in ENGINES or fault.needs == "anything" or (fault.needs == "call" and request.wants_json):
        return None
    if fault.needs == "json":
        return _json_format(request.json_schema or {"type": "object"})
    if not (request.must_call or request.restricts_calls or request.strict_tools):
        return None
    names = [call.name for call in fault.wrong_calls]
    names = list(dict.fromkeys(names)) if names and set(names) <= request.callable.keys() else list(request.callable)
    calls = [_call_schema(name, request.tools[name]) for name in names]
    schema: JsonObject = calls[0] if len(calls) == 1 else {"anyOf": calls}
    if (count := len(fault.wrong_calls)) > 1:
        schema = {"type": "array", "items": schema, "minItems": 1, "maxItems": count}
    for key in _DEFINITIONS:  # references start at the root
        if found := {name: it for tool in names for name, it in as_object(request.tools[tool].get(key)).items()}:
            schema[key] = found
    return _json_format(schema) | {"tool_choice": "none"}


def as_grammar(fields: JsonObject) -> Asking[JsonObject]:
    """Without its chat parser, llama-server ignores a response format. It still keeps to a grammar, and writes one."""
    schema, name = fields["response_format"]["json_schema"]["schema"], "generation_settings/grammar"
    answer = yield Question(
        "/completion", {"prompt": " ", "n_predict": 0, "json_schema": schema, "response_fields": [name]}
    )
    return {"grammar": answer[name], "tool_choice": "none", "response_format": None} if answer.get(name) else fields


def is_cure(fault: Fault, first: Answer, second: Answer) -> bool:
    """`second` has no fault of its own. It may also be the model's word that no tool fits, unless a call is owed."""
    turn = second.turns[0]
    if not turn.ended_itself or second.reasons[0] not in ("stop", "tool_calls"):
        return False
    if fault.wrong_calls and fault.needs == "call":
        return bool(_new_calls(fault, first, second))
    return bool(turn.calls.count) or (turn.has_content and not turn.failed_call)


def splice(fault: Fault, first: Answer, second: Answer, context: Context) -> None:
    """Take what was wrong out of the first answer's held pieces, and put in what the second has in its place."""
    turn = first.turns[0]
    starts = (
        {it.index: it for batch in first.held for it in batch if type(it) is CallStart} if fault.wrong_calls else {}
    )
    _take_out(first.held, fault, starts)
    calls = [
        (starts[it.index].id, it) for it in turn.calls.delivered if it.index in starts and it not in fault.wrong_calls
    ]
    calls += [(first.ids.new(it.name, context.profile.dialect.ids), it) for it in _new_calls(fault, first, second)]
    markup = turn.failed_call.raw if turn.failed_call else ""
    start = (turn.content.received or "").rfind(markup)
    context.count_at(fault.repair, "content", start, start + len(markup))
    added: Batch = []
    if not (calls and turn.has_content):
        texts = [
            piece.text for batch in second.held for piece in batch if type(piece) is Text and not piece.is_failed_call
        ]
        added += [Text("".join(texts))] if "".join(texts).strip() else []
    first_index = turn.calls.count - len(starts)
    for index, (call_id, call) in enumerate(calls, first_index):
        added += [CallStart(index, call_id, call.name), Arguments(index, call.arguments), CallEnd(index)]
    turn.calls.delivered[first_index:] = [call for _, call in calls]
    for batch in first.held:
        for piece in batch:
            if type(piece) is Finish:
                piece.reason, piece.verbatim = "tool_calls" if calls or first_index else "stop", False
                first.put_before(piece, batch, added)
                first.reasons[0] = piece.reason
                return


def _new_calls(fault: Fault, first: Answer, second: Answer) -> list[WholeCall]:
    kept = {
        call.identity for turn in first.turns.values() for call in turn.calls.delivered if call not in fault.wrong_calls
    }
    return [call for call in second.turns[0].calls.delivered if call.identity not in kept]


def _take_out(held: list[Batch], fault: Fault, calls: dict[int, CallStart]) -> None:
    ends_in_markup = True
    for batch, place, piece in _backwards(held):
        if type(piece) is Text:
            ends_in_markup &= piece.is_failed_call or not piece.text.strip()
            is_wrong = fault.needs == "json" or (ends_in_markup and piece.is_failed_call)
        else:
            is_wrong = isinstance(piece, CallStart | Arguments | CallEnd) and piece.index in calls
        if is_wrong:
            batch[place] = Emptied(piece.choice, piece.event, piece.block)


def _backwards(held: list[Batch]) -> Iterator[tuple[Batch, int, Piece]]:
    for batch in reversed(held):
        for place in reversed(range(len(batch))):
            yield batch, place, batch[place]


def _call_schema(name: str, parameters: JsonObject) -> JsonObject:
    arguments = {key: value for key, value in parameters.items() if key not in _DEFINITIONS} or {"type": "object"}
    properties = {"name": {"const": name}, "arguments": arguments}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _json_format(schema: JsonObject) -> JsonObject:
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}}
