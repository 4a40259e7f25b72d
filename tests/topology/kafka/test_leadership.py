"""Which coordinator leads, by a real Kafka group. Each runs on a thread that can be frozen."""

import asyncio
import contextlib
import threading
import time
import uuid

import pytest

from fluxcrawl.service.replication import topics
from fluxcrawl.service.replication.leadership import Leadership
from tests.service.serving import eventually
from topology.graph import Topology


class Candidate:
    def __init__(self, topology, name):
        self._loop, self._leaving = asyncio.new_event_loop(), asyncio.Event()
        self._thawed = threading.Event()
        self._leadership = None
        standing = self._stand(topology, name)
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[standing])
        self._thread.start()

    async def _stand(self, topology, name):
        self._leadership = Leadership(topology, name)
        async with self._leadership.standing():
            await self._leaving.wait()

    def leads(self):
        return bool(self._leadership and self._leadership.leads())

    def freeze(self):
        self._loop.call_soon_threadsafe(self._thawed.wait)

    def thaw(self):
        self._thawed.set()

    def leave(self):
        self.thaw()
        self._loop.call_soon_threadsafe(self._leaving.set)
        self._thread.join()


@pytest.fixture
def stand(broker):
    def add(name, session_s):
        config = {
            "topology.kafka.brokers": broker.address,
            "topology.kafka.session.secs": session_s,
        }
        topology = Topology(service, [], [], config)
        asyncio.run(topics.prepare(topology, "jobs", 30))
        cleanup.callback((candidate := Candidate(topology, name)).leave)
        return candidate

    service = f"leaders-{uuid.uuid4().hex[:8]}"
    with contextlib.ExitStack() as cleanup:
        yield add


def wait_until_only(leader, other):
    """Fails if both lead at any look on the way."""

    def has_taken_over():
        looks = leader.leads(), other.leads(), leader.leads()
        assert not all(looks)
        return looks[-1]

    eventually(has_taken_over)


def test_a_frozen_leader_has_stopped_before_the_next_begins(stand):
    older = stand("a", 3)
    eventually(older.leads)
    younger = stand("b", 3)

    older.freeze()
    wait_until_only(younger, older)
    older.thaw()
    wait_until_only(older, younger)


def test_a_leader_that_leaves_is_replaced_before_its_session_ends(stand):
    older = stand("a", 20)
    eventually(older.leads)
    younger = stand("b", 20)

    left = time.monotonic()
    older.leave()
    wait_until_only(younger, older)

    assert time.monotonic() - left < 20


def test_nobody_leads_while_the_broker_is_frozen(stand, broker):
    alone = stand("a", 3)
    eventually(alone.leads)

    broker.freeze()
    try:
        eventually(lambda: not alone.leads())
    finally:
        broker.thaw()

    eventually(alone.leads)
