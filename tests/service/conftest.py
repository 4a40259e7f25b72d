import pytest

from tests.service.serving import shared_service

service = pytest.fixture(shared_service, scope="module", name="service")


@pytest.fixture
def operator(service):
    return service.api


@pytest.fixture
def client(service):
    """A new client, who has no jobs yet."""
    return service.new_client()
