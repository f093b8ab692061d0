import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")  # so that its asserts, too, show their values
pytest_plugins = ["tests.support.fixtures"]


@pytest.fixture(autouse=True)
def apart_from_the_machine(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("WIREMEND_FIND_PORTS", "")  # no test may find an engine of the developer's
