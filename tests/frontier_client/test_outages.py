"""Real server processes are killed, stopped and frozen under a working client."""

import asyncio
import time

import pytest

from frontier_client import FrontierUrl, KnownUrl
from tests.frontier_server.servers import java_server, our_server


@pytest.fixture(params=[our_server, java_server])
def server(request, tmp_path):
    with request.param(tmp_path / "frontier") as server:
        yield server


def urls(key, count):
    return [FrontierUrl(f"http://{key}/{n}", key) for n in range(count)]


async def test_a_kill_a_stop_and_a_hang_amid_writes_lose_nothing(server, connect):
    frontier = connect(server.address, timeout_s=1)
    written = asyncio.Queue()
    finished = False
    keys = []

    async def write():
        while not finished:
            keys.append(key := f"host{len(keys)}")
            await frontier.discover(urls(key, 10))
            await frontier.update([KnownUrl(url, None) for url in urls(key, 3)])
            written.put_nowait(key)

    async def progress():
        for _ in range(written.qsize() + 30):
            await written.get()

    writers = asyncio.gather(*(write() for _ in range(8)))
    for end in (server.kill, server.stop):
        await progress()
        await asyncio.to_thread(end)
        await asyncio.to_thread(server.start)
    await progress()
    server.freeze()
    while frontier.available:
        await asyncio.sleep(0.02)
    server.thaw()
    await progress()
    finished = True
    await writers
    stored = {url.known.info.url: url.known.due is None async for url in frontier.urls()}
    assert stored == {url.url: n < 3 for key in keys for n, url in enumerate(urls(key, 10))}
    assert "Traceback" not in server.log.read_text()


async def test_a_block_holds_after_a_restart_that_the_event_loop_slept_through(server, connect):
    frontier = connect(server.address)
    await frontier.discover([*urls("blocked", 1), *urls("open", 1)])
    await frontier.block("blocked", "DEFAULT", time.time() + 600)
    server.restart()
    assert await frontier.take(max_queues=0, max_per_queue=0, lease_s=60) == urls("open", 1)


async def test_our_server_keeps_delays_blocks_and_limits_by_itself(tmp_path, connect):
    with our_server(tmp_path / "frontier") as server:
        first = connect(server.address)
        await first.discover([url for key in ("slow", "blocked", "full") for url in urls(key, 2)])
        await first.set_delay("slow", "DEFAULT", 600)
        await first.block("blocked", "DEFAULT", time.time() + 600)
        await first.set_limit("full", "DEFAULT", 1)
        taken = await first.take(max_queues=0, max_per_queue=1, lease_s=60)
        await first.update([KnownUrl(url, None) for url in taken])
        await first.close()
        server.restart()
        second = connect(server.address)
        assert await second.take(max_queues=0, max_per_queue=0, lease_s=60) == []
        assert (await second.stats()).scheduled == 4
