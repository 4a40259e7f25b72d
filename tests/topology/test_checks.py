import pytest

from tests.topology.parts import Item, Numbers, Remark, Sink
from topology import Bolt, ManualBolt
from topology.graph import Edge, Node, Topology
from topology.graph_checks import check
from topology.groupings import Grouping, GroupingType

SHUFFLE = Grouping(GroupingType.SHUFFLE)
WIRED = Edge("numbers", "sink", SHUFFLE)


def problems(bolt=Sink, edge=WIRED):
    nodes = [Node("numbers", lambda: Numbers(1)), Node("sink", bolt)]
    return [problem.message for problem in check(Topology("test", nodes, [WIRED, edge]))]


class ReadsLess(Bolt):
    def process(self, remark: Remark):
        pass


class ReadsMore(Bolt):
    class Wider(Item, frozen=True):
        colour: str = ""

    def process(self, item: Wider):
        pass


class EmitsDicts(Sink):
    outputs = {"default": dict}


class AsyncAccept(ManualBolt):
    async def accept(self, item, ticket):
        pass


class AsyncTick(Sink):
    async def tick(self):
        yield Item(1)


def test_records_fit_by_their_fields():
    assert problems() == problems(ReadsLess) == []


@pytest.mark.parametrize(
    ("bolt", "message"),
    [
        (dict, "neither a Spout nor a Bolt"),
        (Bolt, "does not define process()"),
        (ManualBolt, "does not define accept()"),
        (ReadsMore, "reads 'colour'"),
        (EmitsDicts, "a subclass of Record"),
        (AsyncAccept, "accept() must be a plain method"),
        (AsyncTick, "tick() must be a plain method"),
    ],
)
def test_a_bad_bolt_is_one_problem(bolt, message):
    (problem,) = set(problems(bolt))
    assert message in problem


@pytest.mark.parametrize(
    ("edge", "message"),
    [
        (Edge("numbers", "sinc", SHUFFLE), "Did you mean 'sink'?"),
        (Edge("sink", "numbers", SHUFFLE), "is a spout"),
        (Edge("numbers", "sink", SHUFFLE, "defualt"), "Did you mean 'default'?"),
        (Edge("numbers", "sink", Grouping(GroupingType.FIELDS)), "needs the names"),
        (Edge("numbers", "sink", Grouping(GroupingType.FIELDS, ("kay",))), "Did you mean 'key'?"),
        (Edge("numbers", "sink", Grouping(GroupingType.CUSTOM)), "choose(record, tasks)"),
    ],
)
def test_a_bad_stream_is_one_problem(edge, message):
    (problem,) = problems(edge=edge)
    assert message in problem


def test_a_repeated_id_is_an_error_and_an_unfed_bolt_a_warning():
    found = check(Topology("test", [Node("sink", Sink)] * 2, []))
    assert [(problem.message, problem.warning) for problem in found] == [
        ("the id 'sink' is used twice.", False),
        ("no stream leads to bolt 'sink'.", True),
    ]
