import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.wire.failure import Failure
from proxy.wire.json_scanner import JsonScanner, mend_value
from proxy.wire.request_text import MAX_VALUES, parse_request
from tests.support import speech
from tests.support.offline import exchange_for, mend, mend_whole, run
from tests.support.speech import chat_stream
from tests.support.strategies import cuts

BODY = chat_stream({"content": "one"}, {"content": "@"})

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(BODY.replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(BODY.replace(b"\n", b"\r"), id="CR"),
        pytest.param(b"\xef\xbb\xbf" + BODY, id="BOM"),
        pytest.param(BODY.replace(b"\n\n", b"\n"), id="no blank lines"),
        pytest.param(BODY.replace(b"\n\n", b""), id="no line ends"),
        pytest.param(BODY.replace(b"data: ", b""), id="no prefix"),
        pytest.param(BODY.replace(b"data: ", b"data: data: "), id="prefix twice"),
        pytest.param(BODY.replace(b"\n\n", b"\n\ndata:\n\n: note\n\n"), id="empty events"),
        pytest.param(BODY.replace(b"data: {", b"id: 1\ndata: {"), id="ids"),
        pytest.param(b'event: ping\ndata: {"at":1}\n\n' + BODY + speech.DONE, id="ping, DONE twice"),
        pytest.param(BODY.removesuffix(speech.DONE), id="no DONE"),
        pytest.param(BODY.replace(b'"created":1', b'"created":NaN,"p":-Infinity'), id="not finite"),
        pytest.param(speech.whole("chat", "one@"), id="whole body"),
    ],
)
def test_framing(body):
    for answer in (mend(body), mend_whole(body)):
        assert answer.text == "one@"
        assert answer.finish == "stop"


def test_an_event_with_no_name_and_no_data_is_dropped():
    assert run(exchange_for(), [b"event\n\n" + BODY]) == BODY


@pytest.mark.parametrize(
    ("spelling", "text"),
    [
        (b"a\tb\n\nc\x1b", "a\tb\n\nc\x1b"),
        (rb"\d \u12", r"\d \u12"),
        (b"\xa1 \xe2x", "\ufffd \ufffdx"),
        (rb"\ud83d", "\ufffd"),
    ],
)
def test_text_that_json_does_not_allow(spelling, text):
    assert mend(BODY.replace(b"@", spelling)).text == f"one{text}"
    assert mend_whole(speech.whole("chat", "@").replace(b"@", spelling)).text == text


def test_surrogate_halves_in_two_events_are_joined():
    assert mend(BODY.replace(b"one", rb"\ud83d").replace(b"@", rb"\ude00")).text == "😀"


def test_an_event_beyond_repair_is_an_error():
    answer = mend(BODY.replace(b'"@"', b"]]"))
    assert answer.text == "one"
    assert bool(answer.error) is True


def test_a_mended_event_keeps_unknown_fields_and_large_numbers():
    sent = run(exchange_for(), [speech.chat_chunk({"content": "a<|im_start|>b", "x": 1}, "stop", seed=10**30)])
    assert b'"content":"ab","x":1' in sent
    assert b'"seed":%d' % 10**30 in sent


def test_line_separators_are_escaped_for_ollamas_client():
    body = b"".join(speech.events("ollama_chat", ["a", "\u2028"])).replace(rb"\u2028", "\u2028".encode())
    assert mend(body, "ollama_chat").text == "a\u2028"


@given(json_values, st.booleans(), st.data())
def test_valid_json_is_never_reinterpreted(value, ascii_only, data):
    text = json.dumps([value, "C:\temp"], ensure_ascii=ascii_only)
    scanner = JsonScanner()
    assert "".join(map(scanner.feed, filter(None, data.draw(cuts(text))))) == text
    assert scanner.closed


@pytest.mark.parametrize(("text", "value"), [(r'"C:\temp\users\new"', r"C:\temp\users\new"), (r'"\d+\n"', "\\d+\n")])
def test_invalid_escapes_are_literal(text, value):
    assert json.loads(mend_value(text)) == value


def test_a_request_may_hold_values_up_to_the_limit_and_any_commas_in_its_text():
    picture = b'"%b"' % (b"A" * 200_000)
    at_limit = b"[%b%b]" % (b"0," * (MAX_VALUES - 1), picture)
    assert len(parse_request(at_limit)) == MAX_VALUES
    assert parse_request(b'["%b"]' % (b",[{" * MAX_VALUES)) == [",[{" * MAX_VALUES]
    with pytest.raises(Failure, match="JSON values"):
        parse_request(at_limit.replace(picture, b"[%b]" % picture))
