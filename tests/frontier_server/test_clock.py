"""The times in a frontier stay right when a system clock is set."""

import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from redis import Redis

from crawlkit.fetching.host_backoff import retry_after_s
from frontier_client import FrontierUrl, KnownUrl
from frontier_client import urlfrontier_pb2 as pb
from frontier_client.interface import OperatorBlock
from frontier_server.lock import locked
from frontier_server.sqlite.store import SqliteFrontierStore
from tests.frontier_server.test_store import take
from topology import clock

HOUR = 3600
REAL_TIME = time.time
DUE, LATER = FrontierUrl("http://a/", "a"), FrontierUrl("http://b/", "b")


@pytest.fixture
def step(monkeypatch):
    def step(seconds):
        before = time.time
        # gRPC hands its deadlines to C code, which reads the real clock.
        monkeypatch.setattr("grpc.aio._utils.time", SimpleNamespace(time=REAL_TIME))
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return step


@pytest.fixture
def next_run(monkeypatch):
    return lambda: monkeypatch.setattr(clock, "_epoch", clock.epoch() + clock.skew())


def about(seconds):
    return pytest.approx(seconds, abs=60)


def test_an_http_date_is_read_by_the_systems_clock(step):
    step(HOUR)
    assert retry_after_s(formatdate(time.time() + 300, usegmt=True), clock.now()) == about(300)


@pytest.mark.parametrize(("during", "between"), [(HOUR, 0), (-HOUR, 0), (0, -HOUR)])
def test_the_next_run_has_the_same_waits_left(tmp_path, step, next_run, during, between):
    with locked(tmp_path), SqliteFrontierStore(tmp_path) as store:
        store.discover([DUE])
        store.update([KnownUrl(LATER, clock.now() + 300)])
        store.set_operator_block(OperatorBlock("c", None, clock.now() + 900))
        step(during)
    step(between)
    next_run()
    with locked(tmp_path), SqliteFrontierStore(tmp_path) as store:
        assert take(store) == [DUE]
        store.update([KnownUrl(DUE, None)])
        assert store.next_due() - clock.now() == about(300)
        assert store.operator_blocks()[0].until - clock.now() == about(900)


def test_time_that_passes_between_runs_counts(tmp_path, step, next_run):
    with locked(tmp_path), SqliteFrontierStore(tmp_path) as store:
        store.update([KnownUrl(LATER, clock.now() + 300)])
    step(HOUR)
    next_run()
    with locked(tmp_path), SqliteFrontierStore(tmp_path) as store:
        assert take(store) == [LATER]


def test_a_command_beside_a_crawl_goes_by_the_crawls_clock(tmp_path, step, next_run):
    with locked(tmp_path), SqliteFrontierStore(tmp_path):
        crawls_time = clock.now()
        step(-HOUR)
        next_run()
        with SqliteFrontierStore(tmp_path) as guest:
            guest.join_clock()
            assert guest.clock() == about(crawls_time)


@pytest.mark.parametrize("seconds", [HOUR, -HOUR])
async def test_the_wire_has_the_servers_system_time_and_our_client_its_own(
    serve, connect, step, seconds
):
    frontier = connect(await serve())
    await frontier.update([KnownUrl(LATER, clock.now() + 300)])
    step(seconds)
    assert await frontier.next_due() - clock.now() == about(300)
    await frontier.update([KnownUrl(LATER, clock.now() + 600)])
    await frontier.set_operator_block(OperatorBlock("c", None, clock.now() + 900))
    assert (await frontier.lookup(LATER.url, "b")).known.due - clock.now() == about(600)
    assert (await frontier.operator_blocks())[0].until - clock.now() == about(900)
    item = await frontier._channel.call(
        "GetURLStatus", lambda _: pb.URLStatusRequest(url=LATER.url)
    )
    assert item.known.refetchable_from_date - time.time() == about(600)


@pytest.mark.parametrize("seconds", [HOUR, -HOUR])
def test_a_step_of_rediss_clock_moves_no_date(open_redis, in_redis, redis_server, seconds):
    with open_redis() as store, Redis("127.0.0.1", redis_server.port) as redis:
        store.discover([DUE])
        store.update([KnownUrl(LATER, store.clock() + 300)])
        counted = store.clock
        store.clock = lambda: counted() - 0.5  # As when Redis's answer with the time was slow.
        # The script takes this off Redis's time, so a change to it looks the same as a step.
        redis.hset(f"{in_redis['frontier.redis.prefix']}1:clock", "skew", -1000 * seconds)
        assert take(store) == [DUE]
        with open_redis() as newcomer:
            assert newcomer.clock() == about(store.clock())
