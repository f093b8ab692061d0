import pytest

from tests.support.fake_engine import FakeEngine
from tests.support.running_proxy import RunningProxy


@pytest.fixture
async def new_engine():
    engines = []

    async def start(**options):
        engines.append(await FakeEngine().start(**options))
        return engines[-1]

    yield start
    for engine in engines:
        await engine.stop()


@pytest.fixture
async def engine(new_engine):
    return await new_engine()


@pytest.fixture
async def serve(tmp_path):
    proxies = []

    async def start(*flags, **settings):
        proxies.append(RunningProxy(tmp_path / f"proxy{len(proxies)}"))
        return await proxies[-1].start(*flags, **settings)

    yield start
    for proxy in proxies:
        await proxy.stop()
        assert "A bug in wiremend" not in proxy.log
        assert "never retrieved" not in proxy.log


@pytest.fixture
async def proxy(serve, engine):
    return await serve(upstream=engine.url)


@pytest.fixture
async def chat_engine(engine):
    engine.is_chat_only = True
    engine.paths["/v1/models"] = {"data": [{"id": "qwen3"}]}
    return engine
