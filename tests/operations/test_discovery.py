"""Prometheus learns of workers from the frontier servers."""

import json
import signal

import pytest

from frontier_client.grpc.announcing import _reachable_address
from frontier_server.grpc.worker_list import MISSED_FOR_S, WorkerList
from tests.command import FLUXCRAWL, ROOT, Running, free_port, settings
from tests.frontier_server.conftest import in_redis, redis_server
from tests.frontier_server.servers import ServerProcess
from tests.operations.watching import get
from tests.service.serving import eventually

__all__ = ["in_redis", "redis_server"]


def listed(address):
    try:
        return {
            target for group in json.loads(get(address, "/targets")) for target in group["targets"]
        }
    except OSError:
        return None


def server(log, config):
    port, metrics = free_port(), f"127.0.0.1:{free_port()}"
    command = [*FLUXCRAWL, "frontier", "serve", "--address", f"127.0.0.1:{port}"]
    process = ServerProcess([*command, *settings(config | {"metrics.address": metrics})], port, log)
    process.metrics = metrics
    return process


def test_every_server_lists_the_workers_and_misses_only_one_that_crashed(in_redis, tmp_path):
    with server(tmp_path / "own", in_redis) as own, server(tmp_path / "other", in_redis) as other:

        def worker(name, address):
            config = {"urlfrontier.address": own.address, "metrics.address": address}
            config |= {"urlfrontier.fallback.addresses": other.address}
            config |= {"crawl.dir": str(tmp_path / name)}
            return Running("run", ROOT / "configs/crawler.flux", *settings(config))

        addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
        with worker("a", addresses[0]) as stopped, worker("b", addresses[1]) as killed:
            eventually(lambda: listed(own.metrics) == listed(other.metrics) == set(addresses))
            own.kill()
            killed.signal_group(signal.SIGKILL)
            stopped.process.terminate()
            stopped.finish()
        assert listed(other.metrics) == {addresses[1]}


def test_a_list_is_withheld_while_it_fills_and_forgets_the_dead_in_the_end():
    now = 0
    workers = WorkerList(lambda: now)
    workers.announce("a:1", "news")
    assert workers.targets() is None
    now = MISSED_FOR_S - 1
    assert workers.targets() == [
        {"targets": ["a:1"], "labels": {"__meta_fluxcrawl_topology": "news"}}
    ]
    now += 1
    assert workers.targets() == []


@pytest.mark.parametrize(
    ("listening", "target"),
    [("0.0.0.0:9", "127.0.0.1:9"), ("9", "127.0.0.1:9"), ("[::1]:9", "[::1]:9"), ("a:9", "a:9")],
)
async def test_a_worker_on_all_interfaces_names_the_one_towards_the_frontier(listening, target):
    assert await _reachable_address(listening, f"127.0.0.1:{free_port()}") == target
