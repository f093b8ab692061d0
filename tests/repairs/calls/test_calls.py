import pytest

from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import exchange_for, mend, mend_whole, run, sent_so_far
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


def tally_of(*deltas, **fields):
    exchange = exchange_for(tools=TOOLS, **fields)
    run(exchange, [speech.chat_chunk({"role": "assistant"}), *map(speech.chat_chunk, deltas)])
    return dict(exchange.tally)


@pytest.mark.parametrize(
    "second", [call('"1"}', "f"), call('"1"}', call_id="a"), call('"1"}', index=1)], ids=["name", "id", "index"]
)
def test_a_fragment_that_repeats_or_miscounts_its_head_is_counted(second):
    assert "tool_calls" in tally_of(call('{"x":', "f", "a", type="function"), second)


@pytest.mark.parametrize("head", [{"name": "f"}, {"call_id": "a"}])
def test_a_head_that_is_repeated_within_a_string_is_not_sent_again(head):
    exchange = exchange_for(tools=TOOLS)
    exchange.feed(speech.chat_chunk({"role": "assistant"} | call('{"x":"ab', "f", "a", type="function")))
    sent = exchange.feed(speech.chat_chunk(call("b", **head)))
    assert b'"f"' not in sent
    assert b'"a"' not in sent


def test_a_renumbered_calls_later_fragments_are_renumbered_too():
    deltas = [call('{"x":"ab', "f", "a", 5), call("b", index=5), call("c", index=5), call('"}', index=5)]
    assert mend(chat_stream(*deltas), tools=TOOLS).calls == [("f", {"x": "abbc"})]


def test_half_a_character_in_arguments_is_joined():
    deltas = [call('{"x":"ab', "f", "a"), call("\udcc3"), call("\udca9"), call('"}')]
    assert mend(chat_stream(*deltas), tools=TOOLS).calls == [("f", {"x": "abé"})]


def test_a_byte_that_forms_no_character_keeps_its_place():
    deltas = [call('{"x":"ab', "f", "a"), call("\udcc3"), call("b"), call('"}')]
    assert mend(chat_stream(*deltas), tools=TOOLS).calls == [("f", {"x": "ab\ufffdb"})]


def test_a_call_without_a_name_is_text():
    answer = mend(chat_stream(call(X1, None, "a")), tools=TOOLS)
    assert answer.text == X1
    assert answer.calls == []


@pytest.mark.parametrize(
    ("first", "is_announced"),
    [
        (call("", "read", "a"), True),
        (call("", "re", "a"), False),
        (call("{", "re", "a"), True),
        (call("", "other", "a"), True),
    ],
)
def test_a_call_is_announced_as_soon_as_its_name_is_whole(first, is_announced):
    assert bool(sent_so_far([first], tools={"read": {}, "read_file": {}}).raw_calls) == is_announced


@pytest.mark.parametrize(
    ("markup", "calls"),
    [([hermes("f", x="2")], [ONE, TWO]), ([hermes("f", x="1")] * 2, [ONE, ONE]), ([hermes("g")], [ONE, ("g", {})])],
)
def test_markup_that_repeats_no_native_call_is_a_call_of_its_own(markup, calls):
    assert mend(chat_stream(call(X1, "f", "a"), {"content": "\n".join(markup)}), tools=TOOLS).calls == calls


@pytest.mark.parametrize(
    ("own", "name", "arguments"),
    [("", "f", {"x": "1"}), ('{"y": 2}', "f", {"x": "1", "y": 2}), (X2, None, {"x": "2"}), ("[1]", None, [1])],
)
def test_arguments_in_a_name_are_taken_only_where_the_others_agree(own, name, arguments):
    written = "f<arg_key>x</arg_key><arg_value>1</arg_value>"
    answer = mend(chat_stream(call(own, written, "a"), finish="tool_calls"), model="GLM-4.7", tools=TOOLS)
    assert answer.calls == [(name or written, arguments)]


@pytest.mark.parametrize(("finish", "arguments"), [("tool_calls", "{}"), ("length", ""), (None, "{}")])
def test_no_arguments_are_an_empty_object_unless_the_call_may_be_cut(finish, arguments):
    assert mend(chat_stream(call("", "g", "a"), finish=finish), tools=TOOLS).raw_calls == [["g", arguments]]


def test_nor_does_a_call_get_any_when_the_stream_breaks_off():
    head = speech.chat_chunk({"role": "assistant"} | call("", "g", "a"))
    assert mend(head, tools=TOOLS).raw_calls == [["g", ""]]


def test_a_call_before_the_one_that_was_cut_was_not():
    answer = mend(chat_stream(call("", "g", "a"), call("", "g", "b", 1), finish="length"), tools=TOOLS)
    assert answer.raw_calls == [["g", "{}"], ["g", ""]]


def test_nor_was_a_whole_call_before_another():
    calls = [{"function": {"name": "g", "arguments": None}}, {"function": {"name": "f", "arguments": {"x": "1"}}}]
    message = {"role": "assistant", "content": "", "tool_calls": calls}
    line = speech.dump({"message": message, "done": True, "done_reason": "length"}) + b"\n"
    assert mend(line, "ollama_chat", tools=TOOLS).calls == [("g", {}), ONE]


def test_we_read_on_after_an_end_token_while_a_call_is_open():
    deltas = [call('{"x":', "f", "a"), {"content": "Now.<|im_end|>More"}, call('"1"}')]
    assert mend(chat_stream(*deltas), tools=TOOLS).calls == [ONE]


@pytest.mark.parametrize(
    ("as_markup", "as_deltas", "delivered"), [("a", "aa", "aa"), ("aa", "aa", "aa"), ("ab", "b", "ab")]
)
def test_each_call_in_markup_stands_for_one_equal_call_of_the_engines(as_markup, as_deltas, delivered):
    markup = [{"content": hermes("f", x=value)} for value in as_markup]
    deltas = [call(f'{{"x": "{value}"}}', "f", f"id{index}", index) for index, value in enumerate(as_deltas)]
    answer = mend(speech.chat_stream(*markup, *deltas), tools={"f": {"x": "string"}})
    assert answer.calls == [("f", {"x": value}) for value in delivered]
