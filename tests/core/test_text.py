"""Markers, reasoning and markup in the text. Each fault stands beside the healthy text closest to it."""

import pytest

from proxy.models.info import ModelInfo
from tests.support import speech
from tests.support.hearing import hear
from tests.support.markup import FORMATS, hermes
from tests.support.offline import exchange_for, mend, run, say, say_whole, says

TOOLS = {"f": {"x": "string"}}
CALL = hermes("f", x="1")
F = [("f", {"x": "1"})]
PREFILLED = "Qwen3.5-9B"


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        ("qwen3", "Hi.<|im_end|>\n<|im_start|>user\nMore", "Hi."),
        ("qwen3", "<|im_end|>Hi.<|im_end|>\n<|endoftext|>", "Hi."),
        ("qwen3", "```py\nx\n<|im_end|>\n", "```py\nx\n"),
        ("qwen3", "A stray ` tick.\n\nDone.<|im_end|>user", "A stray ` tick.\n\nDone."),
        ("qwen3", 'A 5" disk.<|im_end|>Say "more"', 'A 5" disk.'),
        ("qwen3", "The <|im_end|> ends it.<|im_end|>", "The <|im_end|> ends it."),
        ("qwen3", "The <|im_end|> ends it.<|im_end|>\nMore", "The <|im_end|> ends it.<|im_end|>\nMore"),
        ("qwen3", "It's done.<|im_end|>It's me", "It's done."),
        ("glm-4.6", "It reads <|begin_of_box|>EXIT<|end_of_box|>.<|user|>Thanks", "It reads EXIT."),
        ("mistral", "Was <s>50</s>, now 42.</s>", "Was <s>50</s>, now 42."),
        ("unknown", "a<|eot_id|>b<|im_end|>", "a<|eot_id|>b"),
    ],
)
def test_residue_goes_and_the_turn_ends(model, text, expected):
    answer = says(text, speech.ALL, model=model)
    assert answer.text == expected
    assert answer.finish == "stop"


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("qwen3", "Use `<|im_end|>` or\n```\n<|im_start|>user\nhi<|im_end|>\n```\nthere."),
        ("qwen3", "1. Like so:\n   ```\n   hi<|im_end|>\n   ```\n2. Done."),
        ("qwen3", 'The token <|im_end|> ends it, as does "<|endoftext|>", (<|im_end|>) or **<|im_end|>**.'),
        ("qwen3", "That is <|im_end|>'s job in <|im_end|>-ended turns, with <|im_start|>/user and <|im_end|>—always."),
        ("qwen3", "Either <|im_end|> or <|endoftext|>\nends it, so stop at <|im_end|>/<|endoftext|> then."),
        ("qwen3", "Tokens:\n- <|im_end|>\n- <|im_start|>\nThat is all."),
        ("qwen3", "使用<|im_end|>作为结束，即<|im_end|>。"),
        ("qwen3", "Not ours: a<|eot_id|>b <|made_up|> 1 < 2 <|im_"),
        ("qwen3", "\n\n  indented \n\n"),
        ("qwen3", "Reasoning sits between <think> and </think>."),
        ("kimi-k2", "Take ids[EOS] + 1, or set end=<|im_end|>; then stop."),
        ("qwen3", f"See <code>{CALL.replace(chr(10), '')}</code> there."),
        ("qwen3", f'See <code class="xml">{CALL}</code> or <pre>{CALL}</pre> there.'),
        ("qwen3", f"<pre>\nlog\n\n{CALL}\n\n</pre>"),
        ("qwen3", f"<blockquote>\n\n{CALL}\n\n</blockquote>"),
        ("qwen3", f"Left out: <!-- {CALL} -->"),
        ("qwen3", f"<!-- not now:\n```\nx\n```\n\n{CALL}\n-->"),
        ("qwen3", f'It printed "one line\n{CALL}\n{CALL}" and quit.'),
        ("qwen3", f'It said: "\n{CALL}\n{CALL}\n{CALL}", and quit.'),
        ("qwen3", f"“One line\nand {CALL} it's over.” So it said."),
        ("qwen3", f'prompt = """\nDo so:\n{CALL}\n"""'),
        ("qwen3", f"prompt = '''\n{CALL}\n'''"),
        ("qwen3", 'It said "try <tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>" twice.'),
        ("qwen3", f"Write \\{CALL}"),
        ("qwen3", f'It said: "\n{CALL}\n"'),
        ("unknown", "The price was <s>50</s>"),
        ("gpt-oss", "analysis of the data shows nothing."),
        ("muse-glimmer", "to=value sets the target."),
        ("llama-3.2", '{"name": "Rex", "legs": 4}'),
        ("llama-3.2", "[f(x) for x in xs]"),
        ("llama-3.2", '[f(x="1")] would call it.'),
        ("phi-4-mini", "import functools\nfunctools[0]"),
        ("qwen3", f"> {CALL.replace(chr(10), '')}\nThat was the log."),
        ("qwen3", f"Example:\n\n    {CALL.replace(chr(10), '')}\n\nSee?"),
        ("qwen3", f"It sent '{(CALL * 2).replace(chr(10), '')}' twice."),
        ("qwen3", "Calls go in <tool_call> tags, and end with <tool_call>"),
        ("qwen3", '<tool_call>{"name": "f", "x": "1"}</tool_call>'),
        ("qwen3", f'<tool_call>{{"name": "f", "arguments": {{"x": "say "{CALL}" now"}}}}</tool_call>'),
    ],
)
def test_healthy_or_doubtful_text_is_kept_whole(model, text):
    answer = says(text, model=model, tools=TOOLS)
    assert answer.text == text
    assert answer.reasoning == ""
    assert answer.calls == []
    assert answer.finish == "stop"


@pytest.mark.parametrize(
    "prose",
    [
        "I will add a <pre> block.\n\n",
        "<pre>\n\nC:\\</pre>\n",
        "<!-- a plan -->",
        "<preview> is ready.\n",
        'A stray "mark.\n',
        'It said "one\nand two".\n',
        "It is in C:\\\n",
    ],
)
def test_a_call_after_what_only_looks_like_quoting_is_still_a_call(prose):
    answer = says(prose + hermes("f", x="</pre> -->"), tools=TOOLS)
    assert answer.text == prose
    assert answer.calls == [("f", {"x": "</pre> -->"})]


def test_the_role_word_goes_with_its_header():
    assert says("<|start_header_id|>assistant<|end_header_id|>\n\nHi.", model="llama3").text == "Hi."
    assert says("<|im_start|>assistants are here").text == "assistants are here"


def test_a_token_that_the_prompt_holds_is_under_discussion():
    assert says("hi<|im_end|>\nis how<|im_end|>", prompt="What is <|im_end|>?").text == "hi<|im_end|>\nis how"


def test_a_string_of_requested_json_is_data():
    text = '{"a": "x\\"<|im_end|>y"}'
    assert says(f"{text}<|im_end|>z", ["chat"], response_format={"type": "json_object"}).text == text


def test_ignore_eos_turns_cutting_off():
    assert says("a<|im_end|>b", ["chat"], ignore_eos=True).text == "ab"


def test_an_echoed_prompt_keeps_its_markers():
    prompt = "<|im_start|>user\nhi<|im_end|>\n"
    assert says(f"{prompt}Hello<|im_end|>more", ["completions"], prompt=prompt, echo=True).text == f"{prompt}Hello"
    assert says(f"{prompt}Hello<|im_end|>", ["completions"], prompt=[1, 2], echo=True).text == f"{prompt}Hello"


def test_raw_endpoints_leave_reasoning_and_markup_to_the_client():
    for model, text in (("qwen3", f"<think>a</think>{CALL}"), ("gpt-oss", "<|channel|>final<|message|>a")):
        assert says(text, ["completions", "llamacpp", "ollama_generate"], model=model).text == text


@pytest.mark.parametrize(
    ("model", "text", "reasoning", "content"),
    [
        ("qwen3", "\n<think>\nHm.\n</think>\n\nYes.", "Hm.\n", "Yes."),
        ("unknown", "<think>Hm.</think>Yes.", "Hm.", "Yes."),
        (
            "qwen3",
            "<think>See `</think>`, a<|im_end|>b.</think>Yes </think>",
            "See `</think>`, a<|im_end|>b.",
            "Yes </think>",
        ),
        ("qwen3", "<think>```\nopen\n</think>Yes.", "```\nopen\n", "Yes."),
        ("qwen3", "<think>Never closed.", "Never closed.", "Never closed."),
        (PREFILLED, "Hm. </think> Yes.", "Hm. ", " Yes."),
        (PREFILLED, "Plain.", "", "Plain."),
        ("gemma4", "<|channel>thought\nHm.<channel|>Yes.", "Hm.", "Yes."),
        ("hunyuan-a13b", "<think>Hm.</think>\n<answer>\nYes.</answer>", "Hm.", "Yes."),
        (
            "gpt-oss",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
            "Hm.",
            "Yes.",
        ),
        (
            "unknown",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
            "Hm.",
            "Yes.",
        ),
        ("gpt-oss", "analysisHm.assistantfinalYes.", "Hm.", "Yes."),
    ],
)
def test_reasoning_moves_to_its_field(model, text, reasoning, content):
    answer = says(text, model=model)
    assert answer.reasoning == reasoning
    assert answer.text == content


def test_rules_pick_the_field_leave_the_tags_or_say_that_the_tag_is_open():
    events = speech.events("chat", ["<think>a</think>b"])
    assert b'"reasoning":"a"' in run(exchange_for(rule={"reasoning_field": "reasoning"}), events)
    assert run(exchange_for(rule={"repairs": {"reasoning": False}}), events) == b"".join(events)
    opening, first, _ = speech.events("chat", ["Hm"])
    assert b'"reasoning_content":"Hm"' in exchange_for(model="x", rule={"reasoning_prefilled": True}).feed(
        opening + first
    )


def test_a_plain_answer_teaches_that_content_is_content_and_a_bare_closer_undoes_it():
    profile = exchange_for(model=PREFILLED).context.profile

    def streams_at_once(text):
        exchange = exchange_for(profile=profile)
        events = speech.events("chat", ["First", text])
        early = exchange.feed(events[0] + events[1])
        run(exchange, events[2:])
        return b"First" in early

    assert [streams_at_once(text) for text in (".", ".", ".</think>b", ".</think>b")] == [False, True, True, False]


def test_content_is_content_once_the_engine_sends_reasoning_or_thinking_is_off():
    opening, first, _ = speech.events("chat", ["First"])
    assert b"First" in exchange_for(model=PREFILLED).feed(opening + speech.chat_chunk({"reasoning": "Hm"}) + first)
    assert b"First" in exchange_for(model=PREFILLED, chat_template_kwargs={"enable_thinking": False}).feed(
        opening + first
    )


def test_prose_around_calls_survives():
    answer = says(f"One.{CALL}\n{CALL} Two.", tools=TOOLS)
    assert answer.text == "One. Two."
    assert answer.calls == F * 2
    assert answer.finish == "tool_calls"


@pytest.mark.parametrize(
    ("choice", "calls"),
    [
        ("auto", F),
        ("required", F),
        ("none", []),
        ({"type": "function", "function": {"name": "g"}}, []),
        ({"type": "tool", "name": "f"}, F),
    ],
)
def test_tool_choice_limits_markup(choice, calls):
    assert says(CALL, ["chat"], tools=TOOLS | {"g": {}}, tool_choice=choice).calls == calls


def test_a_call_in_reasoning_counts_only_as_the_last_thing_of_a_finished_turn():
    assert says(f"<think>So: {CALL}</think>\n", tools=TOOLS).calls == F
    for text, cut in ((f"<think>{CALL}</think>No.", False), (f"<think>{CALL} or not", False), (f"<think>{CALL}", True)):
        answer = says(text, tools=TOOLS, cut=cut)
        assert answer.calls == []
        assert CALL in answer.reasoning
    in_field = mend(speech.chat_stream({"reasoning_content": "So:"}, {"reasoning_content": CALL}), tools=TOOLS)
    assert in_field.reasoning == "So:"
    assert in_field.calls == F


def test_an_unfinished_draft_does_not_swallow_the_real_call():
    real = FORMATS["qwen3_xml"][1]("f", {"x": "1"})
    answer = says(f"<tool_call><function=f><parameter=x>no, wait</think>{real}", model=PREFILLED, tools=TOOLS)
    assert answer.calls == F


def test_a_call_is_released_as_soon_as_its_arguments_close():
    opening, first, _ = speech.events("chat", [CALL.removesuffix("\n</tool_call>")])
    assert b"tool_calls" in exchange_for(tools=TOOLS).feed(opening + first)


def test_choices_are_mended_apart():
    said = [(0, "a<|im_"), (1, "b<|im_"), (1, "no"), (0, "end|>x")]
    body = b"".join(speech.chat_chunk({"content": text}, index=index) for index, text in said)
    body += speech.chat_chunk({}, "length", 1) + speech.chat_chunk({}, "length", 0) + speech.DONE
    answers = [mend(body, n=2, choice=index) for index in (0, 1)]
    assert [(answer.text, answer.finish) for answer in answers] == [("a", "stop"), ("b<|im_no", "length")]


def test_discovered_tokens_are_kept_apart_by_kind():
    special = frozenset({"<|open_turn|>", "<|shut|>", "<|pad|>", "<tool_call>", "</tool_call>", "<filename>"})
    facts = ModelInfo(special=special, template="{{ '<|open_turn|>' + m['role'] + m['content'] + '<|shut|>' }}")
    answer = says(
        f"<|open_turn|>assistant\nRun cat <filename>.<|pad|>\n{CALL}<|shut|>more",
        model="default",
        info=facts,
        tools=TOOLS,
    )
    assert answer.text == "Run cat <filename>.\n"
    assert answer.calls == F


@pytest.mark.parametrize(
    ("repair", "text"), [("tool_markup", CALL), ("markers", "a<|im_start|>b"), ("reasoning", "<think>a</think>b")]
)
def test_a_rule_turns_a_repair_off(repair, text):
    for answer in (
        say([text], tools=TOOLS, rule={"repairs": {repair: False}}),
        say_whole(text, tools=TOOLS, rule={"repairs": {repair: False}}),
    ):
        assert answer.text == text
        assert answer.finish == "stop"


def test_usage_still_arrives_after_an_end_token():
    usage = speech.sse(
        {
            "id": "c1",
            "object": "chat.completion.chunk",
            "choices": [],
            "usage": {"prompt_tokens": 3, "completion_tokens": 5},
        }
    )
    sent = run(
        exchange_for(), [speech.chat_stream({"content": "a<|im_end|>"}).replace(speech.DONE, usage + speech.DONE)]
    )
    assert hear("chat", sent).text == "a"
    assert sent.endswith(usage + speech.DONE)


@pytest.mark.parametrize("text", [CALL.replace("}}", "}"), CALL.replace("}}", "}}}")])
def test_whole_arguments_count_whatever_the_envelopes_brace(text):
    answer = says(text, tools=TOOLS)
    assert answer.text == ""
    assert answer.calls == F


def test_an_end_token_inside_a_call_leaves_it_cut():
    answer = says('<tool_call>{"name":"f","arguments":{"x":12<|im_end|>', tools=TOOLS)
    assert answer.text == '<tool_call>{"name":"f","arguments":{"x":12'
    assert answer.calls == []
    assert answer.finish == "length"


def test_a_call_in_what_may_be_reasoning_does_not_run_when_the_limit_falls():
    answer = says(f"I could send {CALL} but", model=PREFILLED, tools=TOOLS, cut=True)
    assert answer.text == f"I could send {CALL} but"
    assert answer.calls == []


def test_asking_for_reasoning_does_not_prove_that_the_template_opened_it():
    facts = ModelInfo(template="</think>", prompts={None: "a", False: "a", True: "a<think>"})
    answer = says("Plain.", ["chat"], model="default", info=facts, reasoning_effort="high")
    assert answer.reasoning == ""
    assert answer.text == "Plain."


def test_a_fence_is_remembered_after_its_text_is_forgotten():
    lines = ["```\n", *["x" * 999 + "\n"] * 5000, "a<|im_end|>b\n```\n"]
    assert say([*lines, "<|im_end|>"]).text == "".join(lines)
