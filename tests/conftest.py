import os

import pytest

from tests.web import Web

pytest.register_assert_rewrite("tests.command", "tests.service.serving")
pytest_plugins = ["tests.kafka.broker"]


@pytest.fixture
def web():
    sites = Web()
    yield sites
    sites.close()


@pytest.fixture
def out(tmp_path):
    """Where a crawl may write."""
    return tmp_path / "out"


def unavailable(reason):
    """Something that a test needs is missing: a skip on a laptop, a failure in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
