"""Which members of the group run the topology, and whether two run the same one. No I/O."""

import itertools
from collections.abc import Iterator, Sequence

import msgspec

from topology.components import ManualBolt, Spout, settings_class
from topology.graph import Topology
from topology.kafka.placement import Hosts, Shape, place
from topology.records import record_types

WIRE_VERSION = 2
ADDRESSES = 0xFFFF
"""A record's header has 16 bits for an address, and the last value stands for the leader."""


class Participant(msgspec.Struct, array_like=True):
    """A worker that takes part in an assignment. It keeps its address for as long as it does."""

    worker: str
    address: int
    inbox: int
    leaving: bool = False
    outgoing: bool = False
    """It is finishing its tuples under the graph that an upgrade has replaced."""


class Assignment(msgspec.Struct):
    """Which worker runs which task, from one rebalance to the next."""

    epoch: int
    era: int
    """The epoch in which a worker was last lost. Every tuple from before it is dropped."""
    participants: list[Participant] = []
    """The oldest come first."""
    hosts: dict[str, Hosts] = {}
    outgoing_hosts: dict[str, Hosts] = {}
    draining: bool = False
    """Workers are leaving that nobody can replace, so everything in flight is being finished."""
    graph: list[str] = []
    differing: dict[str, list[str]] = {}
    """The names of the workers whose settings differ from the majority's, with the keys."""
    clock_skew: float = 0.0
    """The oldest worker's, which those that join adopt."""
    next_address: int = 0

    def participant(self, worker: str) -> Participant | None:
        return next((each for each in self.participants if each.worker == worker), None)

    @property
    def staying(self) -> list[Participant]:
        return [each for each in self.participants if not each.leaving]

    @property
    def leader(self) -> Participant:
        """The worker that sums up the states of all."""
        return (self.staying or self.participants)[0]

    @property
    def unhosted(self) -> list[str]:
        return [name for name, hosts in self.hosts.items() if not hosts]


class MemberMetadata(msgspec.Struct):
    """What a worker tells the group about itself. Every release reads the first four fields."""

    worker: str
    joined: float
    components: list[str]
    graph: list[str]
    name: str = ""
    """What people know it by: its machine, and its supervisor's process id."""
    inbox: int = 0
    """The partition of each topic that it reads."""
    shapes: dict[str, Shape] = {}
    key_space: list[str] = []
    settings: dict[str, str] = {}
    """A digest of each setting that should be the same on all workers."""
    processes: int = 1
    clock_skew: float = 0.0
    upgrade: bool = False
    leaving: bool = False
    done: bool = False
    """It has handed over everything, so nothing is lost when it goes."""
    previous: Assignment | None = None


def shapes_of(topology: Topology) -> dict[str, Shape]:
    return {
        node.id: Shape(
            topology.tasks(node), topology.on_every_worker(node), isinstance(node.sample, Spout)
        )
        for node in topology.nodes
    }


def describe(topology: Topology) -> list[str]:
    """Everything that workers must agree on, as lines that can be shown when they differ."""
    lines = [*_agreed(topology)]
    for node in topology.nodes:
        # Leave out the module's name: for a file beside the flux file, it depends on the folder.
        name, tasks = type(node.sample).__qualname__, node.parallelism or "workers"
        lines.append(f"{node.id} is {name}, parallelism {tasks}")
        for stream, declared in node.sample.outputs.items():
            kinds = (f"{kind.__name__}{kind.__struct_fields__}" for kind in record_types(declared))
            lines.append(f"{node.id} emits on {stream}: {' | '.join(kinds)}")
    return lines + [
        f"stream {edge.stream} from {edge.source} to {edge.target} by {edge.grouping}"
        for edge in topology.edges
    ]


def key_space(topology: Topology) -> list[str]:
    """What two graphs must share if one is to take over keys while the other still holds some.

    It concerns the bolts that pace their keys, which are those that pass on `holds`.
    """
    lines = [*_agreed(topology)]
    for node in topology.nodes:
        if getattr(type(node.sample), "holds", ManualBolt.holds) is not ManualBolt.holds:
            groupings = {str(edge.grouping) for edge in topology.edges if edge.target == node.id}
            lines.append(f"{node.id} {node.parallelism} {sorted(groupings)}")
    return lines


def _agreed(topology: Topology) -> Iterator[str]:
    yield f"wire format {WIRE_VERSION}"
    yield f"{topology.settings.kafka.partitions} partitions"
    classes = (settings_class(type(node.sample)) for node in topology.nodes)
    agreed = {
        declared.key: declared
        for settings in classes
        for declared in settings.declarations()
        if declared.agreed
    }
    for key in sorted(agreed):
        yield f"{key} is {agreed[key].value_in(topology.config)}"


def same_graph(ours: list[str], theirs: list[str]) -> bool:
    return set(ours) == set(theirs)


def difference(ours: list[str], running: list[str]) -> str:
    advice = "To take over when they stop, add --upgrade. Or give this topology another name."
    if ours[0] not in running:  # Another release, whose other lines would only hide this one.
        ours, running = ours[:1], running[:1]
        advice = (
            "Stop the running workers first, which are of another release. "
            "One that was killed counts as running for topology.kafka.session.secs."
        )
    lines = [f"  only here:    {line}" for line in ours if line not in running]
    lines += [f"  only running: {line}" for line in running if line not in ours]
    return "\n".join(["this worker's graph differs from the running one.", *lines, advice])


def assign(members: Sequence[MemberMetadata], first_epoch: int) -> Assignment:
    """The next assignment, which follows from the latest one that any member knows.

    Any member may be asked for it, whatever its own graph is.
    """
    known = (member.previous for member in members if member.previous)
    before = max(known, key=lambda known: known.epoch, default=Assignment(first_epoch, first_epoch))
    present = {member.worker: member for member in members}
    lost = any(each.worker not in present for each in before.participants)
    epoch = before.epoch + 1
    kept = [
        msgspec.structs.replace(each, leaving=present[each.worker].leaving)
        for each in before.participants
        if each.worker in present and not present[each.worker].done
    ]
    after = msgspec.structs.replace(
        before, epoch=epoch, era=epoch if lost else before.era, participants=kept
    )
    running = [present[each.worker] for each in kept if not each.outgoing]
    waiting = [m for m in members if not (before.participant(m.worker) or m.leaving)]
    admitted = _admitted(running, waiting, before.graph)
    if admitted and not same_graph(admitted[0].graph, before.graph):
        if not running:
            after.hosts = {}
        elif len(running) == len(kept) and running[0].key_space == admitted[0].key_space:
            after.hosts, after.outgoing_hosts, running = {}, before.hosts, []
            for each in kept:
                each.outgoing = True
        else:
            admitted = []
    if any(present[each.worker].key_space != m.key_space for each in kept for m in admitted[:1]):
        admitted = []  # A second upgrade, while workers from before the first still hold keys.
    for member in admitted:
        taken = {each.address for each in (*before.participants, *kept)}
        turns = (address % ADDRESSES for address in itertools.count(after.next_address))
        address = next(address for address in turns if address not in taken)
        kept.append(Participant(member.worker, address, member.inbox))
        after.next_address = address + 1
    if not any(each.outgoing for each in kept):
        after.outgoing_hosts = {}
    _place_tasks(after, [*running, *admitted])
    after.clock_skew = present[kept[0].worker].clock_skew if kept else 0.0
    after.differing = _differing([present[each.worker] for each in after.staying])
    return after


def _admitted(
    running: list[MemberMetadata], waiting: list[MemberMetadata], graph: list[str]
) -> list[MemberMetadata]:
    """Those of the `waiting` members that start to take part."""
    staying = [member for member in running if not member.leaving]
    # A worker that replaces a crashed one comes before an upgrade.
    waiting = sorted(
        waiting,
        key=lambda m: (
            bool(graph) and not (m.upgrade or same_graph(m.graph, graph)),
            m.upgrade,
            m.joined,
            m.worker,
        ),
    )
    models = staying or waiting[:1]
    admitted = [
        member
        for member in waiting
        if same_graph(member.graph, models[0].graph)
        and (not member.upgrade or any(member.settings == model.settings for model in models))
    ]
    # A machine's processes start together, or their tasks would move as soon as they had begun.
    is_early = not staying and any(len(admitted) < member.processes for member in admitted[:1])
    return [] if is_early else admitted


def _place_tasks(assignment: Assignment, team: list[MemberMetadata]) -> None:
    addresses = {each.worker: each.address for each in assignment.participants}
    before, shapes = assignment.hosts, team[0].shapes if team else {}
    assignment.graph = team[0].graph if team else []
    assignment.hosts = {
        name: place(
            shape,
            before.get(name, {}),
            [addresses[m.worker] for m in team if name in m.components and not m.leaving],
        )
        for name, shape in shapes.items()
    }
    assignment.draining = bool(assignment.unhosted) and any(member.leaving for member in team)
    if assignment.draining:
        assignment.hosts = {name: before.get(name, {}) for name in shapes}


def _differing(members: list[MemberMetadata]) -> dict[str, list[str]]:
    digests = [member.settings for member in members]
    usual = max(digests, key=digests.count, default={})
    return {
        member.name: sorted({key for key, _ in member.settings.items() ^ usual.items()})
        for member in members
        if member.settings != usual
    }
