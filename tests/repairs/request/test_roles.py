"""The exact messages that each limitation of a template leads to."""

import pytest

from proxy.backends.probing import tool_round
from proxy.repairs.request.limitations import Quirk
from proxy.repairs.request.mend import mend_request

SYSTEM, DEVELOPER, USER, ANSWER = (
    {"role": role, "content": role[0]} for role in ("system", "developer", "user", "assistant")
)


def mended(messages, *quirks):
    return mend_request({"messages": messages}, frozenset(quirks))[0]["messages"]


def outline(messages):
    return " ".join(f"{it['role']}:{it['content'] or ''}{'+' * len(it.get('tool_calls', ()))}" for it in messages)


@pytest.mark.parametrize(
    ("quirk", "messages", "expected"),
    [
        (Quirk.NO_DEVELOPER_ROLE, [DEVELOPER, USER, DEVELOPER], "system:d user:u system:d"),
        (Quirk.NO_LATE_SYSTEM, [DEVELOPER, SYSTEM, USER, SYSTEM], "developer:d system:s user:u user:s"),
        (Quirk.ONE_SYSTEM_MESSAGE, [SYSTEM, DEVELOPER, USER, SYSTEM], "system:s\n\nd user:u system:s"),
        (Quirk.NO_SYSTEM, [SYSTEM, USER], "user:s user:u"),
        (Quirk.NEEDS_USER, [SYSTEM, ANSWER], "system:s user:Continue. assistant:a"),
        (Quirk.NEEDS_USER, [SYSTEM, ANSWER, USER], "system:s assistant:a user:u"),
        (
            Quirk.ALTERNATES,
            [SYSTEM, ANSWER, ANSWER, USER, USER],
            "system:s user:Continue. assistant:a\n\na user:u\n\nu",
        ),
        (
            Quirk.NO_USER_AFTER_RESULT,
            [*tool_round("A"), USER, USER],
            "assistant:+ tool:WMRESULTA assistant:OK. user:u user:u",
        ),
        (Quirk.ONE_CALL_A_TURN, tool_round("A", "B"), "assistant:+ tool:WMRESULTA assistant:+ tool:WMRESULTB"),
        (Quirk.ONE_CALL_A_TURN, [*tool_round("A", "B")[:2], USER], "assistant:+ tool:WMRESULTA assistant:+ user:u"),
        (Quirk.NO_TEXT_BESIDE_CALLS, tool_round("A", content="a"), "assistant:a assistant:+ tool:WMRESULTA"),
        (Quirk.NO_TEXT_BESIDE_CALLS, [ANSWER, *tool_round("A")], "assistant:a assistant:+ tool:WMRESULTA"),
    ],
)
def test_roles(quirk, messages, expected):
    assert outline(mended(messages, quirk)) == expected


@pytest.mark.parametrize("messages", [[USER, "text"], "", None])
def test_what_is_no_list_of_messages_is_left_to_the_engine(messages):
    assert mended(messages, Quirk.NO_SYSTEM) == messages
