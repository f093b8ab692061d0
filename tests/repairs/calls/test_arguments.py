"""One call's arguments, as an engine streams them."""

import pytest

from proxy.repairs.calls.arguments import ArgumentStream
from tests.support.offline import exchange_for

X1 = '{"x":"1"}'
X2 = '{"x":"2"}'


def stream_for(name="f", **fields):
    context = exchange_for(tools={"f": {"x": "string"}, "g": {}}, **fields).context
    return ArgumentStream(context, name), context.tally


def fed(*fragments, name="f"):
    stream, _ = stream_for(name)
    for fragment in fragments:
        stream.feed(fragment)
    return stream


def read(*fragments):
    """Return the arguments that go out, and those of any further calls."""
    stream, _ = stream_for()
    sent = [stream.feed_plain(fragment) or stream.feed(fragment) for fragment in fragments]
    closing = stream.close()
    return ["".join(sent) + closing.rest, *closing.further_calls]


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([X1, " \n"], [f"{X1} \n"]),
        ([" ", X1], [f" {X1}"]),
        (["{}", X1], [X1]),
        (["{}", " ", X1], [f" {X1}"]),
        (["{} ", X1], [f" {X1}"]),
        (["{}"], ["{}"]),
        (['{"x":"a', '{"x":"ab', '{"x":"abc"}'], ['{"x":"abc"}']),
        (['{"x":"a', '{"x":"ab', 'c"}'], ['{"x":"abc"}']),
        ([' {"x":"a', ' {"x":"ab"}'], [' {"x":"ab"}']),
        (["{", X1, "}"], [X1]),
        (["{", "{", '"x":"1"}}'], [X1]),
        (["```json\n", X1, "\n```"], [X1]),
        (["<tool_call>", X1], [X1]),
        (["{ ", "'x': '1'}"], ['{ "x":"1"}']),
        ([X1, ",", X2], [X1, X2]),
        ([X1, X2, ",", '{"x":"3"}', "]"], [X1, X2, '{"x":"3"}']),
        ([X1, X1, "{}"], [X1]),
        ([X1, "oops"], [f"{X1}oops"]),
        (["no JSON {", '"x": 1}'], ['no JSON {"x": 1}']),
        (['"a\nb"'], ['"a\nb"']),
    ],
)
def test_the_one_reading_of_the_fragments_goes_out(fragments, expected):
    assert read(*fragments) == expected


@pytest.mark.parametrize(
    ("fragments", "free"),
    [
        ([" "], " "),
        (["{}"], ""),
        (['"{'], ""),
        (["{{"], ""),
        (["{", "{"], ""),
        (['{"x":', "{"], "{"),
        (['{"x":', '{"x":'], ""),
        (['{"x":', '{"y":'], '{"y":'),
        ([X1, " "], " "),
        ([X1, "x"], ""),
    ],
)
def test_only_a_doubtful_fragment_is_held(fragments, free):
    assert fed(*fragments[:-1]).feed(fragments[-1]) == free


def test_an_empty_object_is_no_placeholder_for_a_tool_without_parameters():
    assert fed(name="g").feed("{}") == "{}"


@pytest.mark.parametrize(("text", "free"), [("b", "b"), ("{", None), ('b"', None), ("\n", None), ("\udcc3", None)])
def test_the_fast_path_takes_only_plain_text_in_a_string(text, free):
    assert fed('{"x":"ab').feed_plain(text) == free


@pytest.mark.parametrize(
    ("fragments", "is_closed"),
    [([], False), (["{"], False), (['"{'], False), (["{}"], True), ([X1], True), ([" ", "{}"], False)],
)
def test_whether_it_is_closed(fragments, is_closed):
    assert fed(*fragments).closed == is_closed


@pytest.mark.parametrize(
    ("fragments", "is_empty", "is_blank"),
    [([], True, True), ([" "], False, True), (["{"], False, False), (["{}"], False, False)],
)
def test_whether_anything_has_come(fragments, is_empty, is_blank):
    stream = fed(*fragments)
    assert stream.empty == is_empty
    assert stream.is_blank == is_blank


def test_with_the_repair_off_any_text_goes_out_and_is_not_blank():
    stream, tally = stream_for(rule={"repairs": {"arguments": False}})
    assert stream.feed("oops") == "oops"
    assert not stream.is_blank
    assert tally == {}


def test_one_mended_escape_is_counted_once():
    stream, tally = stream_for()
    for fragment in ('{"x":"a\n', 'b"', "}"):
        stream.feed(fragment)
    assert tally == {"arguments": 1}
