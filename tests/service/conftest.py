import pytest

pytest.register_assert_rewrite("tests.service.serving")

from tests.service.serving import shared_service  # noqa: E402

service = pytest.fixture(shared_service, scope="module", name="service")


@pytest.fixture
def operator(service):
    return service.api


@pytest.fixture
def client(service):
    """A new client, who has no jobs yet."""
    return service.new_client()
