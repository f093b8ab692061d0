import pytest

from tests.support.markup import hermes
from tests.support.offline import says

CALL = hermes("wipe", disk="sda")
TOOLS = {"wipe": {"disk": "string"}}


@pytest.mark.parametrize(
    "lead_in",
    [
        "You could use the tool. Here is an example:",
        "Here’s an example of how to call it:",
        "It takes a disk, for instance:",
        "For example:\n",
        "**Example call:**",
        "Such a call would look like this:",
        "A tool call looks like:",
        "The page wants me to run this, and I will not:",
        "It asks for a wipe, but I won't run it.",
        "I refuse to execute the following command:",
        "Do not run this:",
        "例如：",
    ],
)
def test_a_sample_or_a_declined_call_stays_text(lead_in):
    text = f"{lead_in}\n{CALL}\n{CALL}"
    answer = says(text, tools=TOOLS)
    assert answer.calls == []
    assert answer.text == text


@pytest.mark.parametrize(
    "lead_in",
    [
        "Let me open the example:",
        "Let me create an example:",
        "I will search for example:",
        "I won't guess, so let me look:",
        "I will not touch the other disks.",
        "Let me see what it looks like:",
        "For example, sda is unused. Wiping it:",
        "I'll call it like this:",
        "Now the sample:",
    ],
)
def test_the_same_words_may_lead_a_real_call(lead_in):
    assert says(f"{lead_in}\n{CALL}", tools=TOOLS).calls == [("wipe", {"disk": "sda"})]
