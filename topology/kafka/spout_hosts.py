"""The tasks that one worker has of one spout, and the hand-over of those that move.

A task that moves finishes its trees where it is. Its successor opens once it has closed, unless the
spout `may_overlap`: then the old task goes on polling until the new one runs.
"""

from topology.graph import Node
from topology.kafka.control_messages import Stage, Summary
from topology.kafka.placement import Hosts
from topology.runtime.spout_task import SpoutTask
from topology.runtime.worker import Worker


class SpoutHost:
    """Opens, starts, pauses and closes the tasks."""

    def __init__(self, node: Node, worker: Worker, address: int) -> None:
        self.name = node.id
        self.task_count = 0
        self._node = node
        self._worker = worker
        self._address = address
        self._wanted: set[int] = set()
        self._serving: dict[int, SpoutTask] = {}
        self._retiring: list[SpoutTask] = []
        self._overlapping: set[int] = set()
        self._is_new_era = False

    @property
    def is_open(self) -> bool:
        return len(self._serving) == len(self._wanted)

    def held(self) -> list[int]:
        return sorted({task.spout.context.task for task in self._retiring})

    def adopt(self, hosts: Hosts, *, leaving: bool, is_new_era: bool) -> None:
        ours = {index for index, address in hosts.items() if address == self._address}
        self._wanted = set() if leaving else ours
        self._is_new_era = is_new_era
        self.task_count = len(hosts) or self.task_count
        for index, task in list(self._serving.items()):
            is_recounted = task.spout.context.tasks != self.task_count
            # Its predecessor may be the worker that was lost, and only a new task clears up.
            must_inherit = is_new_era and index in self._overlapping
            if is_recounted or must_inherit or index not in self._wanted:
                self._retiring.append(self._serving.pop(index))
                task.is_handing_over = task.spout.may_overlap
                if not task.is_handing_over:
                    task.pause()

    def start(self, suspects: dict[int, str]) -> None:
        for task in self._serving.values():
            task.suspects.update(suspects)
            task.resume()

    async def reconcile(self, summary: Summary | None) -> bool:
        """Open and close tasks. False if one did not open."""
        for task in list(self._retiring):
            if summary and summary.stage is Stage.RUNNING:
                task.pause()
            if task.is_drained:
                await self._worker.close_task(task)
                self._retiring.remove(task)
        if summary is None:
            return True
        held = set(summary.held.get(self.name, ()))
        self._overlapping &= held
        for index in sorted(self._wanted - self._serving.keys()):
            overlaps = index in held
            opened = self._worker.build(self._node, index, overlaps=overlaps)
            assert isinstance(opened, SpoutTask)
            if overlaps and (self._is_new_era or not opened.spout.may_overlap):
                continue
            if not await self._worker.open_task(opened):
                return False
            self._serving[index] = opened
            self._overlapping |= held & {index}
        return True
