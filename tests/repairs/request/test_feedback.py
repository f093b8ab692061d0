from proxy.repairs.request.feedback import Feedback
from tests.support.speech import said

FEEDBACK = Feedback("<tool_call>", "It can't be read.")


def test_it_goes_behind_the_last_result_and_keeps_what_follows():
    first, result, note = FEEDBACK.after_result([said("user", "Go"), said("tool", "12"), said("system", "Note")])
    assert first == said("user", "Go")
    assert result["content"].startswith("12")
    assert FEEDBACK.complaint in result["content"]
    assert note == said("system", "Note")


def test_it_has_no_place_there_if_a_user_spoke_last():
    assert FEEDBACK.after_result([said("tool", "12"), said("user", "Go")]) is None
