"""The parts of the Kafka runtime that need no broker."""

import random
import time

import msgspec
import pytest

import flux
from flux.files import resource
from flux.loading.building import build
from topology.kafka import record_format
from topology.kafka.assignment import MemberMetadata, assign, describe, key_space, shapes_of
from topology.kafka.control_messages import Stage, State, StateTable
from topology.kafka.membership import Lease
from topology.kafka.placement import KEY_GROUPS, Shape, place, tasks_of_groups
from topology.kafka.record_format import Header, UndecodableError, Unpacker


class Group:
    """Members of the standard topology, and the assignment that follows each change."""

    def __init__(self):
        config = {"topology.kafka.brokers": "127.0.0.1:1", "topology.kafka.partitions": 3}
        topology = build(flux.read_flux(resource("crawler.flux"), forced=config))
        self.model = MemberMetadata(
            *("", 0, [node.id for node in topology.nodes], describe(topology)),
            shapes=shapes_of(topology),
            key_space=key_space(topology),
        )
        self.members, self.assignment = {}, None

    def change(self, *names, **fields):
        """Add these members, or change them."""
        for name in names:
            new = msgspec.structs.replace(self.model, worker=name, name=name, joined=time.time())
            self.members[name] = msgspec.structs.replace(self.members.get(name, new), **fields)
        members = [
            msgspec.structs.replace(member, previous=self.assignment)
            for member in self.members.values()
        ]
        self.assignment = assign(members, 100)
        return self.assignment

    def remove(self, name):
        del self.members[name]
        return self.change()

    def hosts(self, component):
        names = {each.address: each.worker for each in self.assignment.participants}
        return {task: names[address] for task, address in self.assignment.hosts[component].items()}


@pytest.fixture
def group():
    return Group()


def test_single_tasks_go_to_the_oldest_worker_and_the_rest_to_all(group):
    group.change(*"abcd")
    assignment = group.change("stranger", graph=["another graph"], joined=0)

    assert [each.worker for each in assignment.participants] == [*"abcd"]
    assert group.hosts("spout") == {0: "a"}
    for component in ("fetcher", "status", "regulator"):
        assert group.hosts(component) == {0: "a", 1: "b", 2: "c"}


def test_components_go_only_to_workers_that_want_them(group):
    group.change("a", components=["fetcher"])
    group.change("b", components=["parser"])
    assignment = group.change("c", components=["parser", "spout"])

    hosts = [group.hosts(name) for name in ("fetcher", "parser", "spout")]
    assert hosts == [{0: "a"}, {0: "b", 1: "c"}, {0: "c"}]
    assert "store" in assignment.unhosted


def test_only_a_worker_that_goes_before_it_is_done_begins_a_new_era(group):
    era = group.change(*"abc").era

    leaving = group.change("a", leaving=True)
    assert (leaving.leader.worker, group.hosts("fetcher")) == ("b", {1: "b", 2: "c"})
    assert leaving.participant("a").leaving
    assert not group.change("a", done=True).participant("a")
    assert group.remove("a").era == era
    assert group.remove("c").era == group.assignment.epoch > era


def test_the_last_worker_of_a_component_keeps_it_while_all_drain(group):
    group.change("a")
    assert group.change("a", leaving=True).draining
    assert group.hosts("spout") == {0: "a"}

    assert not group.change("b").draining
    assert group.hosts("spout") == {0: "b"}


def test_a_machines_processes_start_together(group):
    assert not group.change("a", processes=2).participants
    assert len(group.change("b", processes=2).participants) == 2


@pytest.mark.parametrize("other", [{"graph": ["new"]}, {"settings": {"delay": "1"}}])
def test_an_upgrade_waits_until_all_are_leaving(group, other):
    group.change("a", "b")
    group.change("x", "y", upgrade=True, **other)
    assert not group.change("a", leaving=True).participant("x")

    assignment = group.change("b", leaving=True)

    assert group.hosts("fetcher") == {0: "x", 1: "y"}
    assert assignment.participant("b").outgoing == ("graph" in other)
    assert group.change("z", upgrade=True, **other).participant("z")


def test_an_upgrade_that_divides_keys_otherwise_waits_until_all_are_done(group):
    group.change("a")
    group.change("x", upgrade=True, graph=["new"], key_space=["by domain"])

    assert not group.change("a", leaving=True).participant("x")
    assert group.assignment.draining
    group.change("a", done=True)
    assert group.hosts("fetcher") == {0: "x"}


def test_a_crashed_workers_replacement_comes_before_an_upgrade(group):
    group.change("a")
    group.change("x", upgrade=True, graph=["new"])
    del group.members["a"]

    assert [each.worker for each in group.change("b").participants] == ["b"]


def test_those_whose_settings_differ_from_the_majoritys_are_named(group):
    group.change("a", settings={"delay": "1", "scope": "2"})

    assignment = group.change("b", "c", settings={"delay": "3", "depth": "4", "scope": "2"})

    assert assignment.differing == {"a": ["delay", "depth"]}


@pytest.mark.parametrize("count", [2, 5, 15])
def test_a_new_task_takes_its_share_of_the_keys_and_no_other_key_moves(count):
    before, after = (tasks_of_groups(frozenset(range(tasks))) for tasks in (count, count + 1))

    assert {new for old, new in zip(before, after, strict=True) if new != old} == {count}
    for task in range(count + 1):
        assert after.count(task) == pytest.approx(KEY_GROUPS / (count + 1), rel=0.3)


def test_a_fixed_number_of_tasks_is_evened_out_with_the_fewest_moves():
    shape = Shape(5, per_worker=False, is_spout=False)
    two = place(shape, {}, [7, 8])
    three = place(shape, two, [7, 8, 9])

    assert two == {0: 7, 1: 8, 2: 7, 3: 8, 4: 7}
    assert three == two | {4: 9}
    assert place(shape, three, [7, 9]) == {0: 7, 1: 9, 2: 7, 3: 7, 4: 9}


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


def test_a_lease_ends_before_the_session_and_before_a_rebalance_could_expel_its_worker():
    lease, now = Lease(session_s=10), time.monotonic()
    lease.renew(now - 30, rebalancing=False)
    lease.renew(now, rebalancing=True)
    assert not lease.valid
    lease.renew(now - 8.1, rebalancing=False)
    assert not lease.valid
    lease.renew(now, rebalancing=True)
    assert lease.valid


def test_there_is_no_summary_until_all_have_adopted_the_assignment(group):
    assignment, table = group.change("a", "b"), StateTable()
    table.update(0, State(assignment.epoch, Stage.RUNNING, {"fetcher": [1]}, {5: 2}))
    table.update(1, State(assignment.epoch - 1))
    assert table.summarize(assignment) is None

    table.update(1, State(assignment.epoch, Stage.BOLTS_OPEN, {"fetcher": [4]}, {5: 3}))
    summary = table.summarize(assignment)

    assert summary.stage is Stage.BOLTS_OPEN
    assert (summary.held, summary.sent) == ({"fetcher": [1, 4]}, {5: 5})
