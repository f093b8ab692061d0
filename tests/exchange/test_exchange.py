"""What an exchange tells its driver."""

import json

import pytest

from proxy.backends.engine_info import EngineInfo
from proxy.exchange.documents import ReadPdf
from proxy.exchange.exchange import Exchange
from proxy.protocols.apis import APIS
from proxy.repairs.request.limitations import Quirk
from proxy.wire.failure import Failure
from tests.support import speech
from tests.support.asking import Script, answered
from tests.support.hearing import hear
from tests.support.offline import TRANSLATED, Talk, exchange_for

USER = {"role": "user", "content": "Go."}


@pytest.mark.parametrize(("answers", "stayed_useless"), [(["Hi."], False), (["", "Hi."], False), ([""], True)])
def test_it_tells_when_no_second_try_helped(answers, stayed_useless):
    exchange = Talk(*answers).exchange
    assert exchange.is_done
    assert exchange.findings.stayed_useless == stayed_useless


@pytest.mark.parametrize(("text", "is_engines"), [("Hi.", True), ("Hi.<|im_end|>", False)])
def test_it_tells_whether_a_whole_response_is_the_engines_own(text, is_engines):
    assert Talk(text, stream=False).exchange.reply.whole.is_engines == is_engines


@pytest.mark.parametrize(("tokens", "overflows"), [(None, False), (99, False), (100, True), (101, True)])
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


@pytest.mark.parametrize(("code", "text"), [("engine_timeout", "<|im"), ("internal_error", "")])
def test_held_text_goes_out_before_an_error_unless_we_are_at_fault(code, text):
    exchange = exchange_for()
    sent = b"".join(map(exchange.feed, speech.events("chat", ["Hi.", "<|im"])[:-1]))
    answer = hear("chat", sent + exchange.fail(Failure(500, code, "No.", culprit="wiremend")))
    assert answer.text == f"Hi.{text}"
    assert answer.error == "No."


GONE = Failure(502, "engine_unreachable", "Gone.", culprit="engine")


def test_a_request_that_never_left_waits_for_the_engine_once():
    exchange = exchange_for(status=0, rule={"retries": 2})
    exchange.broke_off(GONE, was_sent=False)
    assert exchange.step.request.after_restart
    exchange.broke_off(GONE, was_sent=False)
    assert exchange.reply.failure is GONE
    assert exchange.repairs == []


@pytest.mark.parametrize(("was_sent", "is_done"), [(True, True), (False, False)])
def test_a_request_with_effects_is_sent_again_only_if_it_never_left(was_sent, is_done):
    exchange = exchange_for("responses", status=0, rule={"retries": 2}, store=True)
    exchange.broke_off(GONE, was_sent=was_sent)
    assert exchange.is_done == is_done


def test_if_the_engine_never_comes_back_the_client_is_told_of_the_first_break():
    exchange = exchange_for(rule={"retries": 2})
    exchange.close(intact=False)
    exchange.broke_off(GONE, was_sent=False)
    assert exchange.reply.failure.code == "broken_stream"


def test_an_answer_that_lacks_only_its_terminator_outlives_a_timeout():
    exchange = exchange_for()
    sent = exchange.feed(speech.chat_stream({"content": "Hi."}).removesuffix(speech.DONE))
    answer = hear("chat", sent + exchange.fail(GONE))
    assert answer.finish == "stop"
    assert answer.error is None


def test_it_can_fail_before_it_has_started():
    exchange = Exchange(APIS["chat"], {}, b"{}")
    exchange.fail(GONE)
    assert exchange.is_done
    assert exchange.answer is None
    assert exchange.reply.whole.status == 502


def test_the_repairs_of_a_running_attempt_are_listed():
    assert exchange_for("messages", rule=TRANSLATED).repairs == ["translation"]


def test_a_keep_alive_is_a_comment():
    assert exchange_for().keep_alive() == b": keep-alive\n"


def test_in_responses_it_is_an_event():
    assert exchange_for("responses").keep_alive().endswith(b'"keepalive","sequence_number":1}\n\n')


@pytest.mark.parametrize(
    "fields",
    [
        {"engine": EngineInfo("llama-server")},
        {"engine": EngineInfo("mlx-lm", context_size=1)},
        {"engine": EngineInfo("llama-server", context_size=1), "endpoint": "completions"},
        {"engine": EngineInfo("llama-server", context_size=1), "rule": {"repairs": {"overflow": False}}},
    ],
)
def test_the_engine_is_not_asked_to_count_where_nothing_could_come_of_it(fields):
    engine = Script({})
    engine.run(exchange_for(status=0, **fields).check_size())
    assert engine.questions == []


def test_too_little_memory_is_an_error_that_says_so(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("proxy.exchange.exchange.prepare", exhausted)
    assert exchange_for().reply.whole.status == 413


def stored(answer):
    """Return what the client has got when the store is asked, and the response at the end."""
    exchange = exchange_for("responses", rule=TRANSLATED)
    early = exchange.feed(speech.chat_stream({"content": "Hi."})) + exchange.keep_alive()
    late = exchange.answer_question(answer)
    return early, json.loads(late.rpartition(b"data: ")[2])["response"]


def test_a_response_is_stored_before_the_client_learns_that_it_is_finished():
    early, response = stored({"stored": True})
    assert b"response.completed" not in early
    assert response["store"] is True


def test_one_that_could_not_be_stored_says_so():
    _, response = stored({})
    assert response["store"] is False


PDF = "data:application/pdf;base64,AAAA"
WITH_PDF = [speech.said("user", [{"type": "file", "file": {"file_data": PDF}}] * 2)]
NO_FILES = EngineInfo(limitations=frozenset([Quirk.NO_FILES]))


@pytest.mark.parametrize(("answer", "words"), [({"text": "Page one"}, b"Page one"), ({}, b"could not be read")])
def test_the_driver_reads_each_pdf_once(answer, words):
    exchange = exchange_for(status=0, engine=NO_FILES, messages=WITH_PDF)
    assert exchange.step == ReadPdf(PDF)
    exchange.answer_question(answer)
    assert words in exchange.step.request.body


@pytest.mark.parametrize(
    "fields",
    [
        {"engine": EngineInfo(limitations=frozenset([Quirk.NO_IMAGES]))},
        {"engine": NO_FILES, "rule": {"repairs": {"media": False}}},
        {"engine": NO_FILES, "endpoint": "completions"},
    ],
)
def test_a_pdf_that_goes_to_the_engine_is_not_read(fields):
    assert PDF.encode() in exchange_for(status=0, messages=WITH_PDF, **fields).step.request.body
