"""Coordinators on a simulated clock, frozen or cut off at any step of a heartbeat."""

import random

import pytest

from fluxcrawl.service.nodes.heartbeats import Election, Heartbeat

SESSION_S = 10


class World:
    def __init__(self, names):
        self.now, self.store = 0.0, {}
        self.elections = {name: Election(name) for name in names}
        self.lives = {name: self._life(name) for name in names}

    def _life(self, name):
        election = self.elections[name]
        while True:
            began, claims = self.now, election.claims(self.now)
            yield
            self.store[name] = Heartbeat(
                id=name,
                host="",
                roles=["coordinator"],
                started=0,
                sent=began,
                lasts_s=SESSION_S,
                claims_lead=claims,
            )
            yield
            seen = dict(self.store)
            yield
            election.count(seen, began, self.now)
            yield

    def leaders(self):
        return [name for name, election in self.elections.items() if election.leads(self.now)]

    def run(self, names, seconds, dice=None):
        for _ in range(int(seconds / 0.25)):
            self.now += 0.25
            for name in names:
                if dice is None or dice.random() < 0.7:
                    next(self.lives[name])
                assert len(self.leaders()) <= 1
        return self.leaders()


def test_the_oldest_leads_and_its_successor_keeps_the_lead_when_it_wakes():
    world = World("abc")

    assert world.run("abc", 5) == ["a"]
    assert world.run("bc", 8.5) == []
    assert world.run("bc", 6) == ["b"]
    assert world.run("abc", 60) == ["b"]


def test_a_leader_that_leaves_is_replaced_without_a_wait():
    world = World("ab")
    world.run("ab", 5)

    del world.store["a"], world.elections["a"]

    assert world.run("b", 2) == ["b"]


@pytest.mark.parametrize("seed", range(10))
def test_two_never_lead_at_once_and_one_does_in_the_end(seed):
    dice, world, seen = random.Random(seed), World("abc"), set()

    for _ in range(200):
        seen.update(world.run(dice.sample("abc", dice.randint(0, 3)), dice.uniform(0, 15), dice))

    assert len(world.run("abc", 2 * SESSION_S)) == 1
    assert seen == set("abc")
