"""All request repairs, in their order. None changes the request that it is given."""

from collections.abc import Callable, Container

from proxy.repairs.names import Repair
from proxy.repairs.request.fields import mend_fields
from proxy.repairs.request.history import mend_arguments, mend_ids
from proxy.repairs.request.quirks import Lessons, Quirk
from proxy.repairs.request.roles import Messages, mend_content, mend_role_order, mend_system_messages
from proxy.repairs.request.tools_as_text import write_tools_as_text
from proxy.wire.codec import JsonObject

Step = Callable[[JsonObject, Lessons], JsonObject]


def _on_messages(mend: Callable[[Messages, Lessons], Messages]) -> Step:
    return lambda request, lessons: request | {"messages": mend(request["messages"], lessons)}


_SYSTEM_QUIRKS = (Quirk.NO_DEVELOPER_ROLE, Quirk.ONE_SYSTEM_MESSAGE, Quirk.NO_LATE_SYSTEM, Quirk.NO_SYSTEM)
_ORDER_QUIRKS = (
    *(Quirk.ALTERNATES, Quirk.NO_USER_AFTER_RESULT, Quirk.NEEDS_USER),
    *(Quirk.NO_TEXT_BESIDE_CALLS, Quirk.ONE_CALL_A_TURN),
)
# With the quirks that call for each; None stands for any lesson.
_STEPS: tuple[tuple[Repair, tuple[Quirk, ...] | None, Step], ...] = (
    (Repair.TOOLS_AS_TEXT, (Quirk.NO_TOOLS, Quirk.NO_TOOL_HISTORY), write_tools_as_text),
    (Repair.HISTORY_ARGUMENTS, (Quirk.PARSES_ARGUMENTS,), _on_messages(mend_arguments)),
    (Repair.SYSTEM_MESSAGES, _SYSTEM_QUIRKS, _on_messages(mend_system_messages)),
    (Repair.ROLE_ORDER, _ORDER_QUIRKS, _on_messages(mend_role_order)),
    (Repair.HISTORY_IDS, (Quirk.NINE_CHARACTER_IDS,), _on_messages(mend_ids)),
    (Repair.REFUSED_FIELD, (Quirk.NO_NULL_CONTENT, Quirk.NO_TEXT_PARTS), _on_messages(mend_content)),
    (Repair.REFUSED_FIELD, None, mend_fields),
)


def mend_request(request: JsonObject, lessons: Lessons, off: Container[Repair] = ()) -> tuple[JsonObject, list[Repair]]:
    """Return the chat request as the engine takes it, and the repairs that made it so."""
    made: list[Repair] = []
    messages = request.get("messages")
    if lessons and type(messages) is list and set(map(type, messages)) <= {dict}:
        for repair, quirks, step in _STEPS:
            if repair not in off and not (quirks and lessons.isdisjoint(quirks)):
                mended = step(request, lessons)
                if mended != request:  # cheap, since what is unchanged is shared
                    request = mended
                    made.append(repair)
    return request, made
