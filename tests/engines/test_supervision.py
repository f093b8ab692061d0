import asyncio
import contextlib
import json
import sys
import time
from pathlib import Path

import psutil
import pytest

from proxy.config.settings import Settings
from proxy.engines.fetch import choose_file, choose_projector
from proxy.engines.presets import LaunchError, Order, Weights, build_launch, served_names
from tests.support.running_proxy import WIREMEND, is_gone, run_command, until

TOY = Path(__file__).parent.parent / "support" / "toy_engine.py"


def toy(name="a", *quirks, **options):
    return {"command": [sys.executable, str(TOY), "${PORT}", name, *quirks], **options}


def toys(proxy):
    found = []
    for process in proxy.descendants():
        with contextlib.suppress(psutil.Error):
            found += [process] * (process.cmdline()[1:2] == [str(TOY)])
    return found


async def test_requests_wait_while_it_loads_and_a_crash_restarts_it(serve):
    proxy = await serve(engine=toy("a", "chatty"), timeouts={"keep_alive": 0.1})
    assert (await proxy.ask(model="m")).text == "a:m"
    toys(proxy)[0].kill()
    await asyncio.sleep(0.05)
    assert (await proxy.ask(model="m")).text == "a:m"
    assert 'wiremend_engine_restarts_total{engine="python"} 1.0' in (await proxy.get("/_wiremend/metrics"))[1].replace(
        "python3", "python"
    )


async def test_a_failed_start_reports_its_last_lines_without_secrets(serve):
    spec = toy("a", "fails", "--api-key", "hunter22", start="on_first_use")
    answer = await (await serve(engine=spec)).ask()
    assert "out of memory" in answer.error
    assert "hunter22" not in answer.error


async def test_serve_exits_if_its_main_engine_cannot_start():
    status, _, errors = await run_command(
        *WIREMEND, "serve", "--model", "absent.gguf", "--engine", "llama-server", "--listen", "127.0.0.1:0"
    )
    assert status == 1
    assert "failed to start" in errors
    assert "Traceback" not in errors


async def test_a_hung_engine_is_killed_and_restarted(serve):
    proxy = await serve(engine=toy(hang_timeout=0.5, stop_timeout=0.2))
    await proxy.ask()
    (hung,) = toys(proxy)
    hung.suspend()
    await until(lambda: is_gone(hung))
    assert (await proxy.ask(model="m")).text == "a:m"


@pytest.mark.parametrize("how", ["terminate", "kill"])
async def test_no_engine_or_grandchild_outlives_the_proxy(serve, how):
    proxy = await serve(engine=toy("a", "forks", "stubborn", stop_timeout=0.3))
    await proxy.ask()
    family = proxy.descendants()
    assert "sleep" in [process.name() for process in family]
    getattr(proxy.process, how)()
    await until(lambda: all(map(is_gone, family)))


async def test_an_engine_starts_on_first_use_and_stops_when_idle(serve):
    proxy = await serve(models=[{"match": "m", "rename": "real", "engine": toy(start="on_first_use", idle_stop=0.3)}])
    assert [entry["id"] for entry in json.loads((await proxy.get("/v1/models"))[1])["data"]] == ["m"]
    assert (await proxy.get("/_wiremend/ready"))[0] == 200
    assert "No engine serves" in (await proxy.ask(model="other")).error
    for _ in range(2):
        await until(lambda: not proxy.descendants())
        assert (await proxy.ask(model="m")).text == "a:real"


async def test_engines_of_a_group_take_turns_and_lose_no_request(serve):
    proxy = await serve(models=[{"match": name, "engine": toy(name, group="gpu")} for name in "ab"])

    async def ask(number):
        await asyncio.sleep(number * 0.07)
        return (await proxy.ask(model="ab"[number % 2])).text

    asking = asyncio.gather(*map(ask, range(24)))
    most = 0
    while not asking.done():
        most = max(most, len(toys(proxy)))
        await asyncio.sleep(0.01)
    assert await asking == ["a:a", "b:b"] * 12
    assert most == 1


async def test_a_reload_keeps_a_warm_engine_and_replaces_a_changed_one(serve):
    proxy = await serve(engine=toy())
    await proxy.ask()
    (warm,) = toys(proxy)
    proxy.configure(engine=toy(), models=[{"match": "*", "rename": "x"}])
    await until(lambda: "Reloaded" in proxy.log)
    assert (await proxy.ask()).text == "a:x"
    assert toys(proxy) == [warm]
    proxy.configure(engine=toy("b"))
    await until(lambda: is_gone(warm))
    assert (await proxy.ask(model="m")).text == "b:m"


async def test_the_model_list_joins_all_upstreams(serve, engine, new_engine):
    other = await new_engine()
    engine.paths["/v1/models"] = {"data": [{"id": "main"}]}
    other.paths["/v1/models"] = {"data": [{"id": "qwen-1"}, {"id": "unrouted"}]}
    proxy = await serve(
        upstream=engine.url, models=[{"match": "qwen*", "upstream": other.url}, {"match": "alias", "rename": "main"}]
    )
    assert {entry["id"] for entry in json.loads((await proxy.get("/v1/models"))[1])["data"]} == {
        "main",
        "qwen-1",
        "alias",
    }


def launch_of(weights=None, scratch=Path(), rules=(), **spec):
    settings = Settings.model_validate({"engine": spec, "models": rules})
    return build_launch(Order.of(settings, settings), 9, weights or Weights("m"), scratch)


@pytest.mark.parametrize("preset", ["llama-cpp-python", "llama-server", "vllm", "sglang"])
def test_presets_listen_on_loopback_and_take_gpus_and_arguments(preset, monkeypatch):
    monkeypatch.setenv("WIREMEND_API_KEYS", "secret")
    launch = launch_of(preset=preset, model="m", gpu=[0, 1], args="--x 'a; b'")
    assert "--host 127.0.0.1 --port 9" in " ".join(launch.argv)
    assert launch.argv[-2:] == ["--x", "a; b"]
    assert launch.env["CUDA_VISIBLE_DEVICES"] == "0,1"
    assert "WIREMEND_API_KEYS" not in launch.env


def test_a_repos_file_is_chosen_by_its_quantisation():
    files = [
        "mmproj-Q4_K_M.gguf",
        "m-IQ4_0.gguf",
        "m-Q8_0-00002-of-00002.gguf",
        "m-Q8_0-00001-of-00002.gguf",
        "m-Q4_K_M.gguf",
    ]
    assert [choose_file("r", files, quant) for quant in ("", "Q8_0")] == [files[4], files[3]]
    with pytest.raises(LaunchError, match="has no Q4_0"):
        choose_file("r", files, "Q4_0")


def test_companion_files_are_never_taken_for_the_model_and_the_projector_comes_along():
    files = ["imatrix-Q4_K_M.gguf", "mtp-m-Q4_K_M.gguf", "eagle3-m-Q4_K_M.gguf", "mmproj-F16.gguf", "m-Q8_0.gguf"]
    assert choose_file("r", files, "") == "m-Q8_0.gguf"
    assert choose_projector(files) == ["mmproj-F16.gguf"]
    assert "p.gguf" in launch_of(Weights("m.gguf", "p.gguf"), preset="llama-server", model="m.gguf").argv


def test_ollama_gets_every_shard(tmp_path):
    shards = [tmp_path / f"m-0000{number}-of-00002.gguf" for number in (1, 2)]
    for shard in shards:
        shard.touch()
    launch_of(Weights(str(shards[0])), tmp_path, preset="ollama", model=str(shards[0]))
    assert all(shard.name in (tmp_path / "Modelfile").read_text() for shard in shards)


@pytest.mark.parametrize("args", ["--served-model-name a b --x", "--served-model-name=a"])
def test_requests_use_the_name_that_the_engines_arguments_give(args):
    assert (
        served_names(Settings.model_validate({"engine": {"preset": "vllm", "model": "m", "args": args}}).engine)[0]
        == "a"
    )


@pytest.mark.parametrize(
    ("preset", "variable"),
    [("llama-server", "LLAMA_API_KEY"), ("vllm", "VLLM_API_KEY"), ("llama-cpp-python", "API_KEY")],
)
def test_a_preset_gets_a_random_key_and_no_other_upstreams(preset, variable, monkeypatch):
    monkeypatch.setenv("HOSTED_KEY", "secret")
    rules = [{"match": "x", "upstream": "http://127.0.0.1:1", "upstream_key_env": "HOSTED_KEY"}]
    first, second = (launch_of(rules=rules, preset=preset, model="m") for _ in range(2))
    assert len({first.env[variable], second.env[variable]}) == 2
    assert "HOSTED_KEY" not in first.env
    assert first.env[variable] not in " ".join(first.argv)


async def test_a_model_path_that_cannot_be_expanded_is_a_failed_start(serve):
    proxy = await serve(engine={"preset": "llama-server", "model": "~no-such-user/x.gguf", "start": "on_first_use"})
    assert "failed to start" in (await asyncio.wait_for(proxy.ask(), 10)).error


async def test_a_reload_under_load_never_runs_two_engines(serve):
    proxy = await serve(engine=toy("a"))

    async def load():
        while (answer := await proxy.ask(model="m")).text != "b:m":
            assert answer.text == "a:m"

    await proxy.ask()
    asking = asyncio.gather(*(load() for _ in range(4)))
    most = 0
    proxy.configure(engine=toy("b"))
    while not asking.done():
        most = max(most, len(toys(proxy)))
        await asyncio.sleep(0.01)
    await asking
    assert most == 1


@pytest.mark.parametrize("quirk", ["streams", "computes"])
async def test_an_engine_that_serves_one_request_at_a_time_is_not_taken_for_hung(serve, quirk):
    proxy = await serve(engine=toy("a", "serial", quirk, hang_timeout=0.8))
    began = time.monotonic()
    answer = await proxy.ask(model="m")
    assert answer.text == "a:m"
    assert time.monotonic() - began > 2
    assert "error:" not in proxy.log


async def test_an_engine_that_is_frozen_behind_a_healthy_front_is_restarted(serve):
    proxy = await serve(engine=toy("a", "freezes", hang_timeout=0.8))
    assert (await asyncio.wait_for(proxy.ask(model="m"), 30)).error
    assert "has made no progress" in proxy.log


async def test_a_preflight_starts_no_engine_and_names_no_model(serve):
    proxy = await serve(
        api_keys=["k"], models=[{"match": name, "engine": toy(name, group="gpu")} for name in ("aa", "bb")]
    )
    asking = {"Origin": "http://localhost", "Access-Control-Request-Method": "POST"}
    for model in ("bb", "none"):
        async with proxy.session.options(f"{proxy.url}/x?model={model}", headers=asking) as response:
            assert response.status == 204
            assert await response.text() == ""
    assert not proxy.descendants()
