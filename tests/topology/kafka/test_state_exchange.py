"""What it costs the members of a group to know each other's state."""

import asyncio
import time
import uuid
from collections import Counter

from topology.graph import Topology
from topology.kafka import admin, record_format
from topology.kafka.assignment import MemberMetadata
from topology.kafka.clients import KafkaClients
from topology.kafka.control_messages import Stage, State
from topology.kafka.membership import Membership
from topology.kafka.state_exchange import StateExchange

ROUNDS = 5


class Member:
    """A worker without tasks: a real member of the group, which counts the records it reads."""

    def __init__(self, topology, number):
        self.clients = KafkaClients(topology, 100_000)
        self.exchange = StateExchange(self.clients)
        self.metadata = MemberMetadata(f"w{number}", number, [], ["graph"], inbox=number)
        self.membership = Membership(
            topology.settings.kafka, self.clients.topics, self.metadata, lambda: None
        )
        self.read, self.total = Counter(), None

    def receive(self, topic, _partition, _offset, record):
        self.read.update(records=1, bytes=len(record))
        header = record_format.read_header(record)
        if topic == self.clients.topics.control:
            [(_, _, self.total)] = self.exchange.read_control(header, record).figures
        else:
            self.exchange.receive_state(header, record)

    def announce(self, value):
        assignment = self.membership.assignment
        state = State(assignment.epoch, Stage.RUNNING, figures=[("load", (), value)])
        address = assignment.participant(self.metadata.worker).address
        self.exchange.announce(assignment, address, state, now=value)


async def cost(broker, count):
    """The records and bytes that all members read in each round of announcements."""
    config = {"topology.kafka.brokers": broker.address, "topology.kafka.partitions": count}
    topology = Topology(f"test-{uuid.uuid4().hex[:8]}", [], [], config)
    await admin.persistently(topology, 30, admin.Admin.prepare)
    members, give_up = [Member(topology, number) for number in range(count)], time.monotonic() + 90

    async def until(condition):
        while not condition():
            assert time.monotonic() < give_up
            await asyncio.sleep(0.02)

    def has_all(member):
        return len(getattr(member.membership.assignment, "participants", ())) == count

    try:
        for member in members:
            await member.clients.start(member.metadata.inbox, member.receive)
        await until(lambda: all(map(has_all, members)))
        first = members[0].membership.assignment.leader.worker
        [leader] = [member for member in members if member.metadata.worker == first]
        for value in range(1, ROUNDS + 1):
            heard = leader.read["records"] + count - 1
            for member in set(members) - {leader}:
                member.announce(value)
            await until(lambda heard=heard: leader.read["records"] >= heard)
            leader.announce(value)
            await until(lambda value=value: all(m.total == count * value for m in members))
    finally:
        await asyncio.gather(*(member.membership.leave(10) for member in members))
        await asyncio.gather(*(member.clients.stop() for member in members))
    return {unit: sum(m.read[unit] for m in members) / ROUNDS for unit in ("records", "bytes")}


def test_the_cost_is_linear_in_the_number_of_members(broker):
    few, many = (asyncio.run(cost(broker, count)) for count in (8, 32))

    # Each reads one summary, and the leader also reads the others' states.
    assert (few["records"], many["records"]) == (8 + 7, 32 + 31)
    assert many["bytes"] / few["bytes"] < 4.5
