"""The tasks that one worker has of one bolt, and the hand-over of the parts that move.

A part is never served in two places, because of this order:

1. Each worker adopts the assignment. It sends a moved part's tuples to the new owner, which keeps
   them waiting. The old owner starts no more of them, and asks its bolt to give back what it has.
2. The old owner reports the part as held for as long as its bolt has a ticket of it.
3. The new owner serves the part once all have adopted the assignment, and none holds the part.
"""

import functools
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from topology import clock
from topology.acking.acker import Branch
from topology.acking.tickets import TupleTicket
from topology.components import ManualBolt
from topology.graph import Node
from topology.kafka.placement import ANY_PART, Hosts, tasks_of_groups
from topology.kafka.transport import KafkaTransport
from topology.records import AnyRecord
from topology.runtime.bolt_tasks import BoltTask
from topology.runtime.routing import remote_tuple
from topology.runtime.worker import Worker


class _Arrival(AnyRecord, gc=False):
    """A tuple in the inbox, with what it takes to send it on if its part has moved."""

    topic: str
    part: int
    record: AnyRecord


class _Holder(NamedTuple):
    task: BoltTask
    part: int


class BoltHost:
    """Gives each tuple to a task here, keeps it until that may run, or sends it on."""

    def __init__(self, node: Node, worker: Worker, transport: KafkaTransport) -> None:
        self.name = node.id
        self.address = transport.address
        self.task_count = worker.topology.tasks(node)
        self.owners: list[int] = []
        """The address of each part."""
        self.addresses: list[int] = []
        self.inbox: deque[tuple[Any, Branch]] = deque()
        self.is_handing_over = False
        self._node = node
        self._worker = worker
        self._transport = transport
        self._put = functools.partial(worker.queue.put, self)
        self._tasks: dict[BoltTask, None] = {}  # An ordered set.
        self._drained: set[BoltTask] = set()
        self._wanted: set[int] = set()
        self._owned_since: dict[int, float] = {}
        self._latest_since = self._running_since = 0.0
        self._waiting: list[tuple[_Arrival, Branch]] = []
        self._tickets: dict[TupleTicket, _Holder] = {}
        self._last_holds: dict[str, float] = {}
        self._turns = itertools.count()

    @property
    def is_here(self) -> bool:
        return bool(self._wanted)

    @property
    def is_open(self) -> bool:
        """Whether all tasks are open that the assignment puts here."""
        raise NotImplementedError

    @property
    def is_quiet(self) -> bool:
        self.forget_ended()
        return not (self.inbox or self._waiting) and all(t.is_lost for t in self._tickets)

    @property
    def queued(self) -> int:
        return len(self.inbox) + len(self._waiting) + sum(task.queued for task in self._tasks)

    def adopt(self, hosts: Hosts) -> None:
        self.owners = self._owners(hosts)
        self.addresses = sorted(set(hosts.values()))
        self._wanted = {part for part, owner in enumerate(self.owners) if owner == self.address}
        for part in self._owned_since.keys() - self._wanted:
            del self._owned_since[part]
            self.is_handing_over = True

    async def reconcile(self, held: Collection[int] | None, holds: Mapping[str, float]) -> bool:
        """Open and close tasks. False if one did not open. Until all adopt, `held` is None."""
        raise NotImplementedError

    def held(self, *, all_lost: bool) -> list[int]:
        """The parts that no other worker may serve yet."""
        raise NotImplementedError

    def send(self, address: int, topic: str, part: int, record: AnyRecord, branch: Branch) -> None:
        if address == self.address:
            branch.open += 1
            self.receive(topic, part, record, branch)
        else:
            packed = remote_tuple(self.name, part, record, branch, self._worker.codec)
            self._transport.deliver(topic, address, packed)

    def receive(self, topic: str, part: int, record: AnyRecord, branch: Branch) -> None:
        self._put(_Arrival(topic, part, record), branch)

    def run(self, arrival: Any, branch: Branch) -> None:
        part, may_run = arrival.part, self._transport.owns_tasks()
        if may_run and (task := self._task_for(part)):
            self._running_since = self._owned_since.get(part, 0.0)
            ticket = task.run(arrival.record, branch)
            self._running_since = 0.0
            if ticket and ticket.is_open:
                self._tickets[ticket] = _Holder(task, part)
        elif branch.expired:
            return
        elif not may_run or (self.is_here if part == ANY_PART else part in self._wanted):
            self._waiting.append((arrival, branch))
        elif self.owners:
            owner = self.addresses[0] if part == ANY_PART else self.owners[part]
            self.send(owner, arrival.topic, part, arrival.record, branch)
            branch.close_one()
        else:
            branch.fail(f"no worker runs {self.name!r}", own_fault=False)

    def retry_waiting(self) -> None:
        if self._waiting:
            queued, self._waiting = [*self._waiting, *self.inbox], []
            self.inbox.clear()
            for arrival, branch in queued:
                self._put(arrival, branch)

    def drain(self) -> None:
        """Tell each task, once, that it is about to close."""
        for task in self._tasks:
            self._drain(task)

    def recall(self, is_wanted_back: Callable[[TupleTicket], bool]) -> None:
        """Hurry these tuples and those of the parts that have moved, or get them back."""
        recalled: defaultdict[BoltTask, set[TupleTicket]] = defaultdict(set)
        for ticket, holder in self._tickets.items():
            if ticket.is_held and (self._has_moved(holder) or is_wanted_back(ticket)):
                recalled[holder.task].add(ticket)
        for task, tickets in recalled.items():
            task.call_manual(functools.partial(_recall, tickets))

    def abandon(self, reason: str) -> None:
        """Have the tree of every tuple here replayed."""
        self.forget_ended()
        for ticket in self._tickets:
            ticket.abandon(reason)
        for _, branch in (*self._waiting, *self.inbox):
            branch.fail(reason, own_fault=False)

    def forget_ended(self) -> None:
        now = clock.now()
        self._tickets = {
            ticket: holder
            for ticket, holder in self._tickets.items()
            if ticket.is_open and now < ticket.deadline
        }

    def holds(self) -> dict[str, float]:
        """What the tasks here, and those that have just closed, ask of their keys' next owners."""
        for task in self._tasks:
            self._note_holds(task)
        holds, self._last_holds = self._last_holds, {}
        return holds

    def hold(self, holds: Mapping[str, float]) -> None:
        for task in self._tasks:
            task.call_manual(lambda bolt: bolt.hold(holds))

    def _owners(self, hosts: Hosts) -> list[int]:
        raise NotImplementedError

    def _task_for(self, part: int) -> BoltTask | None:
        raise NotImplementedError

    def _has_moved(self, holder: _Holder) -> bool:
        raise NotImplementedError

    def _acquire(self, part: int) -> None:
        # No two parts get the same time, since `_still_owns` tells them apart by it.
        since = max(clock.now(), math.nextafter(self._latest_since, math.inf))
        self._owned_since[part] = self._latest_since = since

    def _still_owns(self, since: float) -> bool:
        return self._transport.owns_tasks() and since in self._owned_since.values()

    async def _open(self, index: int, holds: Mapping[str, float]) -> BoltTask | None:
        task = self._worker.build(
            self._node,
            index,
            owned_since=lambda: self._running_since or self._latest_since,
            still_owns=self._still_owns,
        )
        assert isinstance(task, BoltTask)
        if not await self._worker.open_task(task):
            return None
        self._tasks[task] = None
        task.call_manual(lambda bolt: bolt.hold(holds))
        return task

    def _drain(self, task: BoltTask) -> None:
        if task not in self._drained:
            self._drained.add(task)
            task.call_manual(lambda bolt: bolt.drain())

    def _note_holds(self, task: BoltTask) -> None:
        task.call_manual(lambda bolt: self._last_holds.update(bolt.holds()))


def _recall(tickets: set[TupleTicket], bolt: ManualBolt) -> None:
    bolt.give_back(tickets)
    bolt.flush()


class KeyGroupHost(BoltHost):
    """For a bolt with a task on each worker. The task stays, and groups of keys come and go."""

    _task: BoltTask | None = None
    _index: int | None = None

    @property
    def is_here(self) -> bool:
        return self._task is not None or self._index is not None

    @property
    def is_open(self) -> bool:
        return self._task is not None or self._index is None

    def adopt(self, hosts: Hosts) -> None:
        super().adopt(hosts)
        self._index = next((task for task in hosts if hosts[task] == self.address), None)

    async def reconcile(self, held: Collection[int] | None, holds: Mapping[str, float]) -> bool:
        if self._task is None and self._index is not None:
            self._task = await self._open(self._index, holds)
        if self._task and held is not None and len(self._owned_since) < len(self._wanted):
            for part in self._wanted.difference(self._owned_since, held):
                self._acquire(part)
        return self.is_open

    def held(self, *, all_lost: bool) -> list[int]:
        self.forget_ended()
        holders = (holder for ticket, holder in self._tickets.items() if ticket.is_held)
        parts = {holder.part for holder in holders if all_lost or self._has_moved(holder)}
        return sorted(parts - {ANY_PART})

    def _owners(self, hosts: Hosts) -> list[int]:
        return [hosts[task] for task in tasks_of_groups(frozenset(hosts))]

    def _task_for(self, part: int) -> BoltTask | None:
        return self._task if part == ANY_PART or part in self._owned_since else None

    def _has_moved(self, holder: _Holder) -> bool:
        return holder.part != ANY_PART and holder.part not in self._owned_since


class TaskHost(BoltHost):
    """For a bolt with a fixed number of tasks. One that moves is closed here, and opened there."""

    def __init__(self, node: Node, worker: Worker, transport: KafkaTransport) -> None:
        super().__init__(node, worker, transport)
        self._serving: dict[int, BoltTask] = {}
        self._released: set[BoltTask] = set()

    @property
    def is_open(self) -> bool:
        return len(self._serving) == len(self._wanted)

    def adopt(self, hosts: Hosts) -> None:
        super().adopt(hosts)
        for index in self._serving.keys() - self._wanted:
            self._drain(self._serving.pop(index))

    async def reconcile(self, held: Collection[int] | None, holds: Mapping[str, float]) -> bool:
        for task in self._tasks.keys() - self._serving.values():
            self.forget_ended()
            tickets = [t for t, by in self._tickets.items() if by.task is task and not t.is_lost]
            if not tickets:
                await self._close(task)
            elif not any(ticket.is_held for ticket in tickets):
                # What is parked here may be waiting for a tuple that the successor has.
                self._released.add(task)
        for index in () if held is None else sorted(self._wanted.difference(self._serving, held)):
            if (opened := await self._open(index, holds)) is None:
                return False
            self._serving[index] = opened
            self._acquire(index)
        return True

    def held(self, *, all_lost: bool) -> list[int]:
        staying = () if all_lost else self._serving.values()
        tasks = (task for task in self._tasks if task not in staying and task not in self._released)
        return sorted({task.bolt.context.task for task in tasks})

    async def _close(self, task: BoltTask) -> None:
        self._note_holds(task)
        await self._worker.close_task(task)
        del self._tasks[task]
        self._drained.discard(task)
        self._released.discard(task)

    def _owners(self, hosts: Hosts) -> list[int]:
        return [hosts[task] for task in range(len(hosts))]

    def _task_for(self, part: int) -> BoltTask | None:
        if part == ANY_PART and self._serving:
            return [*self._serving.values()][next(self._turns) % len(self._serving)]
        return self._serving.get(part)

    def _has_moved(self, holder: _Holder) -> bool:
        return self._serving.get(holder.task.bolt.context.task) is not holder.task
