import pytest

pytest.register_assert_rewrite("tests.service.serving")

from tests.service.serving import Service  # noqa: E402


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """One service for a whole file of tests. Start a `Service` yourself for other settings."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running
        assert "Traceback" not in running.log, running.log


@pytest.fixture
def operator(service):
    return service.api


@pytest.fixture
def client(service):
    """A new client, who has no jobs yet."""
    return service.new_client()
