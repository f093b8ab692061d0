import aiohttp
from yarl import URL

from tests.support.running_proxy import until


async def status_of(proxy, path, **headers):
    async with proxy.session.get(URL(proxy.url + path, encoded=True), headers=headers) as response:
        return response.status


async def test_on_loopback_a_foreign_host_is_refused_unless_listed(serve, engine):
    engine.paths["/v1/models"] = {}
    proxy = await serve(upstream=engine.url, allowed_hosts=["*.lan"])
    hosts = {"localhost:1": 200, "[::1]:8400": 200, "box.lan": 200, "evil.example": 403, "127.0.0.1.evil.example": 403}
    assert {host: await status_of(proxy, "/v1/models", Host=host) for host in hosts} == hosts
    assert await status_of(await serve(upstream=engine.url), "/_wiremend/ui/state", Host="box.lan") == 403


async def test_keys_cover_every_path_but_health(serve, engine):
    engine.paths["/v1/models"] = {}
    proxy = await serve(upstream=engine.url, env={"WIREMEND_API_KEYS": "one, two"})
    paths = [
        "/v1/models",
        "/health",
        "//v1/models",
        "/_wiremend/metrics",
        "/_wiremend/ready",
        "/_wiremend/ui",
        "/_wiremend/ui/state",
    ]
    paths += ["/_wiremend/health/../../v1/models", "/_wiremend/health%2F..%2Fmetrics", "/v1/models?/_wiremend/health"]
    assert {await status_of(proxy, path, Authorization="Bearer on") for path in paths} == {401}
    assert await status_of(proxy, "/v1/models/../../_wiremend/health") == 200
    assert engine.received == []
    assert await status_of(proxy, "/v1/models", Authorization="bearer two") == 200
    assert await status_of(proxy, "/v1/models", **{"x-api-key": "one"}) == 200
    login = aiohttp.encode_basic_auth("", "one")
    assert [await status_of(proxy, path, Authorization=login) for path in ("/_wiremend/ui", "/v1/models")] == [200, 401]


async def test_a_clients_key_for_us_is_never_forwarded(serve, engine, new_engine):
    other = await new_engine()
    proxy = await serve(
        upstream=engine.url,
        api_keys=["client-secret"],
        models=[{"match": "other", "upstream": other.url}],
        env={"WIREMEND_UPSTREAM_KEY": "engine-secret"},
    )
    headers = {"Authorization": "Bearer client-secret", "x-api-key": "client-secret"}
    await proxy.ask(headers=headers)
    await proxy.ask(headers=headers, model="other")
    assert {(one.headers.get("Authorization"), one.headers.get("x-api-key")) for one in engine.received} == {
        ("Bearer engine-secret", None)
    }
    assert not any("secret" in str(one.headers) for one in other.received)
    await until(lambda: "model=other" in proxy.log)
    assert "secret" not in proxy.log


async def test_without_keys_of_ours_the_clients_credentials_reach_the_engine(proxy, engine):
    await proxy.ask(headers={"Authorization": "Bearer theirs"})
    assert {one.headers["Authorization"] for one in engine.received} == {"Bearer theirs"}


async def test_a_request_cannot_choose_the_host(proxy, engine, new_engine):
    other = await new_engine()
    for path in (f"//127.0.0.1:{other.port}/x", f"/@127.0.0.1:{other.port}/x"):
        assert await status_of(proxy, path, Host=f"127.0.0.1:{other.port}") == 404
    async with proxy.session.get(f"{other.url}/x", proxy=proxy.url) as response:
        assert response.status == 400
    assert len(engine.received) == 2
    assert other.received == []
