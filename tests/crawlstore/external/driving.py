"""Runs a store's bolt with no topology, or with the standard one."""

import asyncio
import contextlib
import json
import time

from crawlkit.metadata import FrontierLocation
from crawlkit.records import CrawlUrl, Document
from topology.components import Context, settings_class
from topology.testing import RecordingTicket

AN_HOUR_AGO = time.time() - 3600


def document(name, title="Title", *, age_s=0, crawl_id="DEFAULT", **parts):
    parts.setdefault("content", f"<title>{title}</title>".encode())
    parts["metadata"] = FrontierLocation("example.com", crawl_id).stamp(parts.get("metadata", {}))
    return Document(url(name), title=title, fetched_at=AN_HOUR_AGO - age_s, **parts)


def deletion(name):
    return CrawlUrl(url(name), FrontierLocation("example.com", "DEFAULT").stamp({}))


def url(name):
    return f"https://example.com/{name}"


class Driver:
    def __init__(self, bolt):
        self.bolt = bolt
        self.aborted = asyncio.get_running_loop().create_future()

    def offer(self, *records, timeout_s=120):
        tickets = [RecordingTicket(timeout_s) for _ in records]
        for record, ticket in zip(records, tickets, strict=True):
            self.bolt.accept(record, ticket)
        self.bolt.flush()
        return tickets

    async def acked(self, tickets):
        for ticket in tickets:
            finished = asyncio.create_task(ticket.finished())
            await asyncio.wait([finished, self.aborted], return_when=asyncio.FIRST_COMPLETED)
            if self.aborted.done():
                finished.cancel()
                raise self.aborted.result()
            assert ticket.acked

    async def write(self, *records):
        await self.acked(self.offer(*records))


@contextlib.asynccontextmanager
async def driving(place, changes=()):
    driver = Driver(place.bolt())
    driver.bolt.settings = settings_class(place.bolt).read(place.config | dict(changes))
    driver.bolt.context = Context(abort=driver.aborted.set_result)
    await driver.bolt.open()
    try:
        yield driver
    finally:
        await driver.bolt.close()


def flux_for(folder, *places):
    flux = {"name": "stores", "includes": [{"file": "/crawler.flux", "resource": True}]}
    flux |= {"config": {}, "bolts": [], "streams": []}
    for place in places:
        flux["config"] |= place.config
        flux["bolts"].append({"id": place.name, "className": f"bolts.{place.bolt.__name__}"})
        for source, stream in [("parser", "default"), ("status", "deletion")][: 1 + place.replaces]:
            grouping = {"type": "LOCAL_OR_SHUFFLE", "streamId": stream}
            flux["streams"].append({"from": source, "to": place.name, "grouping": grouping})
    path = folder / "stores.flux"
    path.write_text(json.dumps(flux, indent=1))
    return path
