"""Which worker runs which task, and whether two workers run the same graph. No I/O."""

import secrets
from collections.abc import Sequence

import msgspec

from topology.components import settings_class
from topology.graph import Edge, Topology
from topology.groupings import GroupingType
from topology.records import record_types

WIRE_VERSION = 1


class MemberMetadata(msgspec.Struct):
    """What a worker tells the group about itself."""

    worker: str
    joined: float
    components: list[str]
    graph: list[str]


class Assignment(msgspec.Struct):
    """Which worker runs which task in one generation of the group.

    A worker's address is its index in `workers`.
    """

    epoch: int
    workers: list[str]
    hosts: dict[str, list[int]]
    """For each component, the address of each of its tasks."""
    graph: list[str]

    @property
    def unhosted(self) -> list[str]:
        return [name for name, hosts in self.hosts.items() if not hosts]

    def crosses_broker(self, edge: Edge) -> bool:
        senders, receivers = set(self.hosts[edge.source]), set(self.hosts[edge.target])
        prefers_local = edge.grouping.type in (GroupingType.LOCAL_OR_SHUFFLE, GroupingType.NONE)
        return bool(receivers) and not (prefers_local and senders <= receivers)


def describe(topology: Topology) -> list[str]:
    """Everything that workers must agree on, as lines that can be shown when they differ."""
    lines = [f"wire format {WIRE_VERSION}", f"{topology.settings.kafka.partitions} partitions"]
    for node in topology.nodes:
        # Leave out the module's name: for a file beside the flux file, it depends on the folder.
        name, tasks = type(node.sample).__qualname__, node.parallelism or "workers"
        lines.append(f"{node.id} is {name}, parallelism {tasks}")
        for stream, declared in node.sample.outputs.items():
            kinds = (f"{kind.__name__}{kind.__struct_fields__}" for kind in record_types(declared))
            lines.append(f"{node.id} emits on {stream}: {' | '.join(kinds)}")
    classes = (settings_class(type(node.sample)) for node in topology.nodes)
    agreed = {
        declared.key: declared
        for settings in classes
        for declared in settings.declarations()
        if declared.agreed
    }
    lines += (f"{key} is {declared.value_in(topology.config)}" for key, declared in agreed.items())
    return lines + [
        f"stream {edge.stream} from {edge.source} to {edge.target} by {edge.grouping}"
        for edge in topology.edges
    ]


def difference(ours: list[str], running: list[str]) -> str | None:
    lines = [f"  only here:    {line}" for line in ours if line not in running]
    lines += [f"  only running: {line}" for line in running if line not in ours]
    if not lines:
        return None
    advice = "Stop the running workers first, or give this topology another name."
    return "\n".join(["this worker's graph differs from the running one.", *lines, advice])


def assign_tasks(topology: Topology, members: Sequence[MemberMetadata]) -> Assignment:
    """Share out the tasks among the members that run this graph.

    The oldest workers come first, so that components with a single task stay together on one worker
    while others join and leave.
    """
    graph = describe(topology)
    admitted = sorted(
        (member for member in members if not difference(member.graph, graph)),
        key=lambda member: (member.joined, member.worker),
    )
    hosts = {}
    for node in topology.nodes:
        willing = [
            address for address, member in enumerate(admitted) if node.id in member.components
        ]
        tasks = node.parallelism or 1
        if topology.on_every_worker(node):
            tasks = min(max(tasks, len(willing)), topology.tasks(node))
        hosts[node.id] = [willing[task % len(willing)] for task in range(tasks) if willing]
    return Assignment(
        secrets.randbits(63) or 1, [member.worker for member in admitted], hosts, graph
    )
