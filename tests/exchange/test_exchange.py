"""What an exchange tells its driver."""

import pytest

from proxy.backends.engine_info import EngineInfo
from proxy.wire.failure import Failure
from tests.support import speech
from tests.support.asking import answered
from tests.support.hearing import hear
from tests.support.offline import TRANSLATED, Talk, exchange_for

READ = {"read": {"path": "string"}}
USER = {"role": "user", "content": "Go."}


@pytest.mark.parametrize(("answers", "stayed_useless"), [(["Hi."], False), (["", "Hi."], False), ([""], True)])
def test_it_tells_when_no_second_try_helped(answers, stayed_useless):
    exchange = Talk(*answers).exchange
    assert exchange.is_done
    assert exchange.findings.stayed_useless == stayed_useless


@pytest.mark.parametrize(("text", "is_engines"), [("Hi.", True), ("Hi.<|im_end|>", False)])
def test_it_tells_whether_a_whole_response_is_the_engines_own(text, is_engines):
    assert Talk(text, stream=False).exchange.reply.whole.is_engines == is_engines


@pytest.mark.parametrize(("tokens", "overflows"), [(None, False), (99, False), (100, True)])
def test_a_prompt_is_checked_against_the_context(tokens, overflows):
    exchange = exchange_for(engine=EngineInfo("llama-server", context_size=100), status=0)
    answers = {"/apply-template": {"prompt": "text"}, "/tokenize": {"count": tokens}}
    failure = answered(exchange.check_size(), lambda question: answers[question.path])
    assert (failure is not None) == overflows


@pytest.mark.parametrize("last", ["user", "assistant"])
def test_only_a_last_message_of_the_assistants_is_continued(last):
    messages = [USER, {"role": last, "content": "So"}]
    talk = Talk("on.", endpoint="messages", rule=TRANSLATED, messages=messages, engine=EngineInfo("vllm"))
    assert talk.requests[0].get("continue_final_message", False) == (last == "assistant")


def test_a_name_that_begins_an_offered_one_waits_for_its_rest():
    fragments = [{"name": "re"}, {"name": "ad"}, {"arguments": "{}"}]
    deltas = [{"tool_calls": [{"index": 0, "function": function}]} for function in fragments]
    assert Talk(speech.chat_stream(*deltas, finish="tool_calls"), tools=READ).answer.calls == [("read", {})]


@pytest.mark.parametrize(("code", "text"), [("engine_timeout", "<|im"), ("internal_error", "")])
def test_held_text_goes_out_before_an_error_unless_we_are_at_fault(code, text):
    exchange = exchange_for()
    sent = b"".join(map(exchange.feed, speech.events("chat", ["Hi.", "<|im"])[:-1]))
    answer = hear("chat", sent + exchange.fail(Failure(500, code, "No.", culprit="wiremend")))
    assert answer.text == f"Hi.{text}"
    assert answer.error == "No."
