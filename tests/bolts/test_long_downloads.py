"""A download that outlives its tuple stays polite, though no tuple stands for it."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

from bolts.fetcher import FetcherBolt
from crawlkit.records import CrawlUrl, Postponed
from topology import clock

CONFIG = {
    "http.agent.name": "test",
    "http.filter.ipaddress.exclude": "",
    "http.robots.file.skip": True,
    "crawl.requisites": True,
}


async def test_it_ends_when_its_host_moves_to_another_worker(web, start):
    begun, hung_up, owned = threading.Event(), threading.Event(), {1.0}

    def film(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 20000000\r\n\r\n")
        begun.set()
        with contextlib.suppress(OSError):
            while not web.closed.wait(0.02):
                handler.wfile.write(b"x")
        hung_up.set()

    site = web.site({"/v.mp4": film})
    context = {"owned_since": lambda: 1.0, "still_owns": owned.__contains__}
    fetcher = await start(FetcherBolt, CONFIG, wired=["archive"], **context)
    outputs, acked = [], asyncio.Event()
    ticket = SimpleNamespace(
        deadline=clock.now() + 60, expired=False, emit=outputs.append, ack=acked.set
    )
    fetcher.accept(CrawlUrl(site.url("/v.mp4"), {}), ticket)
    assert await asyncio.to_thread(begun.wait, 60)
    while not acked.is_set():  # Once the fetcher has read the response's head, this ends the tuple.
        fetcher.drain()
        await asyncio.sleep(0.01)
    assert [type(output) for output in outputs] == [Postponed]
    fetcher.holds()
    assert not await asyncio.to_thread(hung_up.wait, 0.2)

    owned.clear()

    assert await asyncio.to_thread(hung_up.wait, 30)
