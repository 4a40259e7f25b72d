import contextlib

import pytest

from frontier_client.remote import RemoteFrontier
from frontier_server.server import ServerSettings, serving


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, tmp_path_factory):
    """Starts our server on the test's own event loop, and returns its address."""

    async def serve(config=None, port=0):
        settings = ServerSettings.read(config or {})
        directory = tmp_path_factory.mktemp("frontier")
        return await stack.enter_async_context(serving(directory, "127.0.0.1", port, settings))

    return serve


@pytest.fixture
def connect(stack):
    def connect(address, *arguments, **options):
        frontier = RemoteFrontier(address, *arguments, **options)
        stack.push_async_callback(frontier.close)
        return frontier

    return connect
