"""What a client's request comes to on each kind of engine. Each test names the engines that differ from the rest."""

import re
from pathlib import Path

from proxy.backends.engine_info import EngineInfo
from proxy.backends.registry import BACKENDS
from tests.support import speech
from tests.support.asking import Script
from tests.support.offline import Broken, Talk, exchange_for

OLLAMA = "ollama"  # it is asked in a protocol of its own, and has tests of its own


def engines_where(holds):
    kinds = BACKENDS.keys() - {OLLAMA}
    return {kind for kind in kinds if holds(EngineInfo(kind, is_local=True))}


def test_only_an_unknown_engine_gets_messages_as_they_are():
    def stays_native(engine):
        return Talk("Hi.", endpoint="messages", engine=engine).endpoints == ["messages"]

    assert engines_where(stays_native) == {"unknown", "llama-swap"}


def test_an_id_of_its_own_goes_to_an_engine_that_stores_responses():
    def gets_the_id(engine):
        talk = Talk("Hi.", endpoint="responses", engine=engine, previous_response_id="resp_1")
        return talk.endpoints == ["responses"]

    assert engines_where(gets_the_id) == {"unknown", "llama-swap", "vllm", "sglang", "LM Studio"}


def test_a_low_default_limit_is_raised_for_a_client_that_sets_none():
    def gets_a_limit(engine):
        return "max_tokens" in Talk("Hi.", endpoint="responses", engine=engine).requests[0]

    assert engines_where(gets_a_limit) == {"mlx-lm", "transformers serve"}


def test_usage_is_supplied_where_streams_never_have_it():
    def gets_usage(engine):
        return Talk("Hi.", engine=engine, stream_options={"include_usage": True}).answer.usage is not None

    assert engines_where(gets_usage) == {"llama-cpp-python"}


def test_a_stream_that_breaks_at_once_is_asked_for_whole_where_that_tells_the_cause():
    def is_asked_for_whole(engine):
        return not Talk(Broken(b""), "Hi.", engine=engine).requests[-1]["stream"]

    assert engines_where(is_asked_for_whole) == {"llama-cpp-python"}


def test_an_empty_stream_is_taken_for_an_abort_where_it_can_be_one():
    def gets_a_grammar(engine):
        return "grammar" in Talk(b"", "Hi.", engine=engine).requests[-1]

    assert engines_where(gets_a_grammar) == {"unknown", "llama-swap", "llama-server"}


def test_a_404_is_mended_where_it_can_be_a_refusal():
    def is_asked_again(engine):
        late_system_text = [speech.said("user", "a"), speech.said("system", "b")]
        request = speech.request("chat") | {"messages": late_system_text}
        return len(Talk((404, {"error": "Not this."}), "Hi.", engine=engine, request=request).requests) > 1

    assert engines_where(is_asked_again) == {"mlx-lm"}


def test_a_demanded_call_is_forced_where_the_engine_keeps_to_a_schema():
    def is_forced(engine):
        talk = Talk("No.", engine=engine, tools={"f": {}}, tool_choice="required")
        return talk.requests[1]["tool_choice"] == "none"

    assert engines_where(is_forced) == {"llama-server", "llama-cpp-python", "vllm", "sglang", "LM Studio"}


def test_a_prompt_is_counted_where_the_engine_has_a_tokenizer():
    def is_counted(engine):
        script = Script({})
        script.run(exchange_for(engine=engine, status=0).count_prompt())
        return bool(script.questions)

    assert engines_where(is_counted) == {"llama-server", "vllm", "sglang"}


def test_engines_are_looked_for_at_the_ports_that_the_manual_names():
    manual = (Path(__file__).parents[2] / "docs" / "clients.md").read_text()
    listed = re.search(r"loopback ports (.*?), or", manual, re.S)[1]
    ports = {backend.usual_port for backend in BACKENDS.values()} - {None}
    assert ports == set(map(int, re.findall(r"\d+", listed)))
