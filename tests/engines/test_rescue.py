"""llama-server's aborts, played by a scripted engine. `test_real_engines.py` has the real ones."""

import pytest
from aiohttp import web

from tests.support import speech
from tests.support.fake_engine import stream
from tests.support.markup import hermes

PLAIN = "qwen2.5"


def error(message):
    return {"error": {"code": 500, "message": message, "type": "server_error"}}


def parse_failure(text, position=22):
    return error(f"Failed to parse input at pos {position}: {text}")


def script(engine, *answers):
    """Each answer is a stream's bytes, or the body of a 500."""
    queue = list(answers)

    async def generate(request, _):
        answer = queue.pop(0)
        return await stream(request, answer) if isinstance(answer, bytes) else web.json_response(answer, status=500)

    engine.generate = generate


async def test_the_rest_comes_from_the_error_with_its_calls_parsed(proxy, engine):
    for endpoint in ("chat", "messages", "responses"):
        sent = b"".join(speech.events(endpoint, ["One", " two"])[:-1])
        script(engine, sent + speech.sse(parse_failure(f"One two\ufffd three{hermes('f')}")))
        answer = await proxy.ask(endpoint, model=PLAIN, tools={"f": {}})
        assert answer.text == "One two\ufffd three"
        assert answer.calls == [("f", {})]
        assert answer.finish == "tool_calls"
    assert len(engine.generations) == 3


async def test_a_whole_response_is_built_from_the_error(proxy, engine):
    for endpoint in ("chat", "completions", "messages", "responses", "llamacpp"):
        script(engine, parse_failure("One\ufffd two"), parse_failure("One\ufffd two"))
        answers = [await proxy.ask(endpoint, model=PLAIN, stream=False, max_tokens=limit) for limit in (3, 500)]
        assert [(answer.text, answer.finish) for answer in answers] == [
            ("One\ufffd two", "length"),
            ("One\ufffd two", "stop"),
        ]


async def test_a_whole_response_that_may_have_reasoned_is_asked_again_as_a_stream(proxy, engine):
    deltas = speech.chat_chunk({"role": "assistant", "reasoning_content": "Hm."}) + speech.chat_chunk(
        {"content": "Yes"}
    )
    script(engine, parse_failure("Yes\ufffd", 48), deltas + speech.sse(parse_failure("Yes\ufffd", 48)))
    answer = await proxy.ask(stream=False)
    assert answer.reasoning == "Hm."
    assert answer.text == "Yes\ufffd"
    assert answer.finish == "stop"
    assert [received.json["stream"] for received in engine.generations] == [False, True]


async def test_an_error_without_text_is_retried_once_with_the_grammar_guard(proxy, engine):
    textless = error("The model produced output that does not match the expected Content-only format")
    good = speech.chat_stream({"content": "a"})
    for first in (textless, speech.chat_chunk({"role": "assistant"}) + speech.sse(textless), b""):
        script(engine, first, good)
        assert (await proxy.ask()).text == "a"
        assert [one.json.get("grammar") for one in engine.generations[-2:]] == [None, "root ::= .*"]
    script(engine, textless, textless, textless)
    assert "does not match" in (await proxy.ask(tools={"f": {}})).error
    assert engine.generations[-1].body == engine.generations[-2].body


@pytest.mark.parametrize(
    ("last", "text"),
    [
        (parse_failure("One\ufffd", 0), "One\ufffd"),
        (parse_failure("Other"), "One"),
        (error("does not match the expected x format"), "One"),
    ],
)
async def test_what_cannot_be_rescued_stays_an_error(proxy, engine, last, text):
    begun = b"".join(speech.events("completions", ["One"])[:-1])
    script(engine, begun + speech.sse(last))
    answer = await proxy.ask("completions")
    assert answer.text == text
    assert answer.error == last["error"]["message"]
    assert len(engine.generations) == 1


async def test_the_parser_field_goes_only_to_a_known_llama_server(serve, engine, new_engine):
    known = await new_engine()
    known.paths["/props"] = {"default_generation_settings": {}}
    proxy = await serve(upstream=engine.url, models=[{"match": "known", "upstream": known.url}])
    for endpoint, model in (("completions", "other"), ("completions", "known"), ("chat", "known")):
        await proxy.ask(endpoint, model=model)
    assert ["chat_parser" in one.json for one in engine.generations + known.generations] == [False, True, False]
