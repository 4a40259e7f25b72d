"""The parts of the Kafka runtime that need no broker."""

import random
import time

import pytest

import flux
from flux.files import resource
from flux.loading.building import build
from topology.kafka import record_format
from topology.kafka.assignment import Seat, describe, lay_out
from topology.kafka.control_messages import HEARD_FOR_S, Presence, Roll
from topology.kafka.membership import Tenure
from topology.kafka.record_format import Header, UndecodableError, Unpacker

EVERYTHING = ["spout", "partitioner", "fetcher", "warc", "parser", "store", "status", "regulator"]


@pytest.fixture
def topology():
    config = {"topology.kafka.brokers": "127.0.0.1:1", "topology.kafka.partitions": 3}
    return build(flux.read_flux(resource("crawler.flux"), forced=config))


def seats(topology, *components):
    return [Seat(f"w{n}", n, names, describe(topology)) for n, names in enumerate(components)]


def test_single_tasks_go_to_the_oldest_worker_and_the_rest_to_all(topology):
    stranger = Seat("other", -1, EVERYTHING, ["another graph"])

    layout = lay_out(topology, [stranger, *reversed(seats(topology, *[EVERYTHING] * 4))])

    assert layout.workers == ["w0", "w1", "w2", "w3"]
    assert layout.hosts["spout"] == [0]
    assert (
        layout.hosts["fetcher"] == layout.hosts["status"] == layout.hosts["regulator"] == [0, 1, 2]
    )
    assert [it.target for it in topology.edges if layout.crosses_broker(it)] == [
        "fetcher",
        "regulator",
    ]


def test_components_go_only_to_workers_that_want_them(topology):
    layout = lay_out(topology, seats(topology, ["fetcher"], ["parser"], ["parser", "spout"]))

    assert [layout.hosts[it] for it in ("fetcher", "parser", "spout")] == [[0], [1, 2], [2]]
    assert "store" in layout.unhosted


def test_parts_from_several_senders_are_joined():
    chance = random.Random(4)
    values = {sender: chance.randbytes(chance.randint(0, 9000)) for sender in range(20)}
    queues = [list(record_format.pack(Header(7, it, 0), values[it], 500)) for it in values]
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
    lapsed, revoked, now = Tenure(None), Tenure(None), time.monotonic()
    lapsed.renew(now - 1)
    revoked.renew(now + 60)
    assert revoked.valid
    revoked.revoke()

    for tenure in (lapsed, revoked):
        tenure.renew(now + 60)
        assert not tenure.valid


@pytest.mark.parametrize(("ended_s_ago", "outlived"), [(-5, False), (1, False), (3, True)])
def test_a_lease_is_outlived_only_once_the_session_is_over_too(ended_s_ago, outlived):
    tenure = Tenure(None)
    tenure.renew(time.monotonic() - ended_s_ago)
    tenure.revoke()  # As Faust may, the moment that a frozen process wakes.

    assert tenure.outlived(session_s=10) == outlived


def test_a_change_waits_for_a_busy_crew_unless_one_of_it_is_silent():
    roll = Roll()
    roll.hear(Presence("a", epoch=5, crew=2), 0)
    roll.hear(Presence("b", epoch=5, crew=2, busy=True), 1)

    assert not roll.clear_for_change(1)
    assert roll.clear_for_change(HEARD_FOR_S + 0.5)
