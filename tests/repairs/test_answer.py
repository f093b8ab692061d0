"""Finish reasons, usage, and what waits for the end of an answer."""

import pytest

from proxy.repairs.answer import MAX_CHOICES
from tests.support import speech
from tests.support.hearing import hear
from tests.support.markup import hermes
from tests.support.offline import TRANSLATED, Talk, exchange_for, mend, run, sent_so_far
from tests.support.speech import DONE, chat_chunk, chat_stream, sse
from tests.support.transcripts import call

OPENING = chat_chunk({"role": "assistant"})
HI = chat_chunk({"content": "Hi."})
FINISH_OFF = {"repairs": {"finish": False}}
TOOLS = {"f": {"x": "string"}}


def usage(**counts):
    return sse({"id": "c1", "object": "chat.completion.chunk", "choices": [], "usage": counts})


def tally_of(*events, **fields):
    exchange = exchange_for(**fields)
    run(exchange, [OPENING, *events])
    return dict(exchange.tally)


@pytest.mark.parametrize(
    ("first", "second", "finish"),
    [("stop", "stop", "stop"), ("stop", "length", "length"), ("length", "stop", "length")],
)
def test_of_two_finish_reasons_one_stays_and_a_cut_is_never_hidden(first, second, finish):
    events = [HI, chat_chunk({}, first), chat_chunk({}, second), DONE]
    assert mend(OPENING + b"".join(events)).finish == finish
    assert "finish" in tally_of(*events)


@pytest.mark.parametrize(
    ("events", "tally"),
    [
        ([HI, chat_chunk({}, "stop"), DONE], {}),
        ([HI, chat_chunk({}, "stop"), HI, chat_chunk({}, "stop"), DONE], {"finish": 1}),
        ([HI, DONE], {"finish": 1}),
        ([HI, chat_chunk({}, "stop"), sse({"error": {"message": "Boom", "type": "server_error"}})], {}),
        ([chat_chunk({"content": "Hi.<|im_end|>More"})], {"markers": 1, "end_of_turn": 1}),
    ],
)
def test_only_the_engines_own_mistake_is_counted(events, tally):
    assert tally_of(*events) == tally


@pytest.mark.parametrize("text", ["Hi.<|im_end|>", "Hi.<|im_end|>More"])
def test_with_the_repair_off_a_turn_that_we_ended_still_says_stop(text):
    assert mend(chat_stream({"content": text}, finish="length"), rule=FINISH_OFF).finish == "stop"


def test_with_the_repair_off_a_missing_reason_stays_missing():
    assert run(exchange_for(rule=FINISH_OFF), [OPENING + HI + DONE]) == OPENING + HI + DONE


def test_a_finish_reason_of_ours_comes_before_the_usage():
    counts = usage(prompt_tokens=1, completion_tokens=2)
    assert run(exchange_for(), [OPENING, HI, counts, DONE]).endswith(counts + DONE)


def test_released_text_comes_before_the_event_with_the_finish_reason():
    ending = chat_chunk({}, "stop") + DONE
    assert run(exchange_for(), [OPENING, chat_chunk({"content": "a <"}), ending]).endswith(ending)


def test_a_later_report_of_usage_changes_only_the_counts_that_it_has():
    exchange = exchange_for()
    run(exchange, [OPENING, HI, usage(prompt_tokens=7, completion_tokens=1), usage(completion_tokens=2), DONE])
    assert exchange.answer.usage.input == 7
    assert exchange.answer.usage.output == 2


def test_summed_usage_goes_into_the_engines_own_report():
    report = usage(prompt_tokens=7, completion_tokens=1, vendor="kept")
    talk = Talk(chat_stream().replace(DONE, report + DONE), "Hi.", stream_options={"include_usage": True})
    assert talk.body.count(b'"usage"') == 1
    assert b'"vendor":"kept"' in talk.body
    assert talk.answer.usage == (7, 2)


def test_one_choices_finish_does_not_hold_up_the_other():
    exchange = exchange_for(n=2)
    second = chat_chunk({"role": "assistant", "content": "b"}, index=1)
    exchange.feed(OPENING + HI + chat_chunk({}, "stop"))
    assert exchange.feed(second) == chat_chunk({}, "stop") + second


@pytest.mark.parametrize(
    ("choices", "ends", "awaits"), [(1, [], False), (1, [0], True), (2, [0], False), (2, [0, 1], True)]
)
def test_it_knows_when_only_the_terminator_is_missing(choices, ends, awaits):
    exchange = exchange_for(n=choices)
    exchange.feed(OPENING + HI)
    for index in ends:
        exchange.feed(chat_chunk({"content": "a"}, index=index) + chat_chunk({}, "stop", index))
    assert exchange.answer.awaits_terminator == awaits


def test_we_do_not_hang_up_on_the_usage_of_an_answer_that_has_finished():
    body = OPENING + chat_chunk({"content": "Hi.<|im_end|>More"}, "stop") + usage(prompt_tokens=7, completion_tokens=9)
    assert mend(body + DONE).usage == (7, 9)


def test_we_hang_up_only_when_every_choice_runs_on():
    body = chat_chunk({"content": "Hi.<|im_end|>More"}) + chat_chunk({"content": "b"}, "stop", 1) + DONE
    assert mend(body, n=2, choice=1).text == "b"


@pytest.mark.parametrize(("retries", "earlier", "is_held"), [(2, "", True), (0, "", False), (2, hermes("f"), False)])
def test_failed_markup_is_held_only_where_a_second_try_may_replace_it(retries, earlier, is_held):
    answer = sent_so_far([earlier, hermes("g"), "\n"], tools=TOOLS, rule={"retries": retries})
    assert (answer.text == "") == is_held


@pytest.mark.parametrize(
    ("choice", "name", "is_held"),
    [("auto", "g", False), ("required", "f", False), ("required", "g", True), ("none", "f", True)],
)
def test_a_call_is_held_only_where_it_may_break_the_contract(choice, name, is_held):
    answer = sent_so_far([call("{}", name, "a")], tools=TOOLS, tool_choice=choice, rule={"retries": 2})
    assert (answer.raw_calls == []) == is_held


def with_held_limit(limit, **fields):
    exchange = exchange_for(tools=TOOLS, **fields)
    exchange.context.profile.held_limit = limit
    return exchange


@pytest.mark.parametrize(("count", "is_refused"), [(5, False), (200, True)])
def test_markup_that_never_ends_is_an_error(count, is_refused):
    pieces = ['<tool_call>\n{"name": "f", "arguments": {"x": "', *["0123456789"] * count, '"}}']
    answer = hear("chat", run(with_held_limit(1000), speech.events("chat", pieces)))
    assert bool(answer.error) == is_refused


def test_text_that_goes_out_does_not_count_toward_that_limit():
    pieces = ["It is `<|im_end|>` here.\n"] * 200
    assert hear("chat", run(with_held_limit(1000), speech.events("chat", pieces))).error is None


@pytest.mark.parametrize(("count", "is_refused"), [(10, False), (100, True)])
def test_a_held_call_that_never_ends_is_one_too(count, is_refused):
    exchange = with_held_limit(1000, tool_choice="none", rule={"retries": 1})
    stream = chat_stream(call('{"x": "', "f", "a"), *[call("a" * 500)] * count, call('"}'))
    assert bool(hear("chat", run(exchange, [stream])).error) == is_refused


def test_endless_choices_are_an_error():
    body = b"".join(chat_chunk({"content": "a"}, index=index) for index in range(MAX_CHOICES + 1))
    assert b"too_many_choices" in run(exchange_for(n=2 * MAX_CHOICES), [body])


def test_an_engine_that_answers_in_another_protocol_is_mended_in_that_one():
    sent = run(exchange_for("completions"), speech.events("llamacpp", ["Hi.<|im_end|>"]))
    assert hear("llamacpp", sent).text == "Hi."


def test_a_last_message_adds_only_what_the_deltas_lacked():
    def ending(text):
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return sse({"id": "c1", "object": "chat.completion.chunk", "choices": [choice]}) + DONE

    assert mend(OPENING + HI + ending("Hi. More.")).text == "Hi. More."
    assert mend(OPENING + HI + ending("Other words.")).text == "Hi."


@pytest.mark.parametrize("delta", [{"content": "a"}, {"reasoning_content": "a"}, call("", "f", "a")])
def test_an_answer_has_begun_with_any_of_its_channels(delta):
    exchange = exchange_for("messages", rule=TRANSLATED, tools=TOOLS, stream=False)
    assert not exchange.answer.has_begun
    run(exchange, [chat_stream(delta)])
    assert exchange.answer.has_begun


@pytest.mark.parametrize(("prompts", "is_broken"), [(["a"], False), (["a", "b"], True)])
def test_a_stream_that_breaks_after_one_answer_lacks_those_to_further_prompts(prompts, is_broken):
    request = speech.request("completions") | {"prompt": prompts}
    events = b"".join(speech.events("completions", ["Hi."])).replace(DONE, b"")
    sent = run(exchange_for("completions", request=request), [events], intact=False)
    assert bool(hear("completions", sent).error) == is_broken
