"""Which call a fragment belongs to, however the engine numbers them."""

import pytest

from tests.support.offline import mend
from tests.support.speech import chat_stream
from tests.support.transcripts import call

TOOLS = {"f": {"x": "string"}, "g": {}, "read": {}, "read_file": {}}
HEAD = '{"x":'
TAIL = '"1"}'
WHOLE = HEAD + TAIL
OTHER = '{"x":"2"}'


def calls_of(*deltas, **fields):
    return mend(chat_stream(*deltas, finish="tool_calls"), tools=TOOLS, **fields).raw_calls


@pytest.mark.parametrize(
    "second",
    [
        pytest.param(call(TAIL, None, "b"), id="a new id alone"),
        pytest.param(call(TAIL, None, None, 1), id="a new index alone"),
        pytest.param(call(TAIL, "f", "a", 1), id="a new index, with the id and the name"),
        pytest.param(call(TAIL, "f", "b"), id="a new id, with the name"),
        pytest.param(call(TAIL, "F", "a"), id="the name in another spelling"),
        pytest.param(call(TAIL, "f", None, None), id="the name alone"),
    ],
)
def test_open_arguments_go_on(second):
    assert calls_of(call(HEAD, "f", "a"), second) == [["f", WHOLE]]


@pytest.mark.parametrize(
    "second",
    [
        pytest.param(call(OTHER, "f", "b", 1), id="a new id and index"),
        pytest.param(call(OTHER, "f", None, 1), id="a new index, with the name alone"),
    ],
)
def test_a_call_may_begin_before_the_last_one_is_whole(second):
    assert calls_of(call(HEAD, "f", "a"), second, call(TAIL)) == [["f", WHOLE], ["f", OTHER]]


@pytest.mark.parametrize(
    ("deltas", "calls"),
    [
        pytest.param([call(WHOLE, "f", "a"), call("{}", "g", "a")], [["f", WHOLE], ["g", "{}"]], id="another name"),
        pytest.param([call(WHOLE, "f", "a"), call(OTHER, "f", None, 1)], [["f", WHOLE], ["f", OTHER]], id="no id"),
        pytest.param([call(WHOLE, "f", "a"), call(WHOLE, "f", "a")], [["f", WHOLE]], id="sent twice"),
        pytest.param([call(WHOLE, "f", "a"), call(WHOLE, "f", "b")], [["f", WHOLE]] * 2, id="the same under a new id"),
        pytest.param([call("{}", "f", "a"), call("{}", "f", "b")], [["f", "{}"]] * 2, id="two like placeholders"),
        pytest.param([call("", "g", "a"), call("", "g", "b")], [["g", "{}"]] * 2, id="two with no arguments"),
        pytest.param([call("", "g", "a"), call("", "g", "a", 1)], [["g", "{}"]] * 2, id="and with one id"),
        pytest.param([call("", "g", "a"), call("", "g", "a")], [["g", "{}"]], id="a head sent twice"),
        pytest.param([call("", "f", "a"), call(WHOLE, "f", "b")], [["f", WHOLE]], id="a new id after the head"),
        pytest.param([call(HEAD, "f", "a"), call("", "f", "b"), call(TAIL)], [["f", WHOLE]], id="an empty fragment"),
        pytest.param([call(HEAD, "F", "a"), call(TAIL, "F", "a")], [["f", WHOLE]], id="a wrong name, repeated"),
        pytest.param(
            [call(WHOLE, "f", "a"), call(OTHER, None, "b"), call("", "f")],
            [["f", WHOLE], ["f", OTHER]],
            id="a second call's name comes late",
        ),
        pytest.param(
            [call(HEAD, "f", "a"), call(OTHER, None, "b", 1), call("", "f", None, 1), call(TAIL)],
            [["f", WHOLE], ["f", OTHER]],
            id="and while the first is open",
        ),
        pytest.param(
            [call(HEAD, "f", "a"), call("{}", "g", "b"), call(TAIL, None, "a")],
            [["f", WHOLE], ["g", "{}"]],
            id="only the id tells",
        ),
        pytest.param(
            [call(HEAD, "f", "-"), call(OTHER, "f", None, 1), call("{}", "g", "-", 2), call(TAIL, None, "-", 0)],
            [["f", WHOLE], ["f", OTHER], ["g", "{}"]],
            id="only the index tells",
        ),
        pytest.param(
            [call(None, "re"), call(None, "ad_"), call("{}", "file")], [["read_file", "{}"]], id="a name in parts"
        ),
        pytest.param(
            [call(None, "re"), call("{}", "read_file")], [["read_file", "{}"]], id="a name again from its start"
        ),
        pytest.param(
            [call(None, "re", "a"), call("{}", "g", "b")], [["g", "{}"], ["re", "{}"]], id="half a name, a new id"
        ),
        pytest.param(
            [call(None, "re"), call("{}", "g", None, 1)], [["g", "{}"], ["re", "{}"]], id="half a name, a new index"
        ),
    ],
)
def test_fragments_are_sorted_into_calls(deltas, calls):
    assert calls_of(*deltas) == calls


def test_an_id_that_comes_before_the_name_is_whole_is_kept():
    assert mend(chat_stream(call(HEAD), call(TAIL, "f", "late")), tools=TOOLS).ids == ["late"]


def test_with_the_repair_off_only_the_index_counts():
    rule = {"repairs": {"tool_calls": False}}
    first = call(HEAD, "f", "a", type="function")
    assert calls_of(first, call(TAIL, "g", "b"), rule=rule | {"protocol": "chat"}, endpoint="messages") == [
        ["f", WHOLE]
    ]
