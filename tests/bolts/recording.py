"""A real frontier that notes the writes it gets, and can keep their acks waiting."""

import asyncio
import contextlib
from collections import defaultdict

from frontier_server import EmbeddedFrontier
from topology.testing import RecordingTicket


class RecordingFrontier(EmbeddedFrontier):
    def __init__(self, directory):
        super().__init__(directory)
        self.calls = []
        self.reconnect_callbacks = []
        self._gates = defaultdict(asyncio.Lock)
        self._called = asyncio.Event()

    def sent(self, kind):
        return [value for name, value in self.calls if name == kind]

    async def received(self, kind, count=1):
        async with asyncio.timeout(30):
            while len(self.sent(kind)) < count:
                self._called.clear()
                await self._called.wait()

    @contextlib.asynccontextmanager
    async def withholding(self, kind):
        async with self._gates[kind]:
            yield

    def on_reconnect(self, callback):
        self.reconnect_callbacks.append(callback)

    async def take(self, **request):
        urls = await super().take(**request)
        async with self._gates["take"]:
            return urls

    async def discover(self, urls, *, batched=True):
        await self._note("batch" if batched else "singles", list(urls))
        return await super().discover(urls)

    async def update(self, urls):
        for url in urls:
            await self._note("known", url)
        await super().update(urls)

    async def block(self, key, crawl_id, until):
        await self._note("block", until)
        await super().block(key, crawl_id, until)

    async def set_delay(self, key, crawl_id, delay_s):
        await self._note("delay", delay_s)
        await super().set_delay(key, crawl_id, delay_s)

    async def close(self):
        """The test may still want to look."""

    async def _note(self, kind, value):
        self.calls.append((kind, value))
        self._called.set()
        async with self._gates[kind]:
            pass


def give(bolt, record):
    ticket = RecordingTicket()
    bolt.accept(record, ticket)
    return ticket


async def handled(bolt, record):
    """See a record through, as the last of its tree."""
    ticket = give(bolt, record)
    if ticket.parked:
        ticket.release()
    bolt.flush()
    await ticket.finished()
    assert ticket.acked
    return ticket


async def settle():
    """Let all that needs neither a timer nor a socket happen."""
    for _ in range(20):
        await asyncio.sleep(0)
