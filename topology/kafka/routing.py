"""Takes a tuple to the worker that has its part of a bolt, wherever that is at the moment."""

import itertools
from collections.abc import Iterable

from topology.acking.acker import Branch
from topology.graph import Edge
from topology.groupings import GroupingType
from topology.kafka.bolt_hosts import BoltHost, KeyGroupHost
from topology.kafka.placement import ANY_PART, KEY_GROUPS
from topology.records import AnyRecord
from topology.runtime.routing import PREFER_LOCAL, task_chooser


class PartRouter:
    """Sends one task's tuples along one edge."""

    def __init__(self, edge: Edge, topic: str, target: BoltHost) -> None:
        self._topic = topic
        self._target = target
        self._kind = edge.grouping.type
        self._by_groups = isinstance(target, KeyGroupHost)
        has_keys = self._by_groups and self._kind is GroupingType.FIELDS
        self._choose = task_chooser(edge, KEY_GROUPS if has_keys else target.task_count)
        self._turns = itertools.count()

    def send(self, record: AnyRecord, branch: Branch, direct: int | None) -> None:
        target = self._target
        if self._kind in PREFER_LOCAL and target.is_here:
            target.send(target.address, self._topic, ANY_PART, record, branch)
        elif not target.addresses:
            branch.fail(f"no worker runs {target.name!r}", own_fault=False)
        else:
            for address, part in self._destinations(record, direct):
                target.send(address, self._topic, part, record, branch)

    def _destinations(self, record: AnyRecord, direct: int | None) -> Iterable[tuple[int, int]]:
        owners, addresses = self._target.owners, self._target.addresses
        if not self._by_groups:
            return [(owners[task], task) for task in self._choose(record, direct)]
        if self._kind is GroupingType.ALL:
            return [(address, ANY_PART) for address in addresses]
        if self._kind is GroupingType.SHUFFLE or self._kind in PREFER_LOCAL:
            return [(addresses[next(self._turns) % len(addresses)], ANY_PART)]
        groups = (number % KEY_GROUPS for number in self._choose(record, direct))
        return {owners[group]: group for group in groups}.items()  # A task gets a tuple once.
