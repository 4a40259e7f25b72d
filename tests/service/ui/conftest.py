import contextlib

import pytest

pytest.register_assert_rewrite("tests.service.ui.browsing")

from tests.chromium import chromium  # noqa: E402
from tests.service.serving import shared_service  # noqa: E402
from tests.service.ui.browsing import watched_tab  # noqa: E402

service = pytest.fixture(shared_service, scope="package", name="service")


@pytest.fixture(scope="package")
def browser():
    """Not for the session: while it lives, no other event loop can run in this thread."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_tab(browser):
    with contextlib.ExitStack() as stack:
        yield lambda service: stack.enter_context(watched_tab(browser, service.url))


@pytest.fixture
def tab(open_tab, service):
    return open_tab(service)
