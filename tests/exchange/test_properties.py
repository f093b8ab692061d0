import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import speech, transcripts, vocabulary
from tests.support.hearing import hear
from tests.support.offline import exchange_for, meaning, run, say, say_whole
from tests.support.strategies import cuts

healthy_tokens = st.lists(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="<[]"), min_size=1), max_size=8
)


@st.composite
def hostile(draw):
    model = draw(st.sampled_from(vocabulary.MODELS))
    words = st.sampled_from(vocabulary.fragments(model)) | st.sampled_from(vocabulary.PROSE)
    fields = draw(st.sampled_from([{}, {"enable_thinking": True}, {"enable_thinking": False}]))
    fields = {"model": model, "tools": draw(st.sampled_from([vocabulary.TOOLS] * 3 + [None])), **fields}
    return "".join(draw(st.lists(words, max_size=14))), fields | {"cut": draw(st.booleans())}


@settings(max_examples=settings().max_examples * 8)
@given(hostile(), st.sampled_from(speech.ALL), st.data())
def test_any_split_and_no_streaming_give_the_same_result(case, endpoint, data):
    text, fields = case
    expected = meaning(say_whole(text, endpoint, **fields))
    assert meaning(say(data.draw(cuts(text)), endpoint, **fields)) == expected


@settings(max_examples=settings().max_examples * 3)
@given(hostile(), st.sampled_from(speech.CHAT_STYLE))
def test_every_protocol_gives_the_same_result(case, endpoint):
    text, fields = case
    assert meaning(say([text], endpoint, **fields)) == meaning(say([text], "chat", **fields))


@given(hostile(), st.sampled_from(["", "<think>"]), st.data())
def test_a_role_in_every_event_comes_once_and_changes_nothing_else(case, opener, data):
    text = opener + case[0]
    fields = case[1] | {"cut": False}
    expected = meaning(say_whole(text, **fields))
    del fields["cut"]
    body = speech.chat_stream(*({"role": "assistant", "content": piece} for piece in data.draw(cuts(text))))
    sent = run(exchange_for(**fields), [body])
    assert meaning(hear("chat", sent)) == expected
    assert sent.count(b'"role"') == 1


@given(hostile(), st.sampled_from(speech.ALL), st.data())
def test_tcp_may_cut_anywhere(case, endpoint, data):
    text, fields = case
    body = b"".join(speech.events(endpoint, [text[:5], text[5:]], fields.pop("cut")))
    sent = [run(exchange_for(endpoint, **fields), reads) for reads in ([body], data.draw(cuts(body)))]
    assert hear(endpoint, sent[0]) == hear(endpoint, sent[1])


@pytest.mark.parametrize("endpoint", speech.ALL)
@given(tokens=healthy_tokens, cut=st.booleans())
def test_a_healthy_response_goes_on_byte_for_byte(endpoint, tokens, cut):
    tokens = ["Well", *tokens]
    events = speech.events(endpoint, tokens, cut)
    exchange = exchange_for(endpoint, tools=vocabulary.TOOLS)
    assert run(exchange, events) == b"".join(events)
    assert not exchange.tally
    body = speech.whole("chat", "".join(tokens), cut)
    exchange = exchange_for(stream=False, tools=vocabulary.TOOLS)
    assert run(exchange, [body]) == body


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="<[]")), st.data())
def test_bytes_split_between_events_are_joined(text, data):
    pieces = [piece.decode(errors="surrogateescape") for piece in data.draw(cuts(f"a{text}".encode()))]
    assert say(pieces).text == f"a{text}"


@pytest.mark.parametrize("endpoint", speech.ALL)
@given(data=st.data())
def test_a_stream_that_breaks_off_is_an_error_after_its_text(endpoint, data):
    opening, *deltas, _ = speech.events(endpoint, ["one", " two <", "|"])
    body = opening + b"".join(deltas)
    answer = hear(endpoint, run(exchange_for(endpoint), [body[: data.draw(st.integers(0, len(body)))]]))
    assert answer.error
    assert answer.finish is None
    assert answer.text in ("", "one", "one two <", "one two <|")


@pytest.mark.parametrize("endpoint", transcripts.EVENTS)
@settings(max_examples=settings().max_examples * 5)
@given(data=st.data())
def test_events_in_any_order_come_out_valid(endpoint, data):
    choices = transcripts.EVENTS[endpoint]
    events = data.draw(st.lists(st.sampled_from(choices), max_size=12)) + choices[-2:]
    answer = hear(endpoint, run(exchange_for(endpoint, tools=vocabulary.TOOLS), events))
    assert answer.error or answer.finish != "tool_calls" or all(isinstance(given, dict) for _, given in answer.calls)
