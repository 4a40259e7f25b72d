import contextlib
import uuid

import pytest
from redis import Redis

from frontier_client.grpc.remote import RemoteFrontier
from frontier_server.grpc.server import ServerSettings, serving
from frontier_server.postgres.store import PostgresFrontierStore
from frontier_server.redis.store import RedisFrontierStore
from frontier_server.settings import PostgresFrontierSettings, RedisFrontierSettings
from frontier_server.sqlite.store import SqliteFrontierStore
from tests.crawlstore.external.servers import service
from tests.frontier_server.servers import postgres, postgres_url


@pytest.fixture(scope="package")
def redis_server(tmp_path_factory):
    with service("redis", tmp_path_factory.mktemp("redis") / "data") as server:
        with Redis("127.0.0.1", server.port) as client:
            client.config_set("appendfsync", "no")  # This one is never killed.
        yield server


@pytest.fixture
def in_redis(redis_server):
    """The settings of a frontier that is one test's own."""
    url = f"redis://{redis_server.address}"
    return {"frontier.redis.url": url, "frontier.redis.prefix": f"{uuid.uuid4()}:"}


@pytest.fixture
def open_redis(in_redis):
    def open_redis(clock=None):
        store = RedisFrontierStore(RedisFrontierSettings.read(in_redis), clock)
        store.claim()
        return store

    return open_redis


@pytest.fixture(scope="package")
def postgres_server():
    with postgres(fsync="off") as server:  # This one is never killed.
        yield server


@pytest.fixture
def in_postgres(postgres_server):
    """The settings of a frontier that is one test's own."""
    schema = f"t{uuid.uuid4().hex}"
    return {
        "frontier.postgres.url": postgres_url(postgres_server),
        "frontier.postgres.schema": schema,
    }


@pytest.fixture
def open_postgres(in_postgres):
    def open_postgres(clock=None):
        store = PostgresFrontierStore(PostgresFrontierSettings.read(in_postgres), clock)
        store.claim()
        return store

    return open_postgres


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def open_store(request, tmp_path):
    """Each call opens the same frontier, with the clock that it is given."""
    if request.param != "sqlite":
        return request.getfixturevalue(f"open_{request.param}")
    return lambda clock: SqliteFrontierStore(tmp_path, clock)


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, tmp_path_factory):
    """Starts our server on the test's own event loop, and returns its address."""

    async def serve(config=None, port=0):
        settings = ServerSettings.read(config or {})
        place = next(iter(settings.shared_stores), None) or tmp_path_factory.mktemp("frontier")
        return await stack.enter_async_context(serving(place, "127.0.0.1", port, settings))

    return serve


@pytest.fixture
def connect(stack):
    def connect(address, *arguments, **options):
        frontier = RemoteFrontier(address, *arguments, **options)
        stack.push_async_callback(frontier.close)
        return frontier

    return connect
