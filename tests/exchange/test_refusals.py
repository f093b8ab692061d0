"""What becomes of a request that the engine refuses."""

import pytest

from proxy.backends.engine_info import EngineInfo
from proxy.exchange.loop import MOST_SENDS
from tests.support import speech
from tests.support.offline import Broken, Talk

LATE_SYSTEM = [{"role": "user", "content": "a"}, {"role": "system", "content": "b"}]


def refusal(words, status=400):
    return status, {"error": {"message": words}}


def test_a_refusal_that_is_sent_as_a_500_is_mended():
    talk = Talk(refusal("System message must be at the beginning.", 500), "Hi.", messages=LATE_SYSTEM)
    assert talk.answer.text == "Hi."
    assert [message["role"] for message in talk.requests[1]["messages"]] == ["user", "user"]


def test_a_hosted_engines_refusal_stands():
    hosted = EngineInfo(is_local=False)
    talk = Talk(refusal("No."), "Hi.", endpoint="messages", engine=hosted, messages=LATE_SYSTEM)
    assert talk.status == 400
    assert talk.endpoints == ["messages"]


def test_a_429_never_becomes_an_overflow():
    words = "Your request exceeds the context budget of this minute."
    talk = Talk(refusal(words, 429))
    assert talk.status == 429
    assert talk.answer.error == words


@pytest.mark.parametrize("prompt_tokens", [4096, 5000])
def test_a_lowered_limit_stays_positive(prompt_tokens):
    words = f"'max_tokens' is too large: 99. This model's maximum context length is 4096 tokens and your request has {prompt_tokens} input tokens"
    talk = Talk(refusal(words), "Hi.", max_tokens=99)
    assert len(talk.requests) == 1
    assert talk.answer.error.startswith("prompt is too long")


def test_a_refused_max_tokens_becomes_max_completion_tokens():
    words = "Unsupported parameter: 'max_tokens' is not supported with this model."
    talk = Talk(refusal(words), "Hi.", max_tokens=7)
    assert talk.requests[1]["max_completion_tokens"] == 7
    assert "max_tokens" not in talk.requests[1]


@pytest.mark.parametrize(("is_parallel", "status"), [(False, 400), (True, 200)])
def test_a_ban_on_parallel_calls_is_never_removed(is_parallel, status):
    def engine(request):
        return refusal("Unknown parameter: parallel_tool_calls") if "parallel_tool_calls" in request else "Hi."

    assert Talk(engine, tools={"f": {}}, parallel_tool_calls=is_parallel).status == status


def test_llama_cpp_pythons_broken_stream_reveals_its_overflow():
    def engine(request):
        return Broken(b"") if request["stream"] else refusal("Requested tokens (900) exceed context window of 512")

    talk = Talk(engine, engine=EngineInfo("llama-cpp-python"))
    assert talk.status == 400
    assert "maximum context length is 512" in talk.answer.error


def test_a_filtered_answer_is_a_refusal_in_messages():
    filtered = speech.chat_stream({"content": "I"}, finish="content_filter")
    assert Talk(filtered, endpoint="messages", rule={"protocol": "chat"}).answer.finish == "refusal"


LOCAL = EngineInfo(is_local=True)
NEW_WORDS = "Computer says no."
BOUNDED = {"f": {"x": {"type": "string", "maxLength": 99999}}}


@pytest.mark.parametrize(
    ("fields", "is_taken"),
    [
        ({"messages": LATE_SYSTEM}, lambda it: "system" not in str(it)),
        ({"tools": BOUNDED}, lambda it: "'maxLength'" not in str(it)),
        ({"request": speech.request("chat") | {"tools": [], "tool_choice": "auto"}}, lambda it: len(it) == 3),
        ({"endpoint": "responses"}, lambda it: "messages" in it),
    ],
)
@pytest.mark.parametrize("refused", [refusal(NEW_WORDS), refusal(NEW_WORDS, 500), speech.sse(refusal(NEW_WORDS)[1])])
def test_the_lossless_steps_are_taken_whatever_the_words(fields, is_taken, refused):
    talk = Talk(lambda request: "Hi." if is_taken(request) else refused, engine=LOCAL, **fields)
    assert talk.answer.text == "Hi."


def test_if_no_step_helps_the_first_refusal_stands():
    talk = Talk(refusal(NEW_WORDS), refusal("Other words"), engine=LOCAL, endpoint="messages", messages=LATE_SYSTEM)
    assert talk.answer.error == NEW_WORDS
    assert len(talk.requests) > 1


@pytest.mark.parametrize("status", [401, 402, 403, 429])
def test_trouble_with_the_account_is_no_refusal(status):
    talk = Talk(refusal("Unknown parameter: seed", status), engine=LOCAL, seed=1, messages=LATE_SYSTEM)
    assert len(talk.requests) == 1


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("Failed to parse input at pos 0: an unknown parameter temperature \ufffd", 500),
        ("Cannot decode: an unknown parameter temperature", 500),
        ("Flagged: 'is it an unknown parameter, this temperature here'", 400),
    ],
)
def test_an_error_that_quotes_the_model_or_the_user_costs_no_field(words, status):
    prompt = "Tell me, is it an unknown parameter, this temperature here?"
    talk = Talk(refusal(words, status), "Hi.", engine=LOCAL, prompt=prompt, temperature=0)
    assert all(request["temperature"] == 0 for request in talk.requests)


@pytest.mark.parametrize("field", ["provider", "routing"])
def test_a_typo_inside_a_field_does_not_remove_the_field(field):
    talk = Talk(
        refusal(f"Unrecognized key 'sortt' in {field}"), "Hi.", **{field: {"sortt": 1, "data_collection": "deny"}}
    )
    assert talk.status == 400


def test_a_forced_call_is_never_dropped():
    talk = Talk(refusal("tool_choice is not supported"), "At noon.", tools={"f": {}}, tool_choice="required")
    assert talk.status == 400


def test_a_field_that_was_left_out_in_vain_is_put_back():
    def engine(request):
        return refusal("Unknown parameter: store, near seed") if "store" in request else "Hi."

    talk = Talk(engine, request=speech.request("chat") | {"seed": 1, "store": False})
    assert talk.requests[-1]["seed"] == 1
    assert [it.limitation.key for it in talk.exchange.findings.refusals] == ["store"]


@pytest.mark.parametrize(("asked", "taken"), [("xhigh", "xhigh"), ("high", "medium"), ("max", "xhigh")])
def test_an_effort_is_never_replaced_by_a_refused_one(asked, taken):
    def engine(request):
        effort = request["reasoning_effort"]
        words = f"Unexpected reasoning effort {effort}. Supported are xhigh, medium and low."
        return "Hi." if effort in ("xhigh", "medium", "low") else refusal(words, 500)

    talk = Talk(engine, endpoint="responses", rule={"protocol": "chat"}, reasoning={"effort": asked})
    assert talk.requests[-1]["reasoning_effort"] == taken


def test_one_bound_covers_all_sends():
    fields = {f"field{number}": 1 for number in range(30)}

    def engine(request):
        return refusal(f"Unknown parameter: {next(key for key in request if key in fields)}")

    assert len(Talk(engine, **fields).requests) == MOST_SENDS


@pytest.mark.parametrize(
    "first",
    [
        refusal("EngineCore is dead", 500),
        refusal("error parsing tool call", 500),
        refusal(NEW_WORDS, 502),
        speech.sse({"error": {"message": NEW_WORDS, "code": 429}}),
        speech.chat_chunk({"content": "a"}) + speech.sse(refusal(NEW_WORDS)[1]),
        b"data: {]\n\ndata: {}\n\n",
    ],
)
def test_other_trouble_changes_no_request(first):
    talk = Talk(first, engine=LOCAL, messages=LATE_SYSTEM)
    assert all(request["messages"] == LATE_SYSTEM for request in talk.requests)


@pytest.mark.parametrize(
    ("refused", "fields", "takes_steps"),
    [
        (refusal("The model's template says no.", 404), {"engine": EngineInfo("mlx-lm", is_local=True)}, True),
        (refusal("The model's template says no.", 404), {}, False),
        (refusal(NEW_WORDS, 400), {"rule": {"retries": 0}}, True),
        (refusal(NEW_WORDS, 500), {"rule": {"retries": 0}}, False),
    ],
)
def test_which_statuses_call_for_the_lossless_steps(refused, fields, takes_steps):
    talk = Talk(refused, messages=LATE_SYSTEM, **{"engine": LOCAL} | fields)
    assert (len(talk.requests) > 1) == takes_steps


@pytest.mark.parametrize(
    ("refused", "rule", "is_sent_again"),
    [
        (refusal(NEW_WORDS, 400), None, True),
        (refusal(NEW_WORDS, 500), None, False),
        (speech.sse(refusal(NEW_WORDS)[1]), None, False),
        (refusal(NEW_WORDS, 500), {"protocol": "chat"}, True),
    ],
)
def test_a_request_with_effects_is_sent_again_only_if_it_was_turned_away(refused, rule, is_sent_again):
    talk = Talk(refused, "Hi.", endpoint="responses", engine=LOCAL, rule=rule, input=LATE_SYSTEM, store=True)
    assert (len(talk.requests) > 1) == is_sent_again


@pytest.mark.parametrize(("status", "count"), [(400, 1), (500, 0)])
def test_only_a_refusal_that_blames_the_request_is_remembered(status, count):
    talk = Talk(refusal("Unsupported parameter: seed", status), "Hi.", seed=1)
    assert talk.answer.text == "Hi."
    assert len(talk.exchange.findings.refusals) == count


@pytest.mark.parametrize(
    ("later", "words"),
    [(refusal("prompt is too long"), "prompt is too long"), (refusal("Slow down.", 429), "Slow down.")],
)
def test_trouble_that_a_lossless_step_runs_into_is_told(later, words):
    assert Talk(refusal(NEW_WORDS), later, engine=LOCAL, messages=LATE_SYSTEM).answer.error.startswith(words)


def test_a_refusal_behind_one_that_was_mended_is_told():
    assert Talk(refusal("Unknown parameter: seed"), refusal(NEW_WORDS), seed=1).answer.error == NEW_WORDS


def test_a_limit_that_the_protocol_requires_is_left_out_in_chat_form():
    talk = Talk(refusal("max_tokens is too large"), "Hi.", endpoint="messages", max_tokens=99)
    assert talk.endpoints == ["messages", "chat"]


@pytest.mark.parametrize("status", [*range(400, 430), *range(500, 506)])
def test_only_a_status_that_can_blame_the_request_gets_it_mended(status):
    talk = Talk(refusal("System message must be at the beginning.", status), "Hi.", messages=LATE_SYSTEM)
    assert (talk.status == 200) == (status in (400, 404, 415, 422, 500, 501))


@pytest.mark.parametrize("code", [*range(400, 410), 428, 429, 430, *range(502, 506)])
def test_in_a_stream_an_error_about_keys_load_or_time_is_no_refusal(code):
    error = speech.sse({"error": {"message": "System message must be at the beginning.", "code": code}})
    talk = Talk(error, "Hi.", messages=LATE_SYSTEM)
    assert (len(talk.requests) == 1) == (code in (401, 402, 403, 408, 429, 503, 504))


@pytest.mark.parametrize(("retries", "status"), [(0, 500), (1, 200)])
def test_a_500_in_unknown_words_is_mended_only_where_asking_again_is_allowed(retries, status):
    def refuses_late_system(request):
        return refusal("No.", 500) if request["messages"] == LATE_SYSTEM else "Hi."

    talk = Talk(refuses_late_system, messages=LATE_SYSTEM, engine=EngineInfo(is_local=True), rule={"retries": retries})
    assert talk.status == status
