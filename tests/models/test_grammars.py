import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.config.loader import built_in_catalog
from tests.support.markup import FORMATS
from tests.support.offline import say, say_whole, says
from tests.support.strategies import cuts

TOOLS = {
    "act": {
        "text": "string",
        "count": "integer",
        "ratio": "number",
        "flag": "boolean",
        "tags": {"type": "array", "items": {"type": "string"}},
    }
}
SAMPLE = {"text": 'a "b" <c> \\ é\n  x', "count": -12, "flag": True, "tags": ["p", "q"]}

texts = st.lists(st.sampled_from([*"ab \n\t\"'\\<>/{}[](),:=&`é模😀", "null", "42", "</x>", "<|im_end|>"])).map("".join)
arguments = st.fixed_dictionaries(
    {},
    optional={
        "text": texts,
        "count": st.integers(-(10**25), 10**25),
        "ratio": st.floats(-1e9, 1e9, allow_subnormal=False),
        "flag": st.booleans(),
        "tags": st.lists(texts, max_size=3),
    },
)
every_format = pytest.mark.parametrize("name", FORMATS)


def test_every_built_in_format_has_a_writer_or_is_tested_below():
    assert set(built_in_catalog().formats) - set(FORMATS) == {name for name, _, _ in SAMPLES} - set(FORMATS)


@every_format
def test_a_call_comes_out_the_same_on_every_endpoint(name):
    model, write = FORMATS[name]
    answer = says(write("act", SAMPLE), model=model, tools=TOOLS)
    assert answer.text == ""
    assert answer.calls == [("act", SAMPLE)]
    assert answer.finish == "tool_calls"


@every_format
@settings(max_examples=settings().max_examples // 3)
@given(arguments=arguments, data=st.data())
def test_random_arguments_cut_anywhere_come_back_equal(name, arguments, data):
    model, write = FORMATS[name]
    answer = say(data.draw(cuts(write("act", arguments))), model=model, tools=TOOLS)
    assert answer.text == ""
    assert answer.calls == [("act", arguments)]


@every_format
@settings(max_examples=settings().max_examples // 20)
@given(text=texts)
def test_a_prefix_that_ends_inside_the_arguments_gives_no_call_and_loses_no_text(name, text):
    model, write = FORMATS[name]
    markup = write("act", {"text": f"FIRST{text[:20]}z", "count": 987654})
    for end in range(markup.index("FIRST"), markup.index("987654") + len("987654") + 1):
        if not markup[:end].rstrip().removesuffix("\\n").endswith("<|im_end|>"):
            answer = say_whole(markup[:end], model=model, tools=TOOLS)
            assert answer.text == markup[:end]
            assert answer.calls == []
            assert answer.finish == "length"


@every_format
def test_a_call_to_a_tool_that_was_not_offered_stays_text(name):
    model, write = FORMATS[name]
    markup = write("wipe", {"text": "x"})
    answer = says(markup, endpoints=["chat"], model=model, tools=TOOLS)
    assert answer.calls == []
    assert answer.finish == "stop"
    assert answer.text == markup.removesuffix("<|call|>").removesuffix("<|end_message|>")


@every_format
@pytest.mark.parametrize(
    "frame",
    [
        "Like so:\n```\n{}\n```\nOK?",
        "Like so:\n\n~~~xml\n{}\n~~~",
        "Send ````{}```` for it.",
        'It wrote "{}" there.',
        'It printed "one line\n{0}\n{0}\n" and quit.',
        "<!--\n{}\n-->",
    ],
)
def test_quoted_markup_never_runs(name, frame):
    model, write = FORMATS[name]
    text = frame.format(write("act", {"count": 1})).replace("```json", "~json").replace("\n```<", "\n<")
    answer = says(text, endpoints=["chat"], model=model, tools=TOOLS)
    assert answer.calls == []
    assert "count" in answer.text


SAMPLES = [
    ("gigachat3", 'function call<|role_sep|>\n{"name": "act", "arguments": {"text": "a"}}', "a"),
    ("ergo", '<ctrl3>{"name": "act", "arguments": {"text": "a"}}<ctrl4>', "a"),
    ("cohere_action", 'Action: ```json\n[{"tool_name": "act", "parameters": {"text": "a"}}]\n```', "a"),
    ("functionary_v32", 'act\n{"text": "a"}', "a"),
    ("spaced_harmony", '<|channel|> commentary to=functions.act<|message|> {"text": "a"}', "a"),
    ("lfm2", "<|tool_call_start|>[act(text='a')]<|tool_call_end|>[act(text='a')]<|tool_call_end|>", "a"),
    ("minicpm5", '<function name="act"><arguments><param name="text">a</param></arguments></function>', "a"),
    ("mimo", "<tool_call><function=act><parameter=text>\na\n</parameter></function></tool_call>", "\na\n"),
    ("minicpm5", '<function name="act"><param name="text"><![CDATA[a</param>]]></param></function>', "a</param>"),
    (
        "kimi_k3_spaced",
        '<|open|> tools <|sep|> <|open|> call tool="act" <|sep|> <|open|> argument key="text" type="string" '
        "<|sep|> a "
        "<|close|> argument <|sep|> <|close|> call <|sep|> <|close|> tools <|sep|>",
        "a",
    ),
]


@pytest.mark.parametrize(("tool_format", "markup", "expected"), SAMPLES)
def test_a_rule_names_the_format(tool_format, markup, expected):
    answer = says(markup, model="x", rule={"tool_format": tool_format}, tools=TOOLS)
    assert answer.text == ""
    assert answer.calls == [("act", {"text": expected})]


@pytest.mark.parametrize(
    ("schema", "raw", "value"),
    [
        ("string", "42", "42"),
        ("string", "null", "null"),
        ("integer", "007", 7),
        ("integer", "many", "many"),
        ("number", "NaN", "NaN"),
        ("boolean", "True", True),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, "5", 5),
        ({"enum": ["1", "2"]}, "1", "1"),
        ("object", "{'a': None}", {"a": None}),
    ],
)
def test_the_schema_types_a_raw_value(schema, raw, value):
    model, write = FORMATS["qwen3_xml"]
    assert says(write("f", {"x": raw}), model=model, tools={"f": {"x": schema}}).calls == [("f", {"x": value})]


def test_ids_take_the_form_that_the_template_needs():
    def ids(name):
        model, write = FORMATS[name]
        return say([write("act", {}) * 2], model=model, tools=TOOLS).ids

    assert ids("kimi_k2") == ["functions.act:0", "functions.act:1"]
    assert [(len(call_id), call_id.isalnum()) for call_id in ids("mistral_args")] == [(9, True)] * 2
