import pytest

from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import exchange_for, mend, mend_whole, run
from tests.support.speech import chat_stream
from tests.support.transcripts import call

TOOLS = {"f": {"x": "string"}, "g": {}}
X1 = '{"x":"1"}'
X2 = '{"x":"2"}'
ONE = ("f", {"x": "1"})
TWO = ("f", {"x": "2"})


@pytest.mark.parametrize(
    ("deltas", "calls"),
    [
        pytest.param([call(X1, "f", index=1)], [ONE], id="no id, index from 1"),
        pytest.param([call('{"x":', "f", "a", None), call('"1"}', index=None)], [ONE], id="no index"),
        pytest.param([call('{"x":', "f", "a", 0), call('"1"}', index=1)], [ONE], id="index grows"),
        pytest.param([call('{"x":', "f", "a"), call('"1"}', "f", "a")], [ONE], id="id and name repeated"),
        pytest.param([call('{"x":', "f", "a"), call('"1"}', None, "b")], [ONE], id="id changes"),
        pytest.param([call(X1, "f", "a"), call(X2, "f", "b")], [ONE, TWO], id="shared index"),
        pytest.param([call(X1, "f", "-"), call(X2, "f", "-", 1)], [ONE, TWO], id="shared id"),
        pytest.param([call(X1, "f", "a"), call(X1, "f", "b", 1)], [ONE, ONE], id="twice on purpose"),
        pytest.param([call('{"x":', "f", "a"), call(X2, "f", "b", 1), call('"1"}')], [ONE, TWO], id="interleaved"),
        pytest.param([call('{"x":', None, "a"), call('"1"}', "f")], [ONE], id="late name"),
        pytest.param([call(X1, "f<|channel|>commentary", "a")], [ONE], id="marker in name"),
        pytest.param([call({"x": "1"}, "f", "a")], [ONE], id="object"),
        pytest.param([call('"{\\"x\\":', "f", "a"), call('\\"1\\"}"')], [ONE], id="encoded twice"),
        pytest.param([call("{}", "f", "a"), call('{"x":'), call('"1"}')], [ONE], id="placeholder"),
        pytest.param([call('{"x"', "f", "a"), call('{"x":"1'), call(X1)], [ONE], id="cumulative"),
        pytest.param([call('{"x":', "f", "a"), call('"1"}'), call(X1)], [ONE], id="sent again whole"),
        pytest.param([call(X1 + X2, "f", "a")], [ONE, TWO], id="glued"),
        pytest.param([call(X1, "f", "a"), call("</tool_"), call("call>")], [ONE], id="trailing tag"),
        pytest.param([call("{'x': ", "f", "a"), call("'1'}")], [ONE], id="python literal"),
        pytest.param([call('{"x":"a\nb"}', "f", "a")], [("f", {"x": "a\nb"})], id="raw line break"),
        pytest.param(
            [call('{"x":"C:\\new\\', "f", "a"), call('users"}')], [("f", {"x": "C:\\new\\users"})], id="drive path"
        ),
        pytest.param(
            [call('{"x":', "f", "a"), call('{"x":'), call("1}}")], [("f", {"x": {"x": 1}})], id="only looks sent again"
        ),
        pytest.param([call("", "g", "a")], [("g", {})], id="no arguments"),
        pytest.param([{"content": hermes("f", x="1")}, call(X1, "f", "a")], [ONE], id="markup, then delta"),
        pytest.param([call(X1, "f", "a"), {"content": hermes("f", x="1")}], [ONE], id="delta, then markup"),
        pytest.param([{"content": hermes("f", x="1")}, call(X2, "f", "a")], [ONE, TWO], id="markup, then another"),
    ],
)
def test_calls_are_numbered_named_and_whole(deltas, calls):
    answer = mend(chat_stream(*deltas), tools=TOOLS)
    assert answer.text == ""
    assert answer.calls == calls
    assert answer.finish == "tool_calls"
    assert mend_whole(chat_stream(*deltas), tools=TOOLS).calls == calls


@pytest.mark.parametrize("arguments", ['{"x":"rm -rf ./bu', '{"x":12', '{"x":"1"}, "y": 2}'])
def test_arguments_that_are_not_whole_are_never_completed(arguments):
    answer = mend(chat_stream(call(arguments, "f", "a"), finish="tool_calls"), tools=TOOLS)
    assert answer.raw_calls == [["f", arguments]]
    assert answer.finish == "length"


def test_empty_arguments_stay_empty_where_a_parameter_is_required():
    exchange = exchange_for()
    exchange.request.tools = {"f": {"required": ["x"]}}
    assert b'"{}"' not in run(exchange, [chat_stream(call("", "f", "a"))])


@pytest.mark.parametrize(
    "deltas",
    [
        [
            call("", "f", "a", type="function", extra_content={"k": 1}),
            call('{"x": "é\\n'),
            call('1"}'),
            call(X2, "f", "b", 1, type="function"),
        ],
        [call("{}", "g", "a", type="function")],
        [{"tool_calls": [{"index": 0, "id": "a", "type": "custom", "custom": {"name": "sh", "input": "ls \\d {"}}]}],
    ],
)
def test_healthy_calls_stream_untouched(deltas):
    exchange = exchange_for(tools=TOOLS)
    for event in (speech.chat_chunk({"role": "assistant"}), *map(speech.chat_chunk, deltas)):
        assert exchange.feed(event) == event
    assert run(exchange, [ending := speech.chat_chunk({}, "tool_calls") + speech.DONE]) == ending
    assert not exchange.tally


@pytest.mark.parametrize(
    ("said", "rule", "finish"),
    [
        ("eos_token", {}, "stop"),
        ("tool_calls", {}, "stop"),
        ("content_filter", {}, "content_filter"),
        (None, {}, "length"),
        ("", {"missing_finish": "stop"}, "stop"),
        ("abort", {}, None),
    ],
)
def test_finish_reasons(said, rule, finish):
    answer = mend(chat_stream({"content": "a <"}, finish=said), rule=rule)
    assert answer.text == "a <"
    assert answer.finish == finish
    assert bool(answer.error) == (finish is None)


def test_a_finish_reason_before_the_last_delta_moves_behind_it():
    body = speech.chat_chunk({"content": "a"}, "stop") + speech.chat_chunk(call(X1, "f", "a")) + speech.DONE
    answer = mend(body, tools=TOOLS)
    assert answer.text == "a"
    assert answer.calls == [ONE]
    assert answer.finish == "tool_calls"
