"""Each engine is told by its own answers, and by no other's."""

import pytest

from proxy.backends.identity import Fingerprint, listed_model
from proxy.backends.registry import BACKENDS, IDENTIFIABLE
from tests.support.asking import Script, answered

MLX_HEADERS = {"server": "BaseHTTP/0.6 Python/3.12", "access-control-allow-methods": "*"}
ENGINES = {
    "llama-swap": {"/running": {"running": []}},
    "llama-server": {"/props": {"default_generation_settings": {"n_ctx": 4096}}},
    "ollama": {"/api/version": {"version": "0.30.0"}},
    "sglang": {"/model_info": {"model_path": "a/b"}},
    "vllm": {"/version": {"version": "0.32.0"}},
    "llama-cpp-python": {"/openapi.json": {"info": {"title": "🦙 llama.cpp Python API"}}},
    "transformers serve": {
        "/openapi.json": {"paths": dict.fromkeys(["/load_model", "/v1/chat/completions", "/v1/audio/transcriptions"])}
    },
    "LM Studio": {"/api/v1/models": {"models": []}},
    "mlx-lm": {"/": MLX_HEADERS},
}


def identity_of(kind, answers, model="m"):
    return Script(ENGINES[kind] | answers).run(BACKENDS[kind].identify(model))


def kinds_that_claim(engine):
    return [backend.name for backend in IDENTIFIABLE if answered(backend.identify("m"), engine)]


@pytest.mark.parametrize("kind", ENGINES)
def test_one_backend_claims_each_engine_and_loads_no_model_for_that(kind):
    engine = Script(ENGINES[kind])
    assert kinds_that_claim(engine) == [kind]
    assert not any(question.may_load for question in engine.questions)


@pytest.mark.parametrize(
    "answers",
    [
        {},
        {"/api/version": {"version": "0.30.0", "wiremend": "0.3.0"}},
        {"/": MLX_HEADERS | {"server": "nginx"}},
        {"/": {"server": MLX_HEADERS["server"]}},
        {"/openapi.json": {"paths": {"/v1/chat/completions": {}}}},
    ],
)
def test_none_claims_another_server(answers):
    assert kinds_that_claim(Script(answers)) == []


def test_mlx_lm_is_told_by_headers_and_not_by_a_body():
    assert kinds_that_claim(lambda question: MLX_HEADERS if question.wants_headers else {}) == ["mlx-lm"]


def test_an_older_sglang_has_another_path():
    assert kinds_that_claim(Script({"/get_model_info": {"model_path": "a/b"}})) == ["sglang"]


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        (Fingerprint((1,), frozenset("bc")), True),
        (Fingerprint((1,), frozenset("c")), False),
        (Fingerprint((2,), frozenset("a")), False),
        (None, False),
    ],
)
def test_a_model_is_the_same_if_its_traits_and_one_name_are(other, is_same):
    assert Fingerprint((1,), frozenset("ab")).is_same(other) == is_same


@pytest.mark.parametrize(("names", "found"), [("am", {"id": "m"}), ("a", {"id": "a"}), ("ab", {}), ("", {})])
def test_a_listing_gives_the_named_model_or_its_only_one(names, found):
    assert listed_model({"data": [{"id": name} for name in names]}, "m") == found


def vllm_serving(name, root):
    return identity_of("vllm", {"/v1/models": {"data": [{"id": name, "root": root, "max_model_len": 99}]}})


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (("/a/qwen", "/a/qwen"), ("/b/qwen", "/b/qwen"), True),
        (("m", "/a/qwen"), ("m", "/b/qwen"), True),
        (("m", "/a/qwen"), ("m", "/a/llama"), False),
        (("m", "/a/model"), ("other", "/a/model"), False),
    ],
)
def test_replicas_of_vllm_may_keep_one_model_at_different_paths(one, other, is_same):
    assert vllm_serving(*one).fingerprint.is_same(vllm_serving(*other).fingerprint) == is_same


def test_vllm_tells_its_context():
    assert vllm_serving("m", "m").context_size == 99


@pytest.mark.parametrize(("instances", "size"), [([], None), ([{"id": "m", "config": {"context_length": 99}}], 99)])
def test_lm_studio_tells_the_context_of_a_loaded_model(instances, size):
    listing = {"models": [{"key": "m", "loaded_instances": instances}]}
    assert identity_of("LM Studio", {"/api/v1/models": listing}).context_size == size


def swap_running(*entries):
    behind = {"/upstream/m/version": {"version": "0.32.0"}}
    return identity_of("llama-swap", {"/running": {"running": list(entries)}} | behind)


def test_behind_llama_swap_the_loaded_engine_is_the_backend():
    identity = swap_running({"model": "m", "state": "ready"})
    assert identity.kind == "vllm"
    assert identity.prefix == "/upstream/m"


@pytest.mark.parametrize("entry", [{"model": "m", "state": "starting"}, {"model": "other", "state": "ready"}])
def test_llama_swap_is_not_asked_about_a_model_that_is_not_loaded(entry):
    assert swap_running(entry).kind == "llama-swap"


def test_llama_swap_is_given_time_to_load_one():
    engine = Script({})
    engine.run(BACKENDS["llama-swap"].load(swap_running(), "m"))
    (question,) = engine.questions
    assert question.path == "/upstream/m/health"
    assert question.may_load
