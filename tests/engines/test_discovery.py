import asyncio
import json
import re

import aiohttp
import pytest
from aiohttp import web
from aioresponses import aioresponses

from proxy.engines.discovery import MAX_ENTRIES, Discovery
from proxy.engines.model_files import read_model_info
from proxy.engines.prober import Prober
from proxy.models.metadata import info_from_tokenizer
from tests.support.running_proxy import until

RUNS_ON = "Hi.<|shut|>\n<|begin|>user\nMore"


def replying(function):
    async def answer(request, received):
        if request.content_type != "application/json":  # as vLLM does
            return web.json_response({"error": {"message": "Unsupported Media Type"}}, status=400)
        return web.json_response(function(received.json))

    return answer


def be_a_tokenizing_engine(engine, detokenized_key):
    def tokenize(body):
        if "prompt" in body:
            return {"tokens": re.findall(r"<\|shut\|>|<\|begin\|>|.", body["prompt"])}
        turns = json.dumps([body.get("tools"), [message.get("tool_calls") for message in body["messages"]]])
        turns += "".join(f"<|begin|>{message['role']}\n{message['content']}<|shut|>\n" for message in body["messages"])
        thinks = body.get("chat_template_kwargs", {}).get("enable_thinking")
        return {"tokens": [turns, "<|begin|>assistant\n", "<think>\n" if thinks else "<think></think>"]}

    engine.paths["/tokenize"] = replying(tokenize)
    engine.paths["/detokenize"] = replying(lambda body: {detokenized_key: "".join(body["tokens"])})


def be_ollama(engine, end="<|shut|>"):
    info = {
        "tokenizer.ggml.tokens": ["a", end, "<|begin|>"],
        "tokenizer.ggml.token_type": [1, 3, 3],
        "tokenizer.ggml.eos_token_ids": [1],
    }
    engine.paths |= {"/api/version": {"version": "1"}, "/api/show": {"model_info": info}}
    engine.paths["/api/tags"] = {"models": [{"name": "default:latest", "digest": end}]}


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
async def test_a_rendered_chat_tells_the_end_token_and_the_prefill(proxy, engine, kind):
    be_a_tokenizing_engine(engine, "prompt" if kind == "vllm" else "text")
    engine.paths |= {"/version": {"version": "1"}} if kind == "vllm" else {"/model_info": {"model_path": "acme/x"}}
    engine.says(RUNS_ON, "Hm.</think>Hi.")
    assert (await proxy.ask(model="default")).text == "Hi."
    answer = await proxy.ask(model="default", chat_template_kwargs={"enable_thinking": True})
    assert answer.reasoning == "Hm."
    assert answer.text == "Hi."


async def test_the_checkpoint_behind_an_alias_tells_the_family(proxy, engine):
    engine.paths |= {
        "/version": {"version": "1"},
        "/v1/models": {"data": [{"id": "default", "root": "zai-org/GLM-4.6"}]},
    }
    engine.says("Hi.<|user|>More")
    assert (await proxy.ask(model="default")).text == "Hi."


async def test_discovery_is_cached_and_redone_when_the_model_changes(proxy, engine):
    be_ollama(engine)
    engine.says(RUNS_ON)
    assert {answer.text for answer in await asyncio.gather(*(proxy.ask(model="default") for _ in range(20)))} == {"Hi."}
    assert [received.path for received in engine.received].count("/api/version") == 1
    be_ollama(engine, "<|other|>")
    engine.says("New.<|other|>\n<|begin|>user")

    async def has_learnt():
        return (await proxy.ask(model="default")).text == "New."

    await until(has_learnt)


async def test_discovery_uses_the_requests_credentials(proxy, engine):
    be_ollama(engine)

    async def guarded(request, received):
        return web.json_response(
            {"version": "1"}, status=200 if request.headers.get("Authorization") == "Bearer k" else 401
        )

    engine.paths["/api/version"] = guarded
    engine.says(RUNS_ON)
    assert (await proxy.ask(model="default")).text == RUNS_ON
    assert (await proxy.ask(model="default", headers={"Authorization": "Bearer k"})).text == "Hi."


async def test_llama_swap_loads_the_model_before_its_first_request(proxy, engine):
    async def load(request, _):
        engine.paths["/running"] = {"running": [{"model": "default", "state": "ready"}]}
        return web.Response()

    engine.paths["/running"] = {"running": [{"model": "other", "state": "ready"}]}
    engine.paths["/upstream/default/health"] = load
    engine.paths["/upstream/default/props"] = {"default_generation_settings": {}}
    await proxy.ask("messages", model="default")
    assert [received.path for received in engine.generations] == ["/v1/chat/completions"]


async def test_an_unknown_engine_is_never_asked_for_its_models(proxy, engine):
    await proxy.ask()
    await proxy.get("/_wiremend/ready")
    assert "/v1/models" not in [received.path for received in engine.received]


@pytest.mark.parametrize("props", [{"default_generation_settings": 1, "chat_template": [], "eos_token": {}}, None])
async def test_an_odd_or_hanging_engine_fails_no_request(proxy, engine, props):
    engine.paths["/props"] = props or (lambda *_: asyncio.Event().wait())
    assert (await asyncio.wait_for(proxy.ask(), 10)).text == "Hello there."


@pytest.mark.parametrize(
    "trouble",
    [{"status": 500}, {"status": 503}, {"exception": aiohttp.ServerDisconnectedError()}, {"exception": TimeoutError()}],
)
async def test_statuses_and_connection_errors_leave_a_bounded_cache(trouble):
    class Response(aiohttp.ClientResponse):
        def __init__(self, *args, **options):  # aioresponses does not know this argument of aiohttp 3.14 yet
            super().__init__(*args, **{"stream_writer": type("Writer", (), {"output_size": 0})} | options)

    discovery = Discovery()
    async with aiohttp.ClientSession() as session:
        with aioresponses() as mocked:
            mocked.get(re.compile(".*"), repeat=True, response_class=Response, **trouble)
            for number in range(MAX_ENTRIES + 5):
                known = await discovery.about_engine(
                    "http://127.0.0.1:1", str(number), lambda: Prober(session, "http://127.0.0.1:1", {}, {})
                )
                assert known.engine.kind == "unknown"
                assert known.model is None
    assert len(discovery._entries) == MAX_ENTRIES


async def test_a_rules_tokenizer_folder_gives_the_whole_end_set(serve, engine, tmp_path):
    tokens = [
        {"id": 1, "content": "<|eos|>", "special": True},
        {"id": 2, "content": "<|shut|>", "special": True},
        {"id": 3, "content": "<b>"},
    ]
    (tmp_path / "tokenizer.json").write_text(json.dumps({"added_tokens": tokens}))
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [1, 2]}), "utf-8-sig")
    assert read_model_info(str(tmp_path)).special == {"<|eos|>", "<|shut|>"}
    engine.says(RUNS_ON)
    proxy = await serve(upstream=engine.url, models=[{"match": "*", "tokenizer": str(tmp_path)}])
    assert (await proxy.ask(model="default")).text == "Hi."


async def test_a_failed_discovery_is_logged_once(proxy, engine):
    engine.paths["/version"] = {"version": "1"}
    for _ in range(3):
        await proxy.ask(model="default")
    await until(lambda: proxy.log.count("status=200") == 3)
    assert proxy.log.count("Discovery failed") == 1


def test_tokenizer_info_may_give_tokens_as_plain_strings():
    info = info_from_tokenizer({"eos_token": "<|e|>", "additional_special_tokens": ["<|a|>"], "add_bos_token": False})
    assert info.special == {"<|e|>", "<|a|>"}
    assert info.declared_ends == {"<|e|>"}
