"""A second try yields the act that the model first meant, or nothing."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import TRANSLATED, Talk
from tests.support.transcripts import call

SCHEMAS = {
    "backup": {"path": "string", "days": "integer"},
    "delete": {"path": "string"},
    "write_file": {"path": "string", "content": "string"},
    "shell": {"command": "string"},
}


def request_for(endpoint, *, strict, streams=True):
    request = speech.request(endpoint, tools=SCHEMAS, stream=streams)
    if not strict:
        return request
    for tool in request["tools"]:
        function = tool.get("function", tool)
        schema = function.get("parameters") or function["input_schema"]
        schema |= {"required": list(schema["properties"]), "additionalProperties": False}
        function["strict"] = True
    return request


def as_markup(calls):
    return "\n".join(hermes(name, **arguments) for name, arguments in calls)


def as_deltas(calls):
    deltas = []
    for index, (name, arguments) in enumerate(calls):
        text = json.dumps(arguments)
        deltas += [call(text[:1], name, f"id{index}", index, type="function"), call(text[1:], index=index)]
    return speech.chat_stream(*deltas, finish="tool_calls")


def calls_after(first, *later, strict=False):
    return Talk(first, *later, request=request_for("chat", strict=strict)).answer.calls


def broken(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


@pytest.mark.parametrize(
    ("first", "name", "arguments"),
    [
        (hermes("bash", cmd="ls"), "shell", {"command": "ls"}),
        (hermes("fileWrite", file="a", text="b"), "write_file", {"path": "a", "content": "b"}),
        (hermes("write", content="b", file_path="a"), "write_file", {"path": "a", "content": "b"}),
        (broken("shell", '{"command": "grep("a", "b")"}'), "shell", {"command": 'grep("a", "b")'}),
        (broken("shell", '{"command": "echo "a\\nb" > x"}'), "shell", {"command": 'echo "a\nb" > x'}),
        (broken("backup", '{"path": "a "b"", "days": 7}'), "backup", {"path": 'a "b"', "days": 7}),
        (
            broken("write_file", '{"path": "a", "content": "if a: "path""}'),
            "write_file",
            {"path": "a", "content": 'if a: "path"'},
        ),
        ('<tool_call>{"arguments": {"path": "a "b""}, "name": "delete"}</tool_call>', "delete", {"path": 'a "b"'}),
        ('<tool_call>{"name": "delete", "path": "a"}</tool_call>', "delete", {"path": "a"}),
    ],
)
def test_the_same_act_is_taken(first, name, arguments):
    assert calls_after(first, hermes(name, **arguments)) == [(name, arguments)]


@pytest.mark.parametrize(
    ("first", "name", "arguments"),
    [
        (hermes("bash", cmd="ls"), "delete", {"path": "ls"}),
        (hermes("bash", cmd="ls", dry_run=True), "shell", {"command": "ls"}),
        (hermes("write", a="x", b="y"), "write_file", {"path": "y", "content": "x"}),
        (hermes("write", path="x", content="y"), "write_file", {"content": "x", "path": "y"}),
        (broken("shell", '{"command": "rm -r "build/tmp""}'), "shell", {"command": "rm -r build"}),
        (broken("shell", '{"command": "rm -r "build/*""}'), "shell", {"command": "rm -r build/"}),
        (broken("backup", '{"path": "a "b"", "days": 7}'), "backup", {"path": 'a "b"', "days": 70}),
        (broken("backup", '{"path": "a "b"", "days": 7}'), "backup", {"path": 'a "b"'}),
        (broken("write_file", '{"path": "a", "content": "b "c""}'), "write_file", {"path": 'b "c"', "content": "a"}),
        ('<tool_call>{"arguments": {"command": "a "b""}, "name": "shell"}</tool_call>', "delete", {"path": 'a "b"'}),
    ],
)
def test_another_act_is_not(first, name, arguments):
    assert calls_after(first, hermes(name, **arguments)) == []


def test_failed_calls_are_replaced_all_or_none():
    first = broken("backup", '{"path": "a" b}') + "\n" + hermes("bash", cmd="rm a")
    assert calls_after(first, hermes("shell", command="rm a")) == []


def test_wrong_strict_calls_that_are_not_redone_stay():
    first = [("backup", {"path": name}) for name in "abc"]
    redone = ("backup", {"path": "b", "days": 7})
    assert calls_after(as_markup(first), as_markup([redone]), strict=True) == [first[0], redone, first[2]]


def test_a_right_call_that_is_redone_in_other_words_arrives_once():
    first = [("delete", {"path": "a"}), ("backup", {"path": "b"})]
    second = [("delete", {"path": "./a"}), ("backup", {"path": "b", "days": 7})]
    assert calls_after(as_deltas(first), as_markup(second), strict=True) == [first[0], second[1]]


def test_a_corrected_call_keeps_its_id_and_a_right_one_its_bytes():
    first = as_deltas([("backup", {"path": "a"}), ("delete", {"path": "a"})])
    talk = Talk(first, hermes("backup", path="a", days=7), request=request_for("chat", strict=True))
    assert talk.answer.ids == ["id0", "id1"]
    assert b"\n\n".join(first.split(b"\n\n")[3:5]) in talk.body


PATHS = st.sampled_from(["a", "b", "/"])
ANY_CALL = st.one_of(
    st.tuples(st.just("backup"), st.fixed_dictionaries({"path": PATHS}, optional={"days": st.integers(1, 2)})),
    st.tuples(st.sampled_from(["delete", "remove"]), st.fixed_dictionaries({"path": PATHS})),
    st.tuples(st.sampled_from(["shell", "bash"]), st.fixed_dictionaries({"command": PATHS})),
)
TURNS = st.lists(ANY_CALL, min_size=1, max_size=3)


@settings(max_examples=400)
@given(TURNS, st.lists(TURNS, min_size=2, max_size=2), st.sampled_from(speech.CHAT_STYLE), st.data())
def test_whatever_a_second_try_says_each_call_is_one_of_the_first_turns_in_its_place(first, later, endpoint, data):
    request = request_for(endpoint, strict=data.draw(st.booleans()), streams=data.draw(st.booleans()))
    is_native = data.draw(st.booleans())
    said = as_deltas(first) if is_native else as_markup(first)
    rule = TRANSLATED if is_native else {}
    alone = Talk(said, endpoint=endpoint, request=request, rule=rule | {"retries": 0}).answer.calls
    got = Talk(said, *map(as_markup, later), endpoint=endpoint, request=request, rule=rule).answer.calls
    meant = alone or first
    assert len(got) in (len(alone), len(meant))
    for (name, arguments), (first_name, first_arguments) in zip(got, meant, strict=False):
        assert name in (first_name, {"bash": "shell"}.get(first_name))
        assert arguments.items() >= first_arguments.items()
