import gzip
import json
import zlib

import pytest
from yarl import URL

from proxy.protocols.apis import APIS
from tests.support.hearing import hear

CHAT = "/v1/chat/completions"
BAD = rb'{"model":"m","messages":[{"role":"user","content":"cut \ud83d"}]}'
GOOD = rb'{ "model":"m", "seed":123456789012345678901234567890, "t":1.10, "messages":[{"content":"\ud83d\ude00"}] }'


async def post(proxy, path, body, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    async with proxy.session.post(URL(proxy.url + path, encoded=True), data=body, headers=headers) as response:
        return response.status, await response.read()


async def test_invalid_text_gets_a_400_in_each_endpoints_shape(proxy, engine):
    faults = {BAD: "messages[0].content", b'{"prompt":"caf\xe9"}': "byte offset 14", b'{"prompt":"a"': "not valid JSON"}
    for name, endpoint in APIS.items():
        for body, cause in faults.items():
            status, reply = await post(proxy, endpoint.path, body)
            assert status == 400
            assert cause in hear(name, reply, stream=False).error
            assert (json.loads(reply).get("type") == "error") == (name == "messages")
    assert engine.generations == []


async def test_a_valid_body_goes_on_byte_for_byte(proxy, engine):
    await post(proxy, CHAT, GOOD)
    await post(proxy, CHAT, b"\xef\xbb\xbf" + GOOD)
    assert [received.body for received in engine.generations] == [GOOD, GOOD]


async def test_no_spelling_of_a_path_gets_round_the_gate(proxy, engine):
    spellings = [
        "/chat/completions",
        "/openai/v1/chat/completions",
        "//v1//chat/completions/",
        "/v1/chat%2Fcompletions",
    ]
    spellings += [
        "/v1/chat/completions?x=1",
        "/v1/x/../chat/./completions",
        "/V1/Chat/%63ompletions",
        "/v1/embeddings/",
        "/rerank",
    ]
    assert [(await post(proxy, path, BAD))[0] for path in spellings] == [400] * len(spellings)
    assert (await post(proxy, "/anything", BAD, Content_Type="application/json"))[0] == 400
    assert [received for received in engine.received if received.method == "POST"] == []


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
async def test_a_compressed_body_is_checked_and_goes_on_as_it_came(proxy, engine, encoding, compress):
    assert (await post(proxy, CHAT, compress(BAD), Content_Encoding=encoding))[0] == 400
    assert (await post(proxy, CHAT, compress(GOOD)[:-6], Content_Encoding=encoding))[0] == 400
    assert (await post(proxy, CHAT, good := compress(GOOD), Content_Encoding=encoding))[0] == 200
    assert [(one.body, one.headers["Content-Encoding"]) for one in engine.generations] == [(good, encoding)]


async def test_a_rule_replaces_invalid_text_for_its_model_only(serve, engine):
    proxy = await serve(upstream=engine.url, models=[{"match": "M", "invalid_text": "replace"}])
    assert (await post(proxy, CHAT, BAD))[0] == 200
    assert (await post(proxy, CHAT, BAD.replace(b'"m"', b'"other"')))[0] == 400
    assert [received.body for received in engine.generations] == [BAD.replace(rb"\ud83d", rb"\ufffd")]


async def test_a_rule_edits_the_request(serve, engine):
    edits = {"defaults": {"top_k": 5, "t": 9}, "set": {"options": {"b": 2}}, "drop": ["user", "options.c"]}
    proxy = await serve(upstream=engine.url, models=[{"match": "m", "rename": "real", "request": edits}])
    sent = {"model": "m", "t": 1, "seed": 10**30, "user": "u", "options": {"a": 1, "b": 1, "c": 1}}
    await post(proxy, CHAT, gzip.compress(json.dumps(sent).encode()), Content_Encoding="gzip")
    assert engine.generations[0].json == {
        "model": "real",
        "t": 1,
        "seed": 10**30,
        "options": {"a": 1, "b": 2},
        "top_k": 5,
    }
    assert "Content-Encoding" not in engine.generations[0].headers


@pytest.mark.parametrize(("body", "status"), [(b"[]", 400), (b"null", 400), (b" {}", 200)])
async def test_only_an_object_can_be_edited(serve, engine, body, status):
    proxy = await serve(upstream=engine.url, models=[{"match": "*", "request": {"set": {"top_k": 5}}}])
    assert (await post(proxy, CHAT, body))[0] == status


async def test_the_engine_judges_the_schema(proxy, engine):
    odd = [b"[]", b"null", b'{"model":5,"tools":7,"messages":3,"n":"x","tool_choice":[],"text":1,"thinking":[]}']
    assert [(await post(proxy, CHAT, body))[0] for body in odd] == [200] * 3
    assert [received.body for received in engine.generations] == odd


async def test_curls_default_content_type_is_corrected_but_a_web_pages_is_not(proxy, engine):
    form = "application/x-www-form-urlencoded"
    await post(proxy, CHAT, GOOD, Content_Type=form)
    await post(proxy, CHAT, GOOD, Content_Type=form, Origin="http://page.example")
    assert [received.headers["Content-Type"] for received in engine.generations] == ["application/json", form]
