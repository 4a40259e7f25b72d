"""Which worker runs which task, and whether two workers run the same graph. No I/O."""

import secrets
from collections.abc import Sequence

import msgspec

from topology.components import settings_class
from topology.graph import Edge, Topology
from topology.groupings import GroupingType
from topology.records import record_types

WIRE_VERSION = 1


class Seat(msgspec.Struct):
    """What a worker tells the group about itself."""

    worker: str
    joined: float
    components: list[str]
    graph: list[str]


class Layout(msgspec.Struct):
    """One generation of the group. A worker's address is its index in `workers`."""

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
    """All that workers must agree on, as lines that read well in a difference."""
    lines = [f"wire format {WIRE_VERSION}", f"{topology.settings.kafka.partitions} partitions"]
    for node in topology.nodes:
        # Not the module: that of a file beside the flux depends on where the flux is.
        name, tasks = type(node.sample).__qualname__, node.parallelism or "workers"
        lines.append(f"{node.id} is {name}, parallelism {tasks}")
        for stream, declared in node.sample.outputs.items():
            kinds = (f"{it.__name__}{it.__struct_fields__}" for it in record_types(declared))
            lines.append(f"{node.id} emits on {stream}: {' | '.join(kinds)}")
    classes = (settings_class(type(node.sample)) for node in topology.nodes)
    agreed = {it.key: it for settings in classes for it in settings.declarations() if it.agreed}
    lines += (f"{key} is {it.value_in(topology.config)}" for key, it in agreed.items())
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


def lay_out(topology: Topology, seats: Sequence[Seat]) -> Layout:
    """Oldest workers first, so that single tasks stay put and together while others come and go."""
    graph = describe(topology)
    admitted = sorted(
        (seat for seat in seats if not difference(seat.graph, graph)),
        key=lambda seat: (seat.joined, seat.worker),
    )
    hosts = {}
    for node in topology.nodes:
        willing = [address for address, seat in enumerate(admitted) if node.id in seat.components]
        tasks = node.parallelism or 1
        if topology.on_every_worker(node):
            tasks = min(max(tasks, len(willing)), topology.tasks(node))
        hosts[node.id] = [willing[task % len(willing)] for task in range(tasks) if willing]
    return Layout(secrets.randbits(63) or 1, [seat.worker for seat in admitted], hosts, graph)
