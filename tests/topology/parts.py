"""Components for the engine's tests. They are copied beside a flux file, and keep a journal."""

import asyncio
import json
import os
import re
import time
from collections import deque
from pathlib import Path

from topology import Bolt, FatalError, ManualBolt, Message, Record, Settings, Spout, To, setting
from topology.batching import Batcher


class Item(Record, frozen=True):
    n: int
    key: str = ""
    hops: int = 0
    attempt: int = 1


class Special(Item, frozen=True):
    extra: str = ""


class Remark(Record, frozen=True):
    n: int


class JournalSettings(Settings):
    folder: str = setting("journal.folder", "", "Where the journal and the gate are.")


class Journal:
    settings: JournalSettings
    outputs = {"default": Item}

    def note(self, event, **details):
        where = {"component": self.context.component, "task": self.context.task, "pid": os.getpid()}
        entry = {**where, "event": event, "time": time.monotonic(), **details}
        with Path(self.settings.folder, "journal.jsonl").open("a") as file:
            file.write(json.dumps(entry) + "\n")

    def gate_is_open(self):
        return Path(self.settings.folder, "gate").exists()

    async def close(self):
        self.note("closed")


class Numbers(Journal, Spout):
    """Emits `count` numbers from each task, and replays one until it fails by its own fault."""

    def __init__(self, count, attempts=100, timeout_s=None):
        self.count, self.attempts, self.timeout_s = count, attempts, timeout_s

    async def open(self):
        first = self.context.task * self.count
        self.due = deque(Item(n, f"key{n % 10}") for n in range(first, first + self.count))
        self.pending = {}

    async def poll(self, room):
        items = [self.due.popleft() for _ in range(min(room, len(self.due)))]
        for item in items:
            self.pending[str(item.n)] = item
            self.note("emit", n=item.n, pending=len(self.pending))
        return [Message(str(item.n), item, self.timeout_s) for item in items]

    def ack(self, message_id, note):
        self.note("ack", n=self.pending.pop(message_id).n, note=note)

    def fail(self, message_id, failure):
        item = self.pending.pop(message_id)
        self.note("fail", n=item.n, **failure._asdict())
        if not failure.own_fault and item.attempt < self.attempts:
            self.due.append(item.replace(attempt=item.attempt + 1))

    async def exhausted(self):
        return not self.due


class UntilGate(Numbers):
    """Keeps the topology from being idle until the gate opens."""

    async def exhausted(self):
        return self.gate_is_open() and not self.due


class Sink(Journal, Bolt):
    def process(self, item):
        self.note("got", n=item.n, key=getattr(item, "key", None), kind=type(item).__name__)


class Relay(Journal, Bolt):
    def process(self, item):
        return item


class Splitter(Journal, Bolt):
    outputs = {"default": Item, "odd": Item, "remarks": Remark, "direct": Item}

    def process(self, item):
        yield To("odd", item) if item.n % 2 else Special(item.n, extra="undeclared")
        yield Remark(item.n)
        yield To("direct", item, task=item.n % self.context.consumers["direct"])


class FirstAndLast:
    def choose(self, record, tasks):
        return [0, tasks - 1] if record.n % 2 else []


class Last:
    def choose(self, record, tasks):
        return [tasks - 1]


class Loop(Journal, Bolt):
    def process(self, item):
        self.note("got", n=item.n)
        return [item.replace(hops=item.hops + 1)] if item.hops < 19 else None


class Ticker(Sink):
    tick_s = 0.05

    def tick(self):
        yield Item(3)


class Coroutine(Journal, Bolt):
    """Lets nothing through until four tuples are inside at once."""

    concurrency = 4

    async def open(self):
        self.inside, self.full = 0, asyncio.Event()

    async def process(self, item):
        self.inside += 1
        self.note("got", n=item.n, inside=self.inside)
        if self.inside == self.concurrency:
            self.full.set()
        await self.full.wait()
        await asyncio.sleep(0)
        self.inside -= 1
        return item


class Twice(Journal, Bolt):
    async def process(self, item):
        yield item
        await asyncio.sleep(0)
        yield item


class Judge(Journal, ManualBolt):
    def accept(self, item, ticket):
        match item.n:
            case 0:
                raise ValueError("no good \udc80")
            case 1:
                ticket.fail("refused")
            case 2 if item.attempt == 1:
                ticket.fail("outage", own_fault=False)
            case 3:
                ticket.emit(Remark(item.n))
            case _:
                ticket.ack(f"fine {item.n} \udc80")


class Cancelled(Journal, Bolt):
    async def process(self, item):
        if item.n == 0:
            future = asyncio.get_running_loop().create_future()
            future.cancel()
            await future


class Forgetful(Journal, ManualBolt):
    def accept(self, item, ticket):
        pass


class Endless(Journal, Bolt):
    async def process(self, item):
        await asyncio.Event().wait()


class Store(Journal, ManualBolt):
    """Writes only when it is asked to, and refuses number 0."""

    async def open(self):
        self.batcher = Batcher("store", self.write, self.context, size=10**6, wait_s=3600)

    def accept(self, item, ticket):
        if item.n == 0:
            ticket.fail("refused")
        else:
            self.batcher.add(item.n, ticket.ack)

    def flush(self):
        self.batcher.flush()

    async def write(self, numbers):
        await asyncio.sleep(0.02)  # Time for a wrong release to overtake the write.
        for n in numbers:
            self.note("stored", n=n)


class Done(Journal, ManualBolt):
    def accept(self, item, ticket):
        def finish():
            self.note("done", n=item.n)
            ticket.ack("done")

        ticket.when_last(finish)


class Fatal(Journal, Bolt):
    def __init__(self, when):
        self.when = when

    async def open(self):
        if self.when == "open":
            raise FatalError("the disk is full")

    def process(self, item):
        raise FatalError("the disk is full")


class Slow(Sink):
    def process(self, item):
        time.sleep(0.01)
        super().process(item)
        return item


class Gate(Journal, ManualBolt):
    """Holds every tuple until the gate opens."""

    def accept(self, item, ticket):
        self.note("got", n=item.n)
        self.let_through(ticket)

    def let_through(self, ticket):
        if self.gate_is_open():
            ticket.ack()
        else:
            asyncio.get_running_loop().call_later(0.02, self.let_through, ticket)

    def drain(self):
        self.note("draining")


class Poisoned(Journal, Bolt):
    """Takes its process down on number 3."""

    def __init__(self, how):
        self.how = how

    def process(self, item):
        if item.n == 3:
            self.note("poisoned")
            if self.how == "crash":
                os.abort()
            re.match(r"(a+)+$", "a" * 99 + "b")  # For ever, and with the interpreter's lock.


class AsyncPoisoned(Poisoned):
    async def process(self, item):
        await asyncio.sleep(0)
        super().process(item)


class BlockingTick(Sink):
    tick_s = 0.05

    def tick(self):
        if not self.gate_is_open():
            self.note("blocked")
            time.sleep(3600)
