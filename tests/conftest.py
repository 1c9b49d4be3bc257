from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "quick", max_examples=300, derandomize=True, deadline=None, suppress_health_check=HealthCheck
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=20_000, derandomize=False
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data, ../shared/data, is absent")
    return SHARED


def pytest_runtest_setup(item):
    if item.get_closest_marker("current_peer"):
        pytest.importorskip("sklearn", minversion="1.9")
