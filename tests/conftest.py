import os

import pytest

from tests.web import Web

pytest.register_assert_rewrite("tests.command", "tests.service.serving")
pytest_plugins = ["tests.topology.kafka.broker"]

# Tests talk to loopback, whatever proxy the machine has. Only pip may need that.
for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    address = os.environ.pop(variable) if variable != "PIP_PROXY" else ""
    if variable.lower() == "https_proxy":
        os.environ.setdefault("PIP_PROXY", address)
os.environ.pop("FLUXCRAWL_SECRET_KEY", None)


@pytest.fixture
def web():
    sites = Web()
    yield sites
    sites.close()


@pytest.fixture
def out(tmp_path):
    """Where a crawl may write."""
    return tmp_path / "out"


@pytest.fixture
def secret_key(monkeypatch):
    """The key that all nodes of a service on Kafka need."""
    monkeypatch.setenv("FLUXCRAWL_SECRET_KEY", "the-secret-key-that-the-tests-nodes-share")


def unavailable(reason):
    """Something that a test needs is missing: a skip on a laptop, a failure in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
