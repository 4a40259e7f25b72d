import contextlib

import pytest

from frontier_server import access
from tests.bolts.recording import RecordingFrontier
from tests.frontier_server.servers import java_server, our_server
from topology import Context
from topology.components import settings_class


@pytest.fixture
def frontier(tmp_path, monkeypatch):
    recording = RecordingFrontier(tmp_path / "frontier")
    monkeypatch.setattr(access, "EmbeddedFrontier", lambda _directory: recording)
    yield recording
    recording.store.close()


@pytest.fixture
async def start(frontier, tmp_path):
    """Opens a component on `frontier`, unless its configuration names a server."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(kind, config=None, *, wired=(), **context):
            config = {"crawl.dir": str(tmp_path / "crawl")} | dict(config or {})
            if "urlfrontier.address" not in config:
                config["urlfrontier.embedded.path"] = str(tmp_path / "frontier")
            component = kind()
            component.settings = settings_class(kind).read(config)
            component.context = Context(consumers=dict.fromkeys(wired, 1), **context)
            await component.open()
            stack.push_async_callback(component.close)
            return component

        yield start


SERVERS = {"ours": our_server, "java": java_server}


@pytest.fixture(params=SERVERS)
def idle_server(request, tmp_path):
    """A server that has yet to be started."""
    server = SERVERS[request.param](tmp_path / "server")
    yield server
    server.kill()


@pytest.fixture
def server(idle_server):
    idle_server.start()
    return idle_server


@pytest.fixture(params=["embedded", *SERVERS])
def any_frontier(request, tmp_path):
    """The settings that lead a crawl to each kind of frontier."""
    if request.param == "embedded":
        yield {}
    else:
        with SERVERS[request.param](tmp_path / "server") as server:
            yield {"urlfrontier.address": server.address}
