"""The text in the error with which llama-server throws an answer away."""

import pytest

from proxy.backends.aborts import Abort, unsent_part
from proxy.repairs.pieces import Reasoning, Text


@pytest.mark.parametrize(
    ("abort", "streamed", "is_whole"),
    [
        (Abort(), False, False),
        (Abort("a\ufffd", 0), True, False),
        (Abort("a\ufffd", 0), False, True),
        (Abort("a\ufffd", 22), True, True),
        (Abort("a\ufffdb", 0), True, True),
    ],
)
def test_only_a_raw_stream_stops_at_the_bad_byte(abort, streamed, is_whole):
    assert abort.is_whole(streamed=streamed) == is_whole


@pytest.mark.parametrize(("text", "whole"), [("Hm. Yes.", "Hm. Yes."), ("Yes.", "Hm. Yes.")])
def test_the_reasoning_is_counted_once(text, whole):
    assert Abort(text).all_text("Hm. ") == whole


@pytest.mark.parametrize(
    ("length", "tokens", "limit", "reason"),
    [
        (999, 999, None, "stop"),
        (9, 97, 100, "length"),
        (9, 96, 100, "stop"),
        (250, None, 100, "length"),
        (249, None, 100, "stop"),
    ],
)
def test_the_length_of_the_text_tells_why_it_ended(length, tokens, limit, reason):
    assert Abort("a" * length).reason(tokens, limit) == reason


@pytest.mark.parametrize(
    ("text", "content", "thoughts", "unsent"),
    [
        ("One two", "One", "", [Text(" two")]),
        ("\nOne two", "One ", "", [Text("two")]),
        (" One two", " One", "", [Text(" two")]),
        ("Other", "One", "", None),
        ("<think>\nHm, so", "", "Hm", [Reasoning(", so")]),
        ("Hm, so", "", "Hm", [Reasoning(", so")]),
        ("<think>Hm.</think>\nOne two", "One", "Hm", [Reasoning("."), Text(" two")]),
        ("One two", "One", "One", [Text(" two")]),
    ],
)
def test_only_what_the_deltas_lacked_is_taken_from_the_error(text, content, thoughts, unsent):
    assert unsent_part(text, content, thoughts) == unsent
