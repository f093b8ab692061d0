import pytest

from proxy.backends.engine_info import EngineInfo
from proxy.backends.registry import BACKENDS
from proxy.repairs.request.limitations import Quirk
from tests.support import speech
from tests.support.offline import Talk

LLAMA_SERVER = EngineInfo("llama-server", limitations=BACKENDS["llama-server"].limitations | {Quirk.NO_IMAGES})
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
READ = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "read", "input": {}}]}


@pytest.mark.parametrize("endpoint", speech.CHAT_STYLE)
def test_it_is_always_asked_in_chat_form(endpoint):
    assert Talk("Hi.", endpoint=endpoint, engine=LLAMA_SERVER).endpoints == ["chat"]


def test_the_effort_and_bare_json_are_said_as_it_reads_them():
    fields = {"reasoning": {"effort": "high"}, "text": {"format": {"type": "json_object"}}}
    (sent,) = Talk("{}", endpoint="responses", engine=LLAMA_SERVER, **fields).requests
    assert sent["chat_template_kwargs"]["reasoning_effort"] == "high"
    assert sent["response_format"]["schema"] == {"type": "object"}


def test_an_image_in_a_result_becomes_a_note_in_that_result():
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": [IMAGE]}]}
    talk = Talk("Hi.", endpoint="messages", engine=LLAMA_SERVER, tools={"read": {}}, messages=[READ, result])
    last = talk.requests[0]["messages"][-1]
    assert last["role"] == "tool"
    assert "can't see images" in last["content"]


@pytest.mark.parametrize(
    ("fields", "later", "status"),
    [
        ({}, [], 400),
        ({"tools": {"read": {}}, "tool_choice": {"type": "any"}}, [], 400),
        ({"tools": {"read": {}}}, [], 200),
        ({}, [{"role": "assistant", "content": "No."}, {"role": "user", "content": "Fine."}], 200),
    ],
)
def test_an_image_is_refused_only_where_the_answer_would_be_made_up(fields, later, status):
    messages = [{"role": "user", "content": [IMAGE]}, *later]
    assert Talk("Hi.", endpoint="messages", engine=LLAMA_SERVER, messages=messages, **fields).status == status
