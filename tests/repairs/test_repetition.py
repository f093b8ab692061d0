"""Reasoning that repeats itself exactly."""

import pytest

from proxy.repairs.repetition import RepetitionWatch

LOOP = "Wait, let me check that again. "
COUNTING = "".join(f"Step {number}. " for number in range(2000))


def noticed_after(text, size):
    """Return how many characters had been fed when the loop came to light."""
    watch = RepetitionWatch()
    for at in range(0, len(text), size):
        watch.feed(text[at : at + size])
        if watch.is_looping:
            return at + size
    return None


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_loop_is_noticed_at_the_same_place_however_it_is_cut(size):
    assert 4096 <= noticed_after(LOOP * 1000, size) < 4096 + size


@pytest.mark.parametrize("text", [COUNTING, LOOP * 100 + COUNTING, COUNTING + LOOP * 100, COUNTING[:3000] * 3])
def test_a_few_repeats_are_no_loop(text):
    assert noticed_after(text, 100) is None


def test_it_tells_ahead_when_it_will_look():
    watch = RepetitionWatch()
    watch.feed("a" * 1500)
    assert not watch.is_due("a" * 547)
    assert watch.is_due("a" * 548)


@pytest.mark.parametrize(("length", "is_loop"), [(7 * 1024, False), (8 * 1024, True)])
def test_a_long_passage_is_a_loop_at_its_fourth_time(length, is_loop):
    text = (COUNTING[:2048] * 4)[:length]
    assert (noticed_after(text, 1024) is not None) == is_loop
