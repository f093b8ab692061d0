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


PICTURE = {"type": "image_url", "image_url": {"url": "a"}}
IN_PARTS = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]


@pytest.mark.parametrize(
    ("quirk", "contents"),
    [(Quirk.NO_NULL_CONTENT, ["", IN_PARTS, [PICTURE]]), (Quirk.NO_TEXT_PARTS, [None, "a\n\nb", [PICTURE]])],
)
def test_each_limitation_changes_only_its_own_form_of_content(quirk, contents):
    messages = [USER | {"content": content} for content in (None, IN_PARTS, [PICTURE])]
    assert [message["content"] for message in mended(messages, quirk)] == contents


def test_joined_messages_keep_their_pictures():
    (joined,) = mended([USER, USER | {"content": [PICTURE]}], Quirk.ALTERNATES)
    assert joined["content"] == [{"type": "text", "text": "u"}, PICTURE]


@pytest.mark.parametrize(("first", "second", "both"), [("x", "y", "x\n\ny"), ("x", None, "x"), (None, "y", "y")])
def test_joined_messages_keep_their_reasoning(first, second, both):
    answers = [ANSWER | {"reasoning": text} if text else ANSWER for text in (first, second)]
    assert mended([USER, *answers], Quirk.ALTERNATES)[1]["reasoning"] == both


@pytest.mark.parametrize(
    ("messages", "quirks", "expected"),
    [
        ([ANSWER, tool_round("A")[0]], (), "assistant:a+"),
        ([tool_round("A")[0], ANSWER], (), "assistant:+ user:Continue. assistant:a"),
        ([ANSWER, tool_round("A")[0]], (Quirk.NO_TEXT_BESIDE_CALLS,), "assistant:a user:Continue. assistant:+"),
        ([ANSWER, ANSWER], (Quirk.NO_TEXT_BESIDE_CALLS,), "assistant:a\n\na"),
    ],
)
def test_text_is_joined_to_calls_only_where_it_may_stand_before_them(messages, quirks, expected):
    assert outline(mended([USER, *messages], Quirk.ALTERNATES, *quirks)[1:]) == expected


def test_calls_that_share_an_id_are_all_kept():
    assert (
        outline(mended(tool_round("A", "B", "B")[:1], Quirk.ONE_CALL_A_TURN)) == "assistant:+ assistant:+ assistant:+"
    )


@pytest.mark.parametrize(
    ("before", "quirks", "last_role"),
    [
        (tool_round("A"), (Quirk.DROPS_REASONING,), "tool"),
        (tool_round("A"), (), "user"),
        ([USER], (Quirk.DROPS_REASONING,), "user"),
    ],
)
def test_late_system_text_goes_with_a_result_only_where_a_user_message_would_cost_the_reasoning(
    before, quirks, last_role
):
    assert mended([*before, SYSTEM], Quirk.NO_LATE_SYSTEM, *quirks)[-1]["role"] == last_role


def test_a_result_with_a_picture_takes_the_notice_as_a_part():
    messages = [{"role": "tool", "content": [PICTURE]}, SYSTEM]
    (result,) = mended(messages, Quirk.NO_LATE_SYSTEM, Quirk.DROPS_REASONING)
    assert result["content"] == [PICTURE, {"type": "text", "text": "<system_notice>\ns\n</system_notice>"}]
