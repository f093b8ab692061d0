"""An engine that dies. `tests/gateway/test_restarts.py` has the waiting."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.backends.engine_info import EngineInfo
from tests.support import speech
from tests.support.markup import hermes
from tests.support.offline import TRANSLATED, Broken, Talk, exchange_for, meaning, say
from tests.support.transcripts import call

TOOLS = {"f": {"x": "string"}}
TEXT = f"<think>Let me  see.\n</think>Here é goes:\n\n  it.\n{hermes('f', x='a b')}"


def can_continue(kind="llama-server", how="exact"):
    return EngineInfo(kind, continuation=how)


def dies_after(text, endpoint="chat"):
    return Broken(b"".join(speech.events(endpoint, list(text))[:-1]))


@given(
    st.integers(0, len(TEXT)), st.sampled_from(speech.CHAT_STYLE), st.booleans(), st.sampled_from(["exact", "trimmed"])
)
def test_wherever_it_dies_nothing_is_repeated_or_skipped(at, endpoint, is_translated, how):
    def go_on(request):
        last = request.get("messages", [{}])[-1]
        begun = last["content"] if last.get("role") == "assistant" else ""
        return TEXT[len(begun.rstrip() if how == "trimmed" else begun) :]

    first = dies_after(TEXT[:at], "chat" if is_translated else endpoint)
    rule = TRANSLATED if is_translated else None
    talk = Talk(first, go_on, endpoint=endpoint, rule=rule, engine=can_continue("unknown", how), tools=TOOLS)
    assert meaning(talk.answer) == meaning(say([TEXT], tools=TOOLS))
    assert "resume" in talk.repairs
    assert len(talk.answer.response_ids) <= 1


def test_the_new_attempts_id_limit_and_usage_are_those_of_one_answer():
    usage = speech.sse({"id": "c1", "choices": [], "usage": {"prompt_tokens": 13, "completion_tokens": 2}})
    rest = speech.chat_stream({"content": "de"}).replace(speech.DONE, usage + speech.DONE).replace(b'"c1"', b'"c2"')
    talk = Talk(
        dies_after("abc"),
        rest,
        engine=can_continue(),
        questions=lambda *_: {"count": 3},
        max_tokens=10,
        stream_options={"include_usage": True},
    )
    assert talk.answer.text == "abcde"
    assert talk.answer.response_ids == {"c1"}
    assert talk.answer.usage == (10, 5)
    assert talk.requests[1]["max_tokens"] == 7


@pytest.mark.parametrize("kind", ["llama-server", "vllm"])
def test_the_engines_own_reasoning_field_goes_on(kind):
    first = Broken(speech.chat_chunk({"role": "assistant", "reasoning_content": "Let me"}))
    talk = Talk(
        first, speech.chat_stream({"reasoning_content": " see."}, {"content": "Yes."}), engine=can_continue(kind)
    )
    assert talk.answer.reasoning == "Let me see."
    assert talk.answer.text == "Yes."
    assert "Let me" in str(talk.requests[1]["messages"][-1])


def test_a_raw_prompt_goes_on():
    talk = Talk(dies_after("abc", "completions"), "de", endpoint="completions", engine=can_continue())
    assert talk.answer.text == "abcde"
    assert talk.requests[1]["prompt"] == "Helloabc"


@pytest.mark.parametrize("endpoint", speech.ALL)
@pytest.mark.parametrize("streams", [True, False])
def test_a_request_of_which_the_client_saw_nothing_is_sent_again_to_any_engine(endpoint, streams):
    talk = Talk(dies_after("", endpoint) if streams else Broken(b"{"), "Hi.", endpoint=endpoint, stream=streams)
    assert talk.answer.text == "Hi."
    assert talk.requests[0] == talk.requests[1]


@pytest.mark.parametrize(
    ("first", "fields", "requests"),
    [
        (dies_after("abc"), {"engine": EngineInfo("llama-cpp-python")}, 1),
        (dies_after("abc"), {"rule": {"retries": 0}}, 1),
        (dies_after("abc"), {"rule": {"repairs": {"resume": False}}}, 1),
        (dies_after("abc"), {"response_format": {"type": "json_object"}}, 1),
        (dies_after("abc"), {"n": 2}, 1),
        (Broken(speech.chat_chunk({"role": "assistant"} | call('{"x": "a', "f", "a", type="function"))), {}, 1),
        (dies_after("abc"), {}, 2),
    ],
)
def test_where_it_cannot_be_done_exactly_or_dies_again_it_is_an_error(first, fields, requests):
    talk = Talk(first, **{"engine": can_continue(), "tools": TOOLS} | fields)
    assert "broke off" in talk.answer.error
    assert len(talk.requests) == requests


def test_vllm_reports_its_dead_core_in_the_stream():
    first = (
        dies_after("abc")
        + speech.sse({"error": {"code": 500, "message": "EngineCore encountered an issue."}})
        + speech.DONE
    )
    talk = Talk(first, "de", engine=can_continue("vllm"))
    assert talk.answer.text == "abcde"
    assert talk.requests[1]["continue_final_message"] is True


@pytest.mark.parametrize("constraint", [{"grammar": "root ::= .*"}, {"tool_choice": "required"}])
def test_a_constrained_answer_does_not_go_on(constraint):
    talk = Talk(dies_after("abc"), "de", engine=can_continue(), tools=TOOLS, **constraint)
    assert "broke off" in talk.answer.error
    assert len(talk.requests) == 1


@pytest.mark.parametrize("prefill", ["Once ", [{"type": "text", "text": "On"}, {"type": "text", "text": "ce "}]])
def test_the_clients_prefill_survives(prefill):
    messages = [{"role": "user", "content": "Tell."}, {"role": "assistant", "content": prefill}]
    talk = Talk(dies_after("upon"), " a time", engine=can_continue(), messages=messages)
    assert talk.requests[1]["messages"][1:] == [{"role": "assistant", "content": "Once upon"}]


def test_a_refused_continuation_reports_the_first_break():
    talk = Talk(dies_after("abc"), (400, {"error": {"message": "No prefill here"}}), engine=can_continue())
    assert talk.answer.text == "abc"
    assert "broke off" in talk.answer.error


def test_the_limit_counts_tokens_and_not_events():
    one_event = Broken(speech.chat_chunk({"role": "assistant", "content": "one two three"}))
    talk = Talk(one_event, " four", engine=can_continue(), questions=lambda *_: {"count": 3}, max_tokens=5)
    assert talk.requests[1]["max_tokens"] == 2


def test_an_answer_that_died_at_its_limit_is_not_overrun():
    talk = Talk(dies_after("abc"), "d", engine=can_continue(), questions=lambda *_: {"count": 5}, max_tokens=5)
    assert len(talk.requests) == 1


def test_a_request_with_a_hosted_tool_is_not_sent_again():
    request = speech.request("responses") | {"tools": [{"type": "mcp", "server_label": "mail"}]}
    talk = Talk(dies_after("", "responses"), "Sent.", endpoint="responses", request=request)
    assert "broke off" in talk.answer.error
    assert len(talk.requests) == 1


def test_a_stream_that_ends_in_good_order_after_its_opening_has_died():
    talk = Talk(speech.events("chat", [])[0], "Hi.")
    assert talk.answer.text == "Hi."
    assert "resume" in talk.repairs


def test_the_text_is_counted_once_the_engine_is_back():
    exchange = exchange_for(engine=can_continue(), rule={"retries": 1})
    exchange.feed(dies_after("abc"))
    exchange.close(intact=False)
    assert exchange.step.after_restart


def test_where_it_cannot_be_counted_each_event_is_a_token():
    assert Talk(dies_after("abc"), "d", engine=can_continue(), max_tokens=10).requests[1]["max_tokens"] == 7


def test_a_chat_answer_with_no_limit_gets_none():
    assert "max_tokens" not in Talk(dies_after("abc"), "d", engine=can_continue("vllm")).requests[1]


def test_a_raw_answer_keeps_to_the_engines_default_limit():
    first = dies_after("abc", "completions")
    talk = Talk(first, "d", endpoint="completions", engine=can_continue("vllm"), questions=lambda *_: {"count": 3})
    assert talk.requests[1]["max_tokens"] == 13


@pytest.mark.parametrize(
    ("endpoint", "fields"),
    [
        ("completions", {"engine": EngineInfo()}),
        ("completions", {"prompt": [1, 2]}),
        ("completions", {"echo": True}),
        ("ollama_generate", {"engine": can_continue("ollama")}),
    ],
)
def test_a_raw_answer_that_cannot_go_on_exactly_is_an_error(endpoint, fields):
    talk = Talk(dies_after("abc", endpoint), "d", endpoint=endpoint, **{"engine": can_continue()} | fields)
    assert len(talk.requests) == 1


def test_a_raw_answer_that_was_translated_goes_on_as_chat():
    assert Talk(dies_after("abc"), "d", endpoint="ollama_generate", engine=can_continue()).answer.text == "abcd"


def test_an_answer_that_died_within_a_character_does_not_go_on():
    assert len(Talk(dies_after("a\udcc3"), "d", engine=can_continue()).requests) == 1


def test_reasoning_goes_on_behind_the_models_own_opener():
    first = Broken(speech.chat_chunk({"role": "assistant", "reasoning_content": "Hm"}))
    talk = Talk(first, "Yes.", model="seed-oss", engine=can_continue("vllm"))
    assert talk.requests[1]["messages"][-1]["content"] == "<seed:think>Hm"


@pytest.mark.parametrize(
    ("rest", "text"),
    [(["\n", " ", "b"], "a\n b"), (["\n b"], "a\n b"), (["b", "\n"], "a\n b\n"), (["\n", "\n", " b"], "a\n \n b")],
)
def test_white_space_that_the_template_trimmed_is_not_said_twice(rest, text):
    talk = Talk(dies_after("a\n "), b"".join(speech.events("chat", rest)), engine=can_continue("unknown", "trimmed"))
    assert talk.answer.text == text
