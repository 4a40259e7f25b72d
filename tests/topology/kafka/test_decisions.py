"""The parts of the Kafka runtime that need no broker."""

import random
import time

import pytest

import flux
from flux.files import resource
from flux.loading.building import build
from topology.kafka import record_format
from topology.kafka.assignment import MemberMetadata, assign_tasks, describe
from topology.kafka.control_messages import PRESENCE_TTL_S, Presence, PresenceTable
from topology.kafka.membership import PartitionLease
from topology.kafka.record_format import Header, UndecodableError, Unpacker

EVERYTHING = ["spout", "partitioner", "fetcher", "warc", "parser", "store", "status", "regulator"]


@pytest.fixture
def topology():
    config = {"topology.kafka.brokers": "127.0.0.1:1", "topology.kafka.partitions": 3}
    return build(flux.read_flux(resource("crawler.flux"), forced=config))


def members(topology, *components):
    return [
        MemberMetadata(f"w{n}", n, names, describe(topology)) for n, names in enumerate(components)
    ]


def test_single_tasks_go_to_the_oldest_worker_and_the_rest_to_all(topology):
    stranger = MemberMetadata("other", -1, EVERYTHING, ["another graph"])

    assignment = assign_tasks(topology, [stranger, *reversed(members(topology, *[EVERYTHING] * 4))])

    assert assignment.workers == ["w0", "w1", "w2", "w3"]
    assert assignment.hosts["spout"] == [0]
    assert (
        assignment.hosts["fetcher"]
        == assignment.hosts["status"]
        == assignment.hosts["regulator"]
        == [0, 1, 2]
    )
    assert [edge.target for edge in topology.edges if assignment.crosses_broker(edge)] == [
        "fetcher",
        "regulator",
    ]


def test_components_go_only_to_workers_that_want_them(topology):
    assignment = assign_tasks(
        topology, members(topology, ["fetcher"], ["parser"], ["parser", "spout"])
    )

    assert [assignment.hosts[name] for name in ("fetcher", "parser", "spout")] == [[0], [1, 2], [2]]
    assert "store" in assignment.unhosted


def test_parts_from_several_senders_are_joined():
    chance = random.Random(4)
    values = {sender: chance.randbytes(chance.randint(0, 9000)) for sender in range(20)}
    queues = [list(record_format.pack(Header(7, value, 0), values[value], 500)) for value in values]
    unpacker, received = Unpacker(bytes), {}

    while queues := [queue for queue in queues if queue]:
        record = chance.choice(queues).pop(0)
        header = record_format.read_header(record)
        assert len(record) <= 500
        if (value := unpacker.add(0, header, record)) is not None:
            received[header.sender] = value

    assert received == values


def test_a_damaged_or_incomplete_record_is_refused():
    first, second, *_ = record_format.pack(Header(7, 0, 0), random.Random(1).randbytes(2000), 500)
    (whole,) = record_format.pack(Header(7, 0, 0), b"value", 500)

    assert Unpacker(bytes).add(0, record_format.read_header(first), first) is None
    for kind, record in [(bytes, second), (bytes, whole[:-3]), (list[int], whole)]:
        with pytest.raises(UndecodableError):
            Unpacker(kind).add(0, record_format.read_header(record), record)


def test_a_lease_that_ran_out_or_was_revoked_is_never_renewed():
    lapsed, revoked, now = PartitionLease(None), PartitionLease(None), time.monotonic()
    lapsed.renew(now - 1)
    revoked.renew(now + 60)
    assert revoked.valid
    revoked.revoke()

    for lease in (lapsed, revoked):
        lease.renew(now + 60)
        assert not lease.valid


@pytest.mark.parametrize(("ended_s_ago", "outlived"), [(-5, False), (1, False), (3, True)])
def test_a_lease_is_outlived_only_once_the_session_is_over_too(ended_s_ago, outlived):
    lease = PartitionLease(None)
    lease.renew(time.monotonic() - ended_s_ago)
    lease.revoke()  # As Faust may, the moment that a frozen process wakes.

    assert lease.outlived(session_s=10) == outlived


def test_a_change_waits_for_a_busy_generation_unless_one_of_its_workers_is_silent():
    presences = PresenceTable()
    presences.update(Presence("a", epoch=5, group_size=2), 0)
    presences.update(Presence("b", epoch=5, group_size=2, busy=True), 1)

    assert not presences.clear_for_change(1)
    assert presences.clear_for_change(PRESENCE_TTL_S + 0.5)
