import asyncio

import pytest

from topology import Context
from topology.batching import Batcher
from topology.testing import RecordingTicket


class Disk:
    def __init__(self):
        self.batches = []
        self.working = asyncio.Event()
        self.working.set()

    async def write(self, items):
        await self.working.wait()
        self.batches.append(items)

    def batcher(self, **options):
        return Batcher("test", self.write, Context(), **{"size": 100, "wait_s": 3600, **options})


def add(batcher, *items):
    """Returns the last item's ticket."""
    for item in items:
        ticket = RecordingTicket()
        batcher.add(item, ticket.ack)
    return ticket


@pytest.fixture
def disk():
    return Disk()


async def test_full_batches_are_written_in_order_and_the_rest_on_close(disk):
    batcher = disk.batcher(size=2)
    await add(batcher, 1, 2, 3, 4).finished()
    last = add(batcher, 5)
    assert disk.batches == [[1, 2], [3, 4]]
    await batcher.close()
    assert last.acked
    assert disk.batches[2:] == [[5]]


async def test_the_timer_writes_each_partial_batch(disk):
    batcher = disk.batcher(wait_s=0.01)
    await add(batcher, 1, 2).finished()
    await add(batcher, 3).finished()
    assert disk.batches == [[1, 2], [3]]


async def test_flushes_during_a_write_become_one_batch_after_it(disk):
    batcher = disk.batcher()
    batcher.flush()
    disk.working.clear()
    tickets = []
    for item in range(4):
        tickets.append(add(batcher, item))
        batcher.flush()
        await asyncio.sleep(0)
    assert not any(ticket.acked for ticket in tickets)
    disk.working.set()
    await tickets[-1].finished()
    assert disk.batches == [[0], [1, 2, 3]]


async def test_a_failed_write_aborts_and_acks_nothing():
    async def write(_):
        raise OSError("full")

    errors = []
    batcher = Batcher("test", write, Context(abort=errors.append), size=1)
    ticket = add(batcher, 1)
    await batcher.close()
    assert [str(error) for error in errors] == ["full"]
    assert not ticket.acked


async def test_close_gives_up_on_a_stuck_write_and_leaves_nothing_running(disk):
    disk.working.clear()
    batcher = disk.batcher()
    ticket = add(batcher, 1)
    await batcher.close(patience_s=0.01)
    assert not ticket.acked
    assert asyncio.all_tasks() == {asyncio.current_task()}
