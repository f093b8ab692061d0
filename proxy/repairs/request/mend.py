"""All request repairs, in their order. None changes the request that it is given."""

from collections.abc import Callable, Container
from typing import NamedTuple

from proxy.repairs.names import Repair
from proxy.repairs.request.fields import mend_fields
from proxy.repairs.request.history import mend_arguments, mend_ids
from proxy.repairs.request.late_tools import move_late_tools
from proxy.repairs.request.limitations import Limitations, Quirk
from proxy.repairs.request.roles import Messages, mend_content, mend_role_order, mend_system_messages
from proxy.repairs.request.tool_schemas import mend_tool_schemas
from proxy.repairs.request.tools_as_text import write_tools_as_text
from proxy.wire.codec import JsonObject

Mender = Callable[[JsonObject, Limitations], JsonObject]


class _RequestRepair(NamedTuple):
    name: Repair
    mend: Mender
    quirks: tuple[Quirk, ...] = ()  # those that call for it; with none, any limitation may


def _on_messages(mend: Callable[[Messages, Limitations], Messages]) -> Mender:
    return lambda request, limitations: request | {"messages": mend(request["messages"], limitations)}


SYSTEM_QUIRKS = (Quirk.NO_DEVELOPER_ROLE, Quirk.ONE_SYSTEM_MESSAGE, Quirk.NO_LATE_SYSTEM)
_ORDER_QUIRKS = (
    Quirk.ALTERNATES,
    Quirk.NO_USER_AFTER_RESULT,
    Quirk.NEEDS_USER,
    Quirk.NO_TEXT_BESIDE_CALLS,
    Quirk.ONE_CALL_A_TURN,
)
_REPAIRS = (
    _RequestRepair(Repair.LATE_TOOL, move_late_tools, (Quirk.NO_TOOLS,)),
    _RequestRepair(Repair.TOOLS_AS_TEXT, write_tools_as_text, (Quirk.NO_TOOLS, Quirk.NO_TOOL_HISTORY)),
    _RequestRepair(Repair.HISTORY_ARGUMENTS, _on_messages(mend_arguments), (Quirk.PARSES_ARGUMENTS,)),
    _RequestRepair(Repair.SYSTEM_MESSAGES, _on_messages(mend_system_messages), (*SYSTEM_QUIRKS, Quirk.NO_SYSTEM)),
    _RequestRepair(Repair.ROLE_ORDER, _on_messages(mend_role_order), _ORDER_QUIRKS),
    _RequestRepair(Repair.HISTORY_IDS, _on_messages(mend_ids), (Quirk.NINE_CHARACTER_IDS,)),
    _RequestRepair(Repair.REFUSED_FIELD, _on_messages(mend_content), (Quirk.NO_NULL_CONTENT, Quirk.NO_TEXT_PARTS)),
    _RequestRepair(Repair.REFUSED_FIELD, mend_tool_schemas),
    _RequestRepair(Repair.REFUSED_FIELD, mend_fields),
)


def mend_request(
    request: JsonObject, limitations: Limitations, off: Container[Repair] = ()
) -> tuple[JsonObject, list[Repair]]:
    """Return the chat request as the engine takes it, and the repairs that made it so."""
    made: list[Repair] = []
    if not (limitations and has_messages(request)):
        return request, made
    for name, mend, quirks in _REPAIRS:
        if name is Repair.LATE_TOOL and Repair.TOOLS_AS_TEXT in off:
            continue
        if name in off or (quirks and limitations.isdisjoint(quirks)):
            continue
        mended = mend(request, limitations)
        if mended != request:  # cheap, since what is unchanged is shared
            request = mended
            made.append(name)
    return request, made


def has_messages(request: JsonObject) -> bool:
    """Anything else is the engine's to judge."""
    messages = request.get("messages")
    return type(messages) is list and set(map(type, messages)) <= {dict}
