"""Random tuple trees over simulated workers, whose signals keep order only pair by pair."""

import random
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import partial

import pytest

from topology.acking.acker import Acker, Branch, new_token
from topology.acking.tuple_trees import PendingTrees, TupleTree
from topology.records import TIMED_OUT, Failure


@dataclass
class Truth:
    """What has really become of a tree's tuples."""

    budget: int
    running: int = 1
    parked: int = 0
    released: int = 0
    """Tuples that were parked at the last moment when nothing ran, and are yet to resume."""
    failed: bool = False
    endings: list = field(default_factory=list)


@dataclass
class Wires:
    address: int
    simulation: "Simulation"
    moves_tasks = False

    def owns_tasks(self):
        return True

    def send(self, worker, signal):
        receive = self.simulation.ackers[worker].receive
        self.simulation.wires[self.address, worker].append(partial(receive, signal))


class Simulation:
    def __init__(self, seed, failure_rate):
        self.chance = random.Random(seed)
        self.failure_rate = failure_rate
        self.wires = defaultdict(deque)
        self.held = []
        workers = range(self.chance.randint(1, 4))
        self.ackers = [Acker(Wires(address, self), lambda: None) for address in workers]

    def begin(self):
        truth = Truth(budget=self.chance.randrange(40))

        def ended(result):
            assert isinstance(result, Failure) or truth.running == truth.parked == 0, "acked early"
            truth.endings.append(result)

        self.held.append((truth, self.chance.choice(self.ackers).begin("id", 3600, ended)))
        return truth

    def run(self):
        while (wires := [wire for wire in self.wires.values() if wire]) or self.held:
            if wires and (not self.held or self.chance.random() < 0.5):
                self.chance.choice(wires).popleft()()
            else:
                self.step(*self.held.pop(self.chance.randrange(len(self.held))))

    def step(self, truth, branch):
        if branch.expired:
            return
        if self.chance.random() < self.failure_rate:
            truth.failed = True
            branch.fail("bad", own_fault=True)
        elif truth.budget and self.chance.random() < 0.55:
            truth.budget -= 1
            self.emit(truth, branch)
            self.held.append((truth, branch))
        else:
            truth.running -= 1
            parks = self.chance.random() < 0.25
            truth.parked += parks
            if not truth.running and not truth.released:
                truth.released = truth.parked
            if parks:
                branch.acker.park(branch, partial(self.resume, truth))
            else:
                branch.close_one()

    def emit(self, truth, branch):
        truth.running += 1
        here = self.ackers.index(branch.acker)
        there = self.chance.randrange(len(self.ackers))
        if there == here:
            branch.open += 1
            self.held.append((truth, branch))
        else:
            token = new_token()
            branch.checksum ^= token
            arrival = Branch(self.ackers[there], branch.tree, branch.owner, branch.deadline, token)
            self.wires[here, there].append(partial(self.held.append, (truth, arrival)))

    def resume(self, truth, branch):
        assert truth.released, "released before it was last"
        truth.released -= 1
        truth.parked -= 1
        truth.running += 1
        self.held.append((truth, branch))


@pytest.mark.parametrize("failure_rate", [0, 0.02])
async def test_every_tree_ends_once_and_never_early(failure_rate):
    for seed in range(300):
        simulation = Simulation(seed, failure_rate)
        truths = [simulation.begin() for _ in range(4)]
        simulation.run()
        for truth in truths:
            assert truth.endings == [Failure("bad", True) if truth.failed else ""], seed
        assert not any(len(acker.trees) or acker.trees.waiting for acker in simulation.ackers), seed


async def test_abandoning_fails_trees_unblamed_and_voids_their_tuples():
    (acker, *_), endings, resumed = Simulation(0, 0).ackers, [], []
    branch = acker.begin("id", 3600, endings.append)
    branch.open += 1
    acker.park(branch, resumed.append)
    acker.abandon("lost")
    assert branch.expired
    branch.close_one()
    assert (endings, resumed) == ([Failure("lost", own_fault=False)], [])


def test_only_overdue_trees_time_out_and_late_reports_are_ignored():
    endings, released = [], []
    trees = PendingTrees(lambda *waiter: released.append(waiter))
    trees.begin(1, TupleTree(7, 10.0, endings.append))
    trees.begin(2, TupleTree(9, 20.0, endings.append))
    trees.park(1, 0, 5)
    trees.fail_older(15.0, TIMED_OUT)
    trees.ack(1, 7, "late")
    trees.ack(2, 9, "in time")
    assert (endings, released, trees.waiting) == ([TIMED_OUT, "in time"], [], 0)
