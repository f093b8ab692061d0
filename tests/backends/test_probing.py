import json
import re

import pytest

from proxy.backends.probing import probe_by_counts, probe_by_prompts, probe_continuation
from proxy.backends.questions import known
from proxy.repairs.request.limitations import Quirk
from tests.support.asking import answered


def shows_all(request):
    return json.dumps([request.get("tools"), request["messages"]])


def drops_late_system(request):
    first, *rest = request["messages"]
    return json.dumps([request.get("tools"), first, [it for it in rest if it["role"] != "system"]])


def alternates(request):
    roles = " ".join(message["role"] for message in request["messages"])
    return "" if re.search(r"user user|(^|system )assistant", roles) else shows_all(request)


def shows_only_content(request):
    return json.dumps([message["content"] for message in request["messages"]])


def with_tools(refuses):
    """A template whose part for tools refuses a conversation in which `refuses` holds for some message."""

    def template(request):
        messages = request["messages"]
        is_refused = request.get("tools") and any(map(refuses, messages, [{}, *messages]))
        return "" if is_refused else shows_all(request)

    return template


def is_system(message, _):
    return message["role"] == "system"


def has_long_id(message, _):
    return len(message.get("tool_call_id", "")) > 9


def is_null(message, _):
    return message["content"] is None


def has_two_calls(message, _):
    return len(message.get("tool_calls", ())) > 1


def is_user_after_result(message, before):
    return message["role"] == "user" and before.get("role") == "tool"


def has_text_and_calls(message, _):
    return message["content"] and "tool_calls" in message


def by_prompts(template):
    return answered(probe_by_prompts(lambda chat: known(template(chat))), None)


def by_counts(template):
    return answered(probe_by_counts(lambda chat: known(len(template(chat).split()) or None)), None)


@pytest.mark.parametrize("probe", [by_prompts, by_counts])
@pytest.mark.parametrize(
    ("template", "quirks"),
    [
        (shows_all, set()),
        (lambda request: "", set()),
        (drops_late_system, {Quirk.ONE_SYSTEM_MESSAGE, Quirk.NO_LATE_SYSTEM}),
        (alternates, {Quirk.ALTERNATES}),
        (shows_only_content, {Quirk.NO_TOOLS, Quirk.NO_TOOL_HISTORY}),
        (with_tools(is_system), {Quirk.NO_SYSTEM}),
        (with_tools(has_long_id), {Quirk.NINE_CHARACTER_IDS}),
        (with_tools(is_null), {Quirk.NO_NULL_CONTENT}),
        (with_tools(has_two_calls), {Quirk.ONE_CALL_A_TURN}),
        (with_tools(is_user_after_result), {Quirk.NO_USER_AFTER_RESULT}),
        (with_tools(has_text_and_calls), {Quirk.NO_TEXT_BESIDE_CALLS}),
    ],
)
def test_probing_finds_what_a_template_drops_or_refuses_and_nothing_else(probe, template, quirks):
    assert probe(template) == quirks


def test_what_a_template_moves_to_the_end_is_written_at_the_start():
    def moves(request):
        system = [message for message in request["messages"][:1] if message["role"] == "system"]
        return json.dumps([request["messages"][len(system) :], system, request.get("tools")])

    assert by_prompts(moves) >= {Quirk.NO_SYSTEM, Quirk.NO_TOOLS}


@pytest.mark.parametrize("drops", [True, False])
def test_a_template_that_drops_reasoning_at_a_user_message_is_told(drops):
    def template(request):
        prompt = shows_all(request)
        return prompt.replace("WMTHOUGHT", "") if drops and request["messages"][-1]["role"] == "user" else prompt

    assert (Quirk.DROPS_REASONING in by_prompts(template)) == drops


def test_a_template_that_takes_everything_costs_six_one_token_requests():
    requests = []
    by_counts(lambda request: requests.append(request) or json.dumps(request))
    assert len(requests) == 6


@pytest.mark.parametrize(
    ("ending", "how"), [("{}", "exact"), ("{:.13}", "trimmed"), ("{}<end>", "none"), ("", "exact")]
)
def test_how_a_message_is_continued(ending, how):
    assert answered(probe_continuation(lambda chat: known(ending.format(chat["messages"][-1]["content"]))), None) == how
