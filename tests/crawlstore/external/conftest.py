import contextlib
import tempfile
from pathlib import Path

import pytest

from tests.crawlstore.external.servers import KINDS, Kafka, service
from tests.crawlstore.search.conftest import command  # noqa: F401 - a fixture


def pytest_collection_modifyitems(items):
    """One store after another, so that each server starts once."""
    slots = [index for index, item in enumerate(items) if _kind(item)]
    ordered = sorted((items[index] for index in slots), key=lambda test: KINDS.index(_kind(test)))
    for index, item in zip(slots, ordered, strict=True):
        items[index] = item


def _kind(item):
    kind = getattr(item, "callspec", None) and item.callspec.params.get("place")
    return kind if kind in KINDS else None


@pytest.fixture(scope="package")
def server_for():
    """Only the server that was last asked for is running."""
    running = {}
    with contextlib.ExitStack() as cleanup:

        def server(name):
            if name not in running:
                cleanup.close()
                running.clear()
                # Not under pytest's folder, which is closed to the user that OpenSearch runs as.
                folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
                folder.chmod(0o711)
                running[name] = cleanup.enter_context(service(name, folder / "data"))
            return running[name]

        yield server


@pytest.fixture
def place(request, server_for):
    kind = request.param
    server = request.getfixturevalue("broker") if kind is Kafka else server_for(kind.service)
    if server.process.poll() is not None:  # A test failed while it was down.
        server.start()
    return kind(server)
