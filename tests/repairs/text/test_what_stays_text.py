"""Healthy text that comes close to a fault."""

import pytest

from tests.repairs.text.samples import CALL, TOOLS
from tests.support.markup import hermes
from tests.support.offline import says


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
