"""The JSON schema that keeps a second try to the client's contract.

Engines ignore `tool_choice` or need a parser for it, but they can keep to a schema, and an answer that is nothing but
JSON calls is read as calls.
"""

from proxy.exchange.second_tries.faults import Fault, Kind
from proxy.repairs.request_info import RequestInfo
from proxy.wire.codec import JsonObject, as_object

_DEFINITIONS = ("$defs", "definitions")


def schema_for(fault: Fault, request: RequestInfo) -> JsonObject | None:
    if fault.kind is Kind.WRONG_JSON:
        return request.json_schema or {"type": "object"}
    if request.wants_json:
        return None  # its answer would be read as the requested JSON, and not as a call
    if fault.kind is Kind.WRONG_ARGUMENTS:
        return _calls_to([call.name for call in fault.calls], request, count=len(fault.calls))
    if fault.kind is Kind.FAILED_CALLS and request.must_call:
        return _calls_to([act.name for act in fault.acts], request, count=len(fault.acts))
    return _calls_to(list(request.callable), request, count=1) if request.must_call else None


def _calls_to(names: list[str], request: RequestInfo, *, count: int) -> JsonObject:
    tools = {name: request.tools[name] for name in names}
    calls = [_call(name, parameters) for name, parameters in tools.items()]
    schema: JsonObject = calls[0] if len(calls) == 1 else {"anyOf": calls}
    if count > 1:
        schema = {"type": "array", "items": schema, "minItems": count, "maxItems": count}
    for key in _DEFINITIONS:  # references start at the root
        definitions = {name: it for tool in tools.values() for name, it in as_object(tool.get(key)).items()}
        if definitions:
            schema[key] = definitions
    return schema


def _call(name: str, parameters: JsonObject) -> JsonObject:
    arguments = {key: value for key, value in parameters.items() if key not in _DEFINITIONS}
    properties = {"name": {"const": name}, "arguments": arguments or {"type": "object"}}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
