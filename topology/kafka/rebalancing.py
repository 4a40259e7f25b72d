"""What a worker does at a rebalance. Its tasks stay open, and only what moves is touched.

1. `adopt` takes the new assignment, and sends the tuples of moved keys to their new owner. If a
   worker was lost, all trees in flight fail, and are replayed.
2. `state` tells the others which moved keys are still busy here.
3. `reconcile` serves the keys that have come here, once their old owner no longer holds them.
"""

import time
from collections.abc import Mapping
from typing import Any

from topology.acking.tickets import TupleTicket
from topology.components import Spout
from topology.graph import Edge, Topology
from topology.kafka.assignment import Assignment, Participant
from topology.kafka.bolt_hosts import BoltHost, KeyGroupHost, TaskHost
from topology.kafka.control_messages import Holds, Stage, State, Summary
from topology.kafka.routing import PartRouter
from topology.kafka.spout_hosts import SpoutHost
from topology.kafka.transport import KafkaTransport
from topology.runtime.messages import RemoteTuple, Signal
from topology.runtime.worker import Worker

RECALL_AFTER_S = 5.0
"""A leaving worker's trees get this long to finish in their own time, which pauses no key.

They get none if a spout cannot overlap with its successor, since all keys then wait for them.
"""


class KafkaWorker(Worker):
    """Follows the assignments that it is given, and the leader's summaries."""

    assignment: Assignment

    def __init__(self, topology: Topology, transport: KafkaTransport, **options: Any) -> None:
        super().__init__(topology, transport, **options)
        self.transport = transport
        self.is_leaving = self.is_draining = False
        self._is_outgoing = False
        self._era = 0
        self._stage = Stage.ADOPTED
        self._leaving_since: dict[int, float] = {}
        self._suspects: dict[int, str] = {}
        self._holds_sent: dict[str, dict[str, float]] = {}
        self._bolt_hosts: dict[str, BoltHost] = {}
        self._spout_hosts: dict[str, SpoutHost] = {}
        self._recall_after_s = RECALL_AFTER_S
        for node in topology.nodes:
            if isinstance(component := topology.instantiate(node), Spout):
                self._spout_hosts[node.id] = SpoutHost(node, self, transport.address)
                if not component.may_overlap:
                    self._recall_after_s = 0
            else:
                kind = KeyGroupHost if topology.on_every_worker(node) else TaskHost
                self._bolt_hosts[node.id] = kind(node, self, transport)

    @property
    def is_ready(self) -> bool:
        """Whether it takes new work."""
        return self._active and self.transport.owns_tasks()

    def adopt(self, assignment: Assignment, ours: Participant) -> None:
        is_new_era = self._era not in (0, assignment.era)
        if assignment.era != self._era:
            self._era = assignment.era
            self.reset("a worker was lost")
        self.assignment, self._stage = assignment, Stage.ADOPTED
        self.transport.adopt(assignment)
        self.is_leaving, self._is_outgoing = ours.leaving, ours.outgoing
        self.is_draining = ours.outgoing or assignment.draining
        self._leaving_since = {
            each.address: self._leaving_since.get(each.address, time.monotonic())
            for each in assignment.participants
            if each.leaving
        }
        hosts = assignment.outgoing_hosts if ours.outgoing else assignment.hosts
        for name, spout_host in self._spout_hosts.items():
            spout_host.adopt(hosts[name], leaving=ours.leaving, is_new_era=is_new_era)
        for name, host in self._bolt_hosts.items():
            host.adopt(hosts[name])
        if self.is_draining or assignment.unhosted:
            self.pause()
        if ours.leaving:
            self._active = False
        self.step()

    async def reconcile(
        self, summary: Summary | None, holds: Mapping[str, Mapping[str, float]]
    ) -> bool:
        """Open, start and close the tasks that may by now. False if one did not open.

        `summary` is that of the present assignment, and `holds` are other workers' by component.
        """
        assignment = self.assignment
        if assignment.unhosted and not self.is_leaving:
            return True
        for name, host in self._bolt_hosts.items():
            held = summary.held.get(name, ()) if summary else None
            if not await host.reconcile(held, holds[name]):
                return False
            if self.is_leaving:
                host.drain()
            host.retry_waiting()
        if self._is_outgoing or all(host.is_open for host in self._bolt_hosts.values()):
            self._stage = max(self._stage, Stage.BOLTS_OPEN)
        for spout_host in self._spout_hosts.values():
            if not await spout_host.reconcile(summary):
                return False
        if summary and summary.stage >= Stage.BOLTS_OPEN:
            self._follow(summary)
        return True

    def step(self) -> None:
        """Do what must not wait for a task to open or close."""
        self._acker.catch_up()
        is_cut_off = not self.transport.owns_tasks()
        wants_all = is_cut_off or self.is_draining or self.is_leaving
        cutoff = time.monotonic() - self._recall_after_s
        overdue = {address for address, since in self._leaving_since.items() if since < cutoff}

        def is_wanted_back(ticket: TupleTicket) -> bool:
            return wants_all or ticket.owner in overdue

        for host in self._bolt_hosts.values():
            if self.is_leaving:
                host.drain()
            if wants_all or overdue or host.is_handing_over:
                host.recall(is_wanted_back)

    def receive_from(self, sender: int, topic: str, signal: Signal) -> None:
        if type(signal) is not RemoteTuple:
            self._acker.receive(signal)
            return
        self.transport.received[sender] += 1
        if arrived := self._unpack(signal):
            self._bolt_hosts[signal.component].receive(topic, signal.task, *arrived)

    def state(self) -> State:
        held = {name: host.held() for name, host in self._spout_hosts.items()}
        for name, host in self._bolt_hosts.items():
            if host.is_handing_over or self.is_draining:
                held[name] = host.held(all_lost=self._is_outgoing)
        activity = self.activity()
        is_idle = not activity.pending and activity.idle_in_round is not None
        return State(
            self.assignment.epoch,
            self._stage,
            {name: parts for name, parts in held.items() if parts},
            {address: self.transport.sent[address] for address in self._leaving_since},
            draining=self.is_draining and bool(activity.pending),
            idle=activity if is_idle else None,
        )

    def new_holds(self, state: State) -> Holds:
        """What must reach the other workers before they hear of `state`."""
        until = {}
        for name, host in self._bolt_hosts.items():
            if host.is_handing_over or self.is_draining:
                holds, sent = host.holds(), self._holds_sent.pop(name, {})
                until[name] = dict(holds.items() - sent.items())
                host.is_handing_over = name in state.held
                if host.is_handing_over or self.is_draining:
                    self._holds_sent[name] = holds
        return Holds({name: holds for name, holds in until.items() if holds})

    def hold(self, holds: Holds) -> None:
        for name, until in holds.until.items():
            if host := self._bolt_hosts.get(name):
                host.hold(until)

    def may_leave(self, summary: Summary) -> bool:
        """Whether it is leaving, and is out of time or has nothing here or on its way here."""
        if not self.is_leaving:
            return False
        leaving_s = time.monotonic() - self._leaving_since[self.transport.address]
        if leaving_s > self.topology.settings.drain_s:
            return True
        if self._spouts or self.activity().pending:
            return False
        if self.is_draining:
            return not summary.draining
        transport = self.transport
        has_all = transport.received.total() >= summary.sent.get(transport.address, 0)
        return has_all and all(host.is_quiet for host in self._bolt_hosts.values())

    async def close(self) -> None:
        for host in self._bolt_hosts.values():
            host.abandon("its worker stopped")
        await super().close()

    def _follow(self, summary: Summary) -> None:
        fresh = dict(summary.suspects.items() - self._suspects.items())
        self._suspects = summary.suspects
        if not (self.is_draining or self.is_leaving):
            self._active = True
            if fresh or self._stage < Stage.RUNNING:
                for host in self._spout_hosts.values():
                    host.start(summary.suspects if self._stage < Stage.RUNNING else fresh)
        if all(host.is_open for host in self._spout_hosts.values()):
            self._stage = Stage.RUNNING
        if summary.round is not None and summary.round != self._round:
            self.ask_if_idle(summary.round)

    def _task_count(self, component: str) -> int:
        return (self._bolt_hosts.get(component) or self._spout_hosts[component]).task_count

    def _router(self, edge: Edge) -> PartRouter:
        return PartRouter(edge, self.transport.topics.of(edge), self._bolt_hosts[edge.target])

    def _queued(self) -> dict[str, int]:
        return {name: host.queued for name, host in self._bolt_hosts.items()}

    def _sweep(self) -> None:
        super()._sweep()
        for host in self._bolt_hosts.values():
            host.forget_ended()
