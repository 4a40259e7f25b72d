"""What a worker does between two rebalances of the consumer group.

It opens its tasks, and starts them once all workers have opened theirs. When a worker announces
that it will join or leave, all of them drain, so that the rebalance interrupts nothing.
"""

import msgspec

from topology.kafka.control_messages import Presence, PresenceTable
from topology.kafka.membership import PartitionLease
from topology.kafka.record_format import Unpacker
from topology.runtime.idleness import IdleDetector
from topology.runtime.messages import Signal
from topology.runtime.worker import Worker

# How long a drained topology waits for a rebalance that nobody announces any more.
STRANDED_AFTER_S = 5.0


class Generation:
    """One worker's tasks under one assignment."""

    def __init__(self, lease: PartitionLease, address: int, worker: Worker) -> None:
        self.lease = lease
        self.address = address
        self.worker = worker
        self.unpacker = Unpacker(list[Signal])
        self.started = False
        self.draining = False
        self._change_announced = 0.0
        self._idle_detector = IdleDetector()
        self._round = 0
        self.finished = False

    def step(self, presences: PresenceTable, now: float) -> None:
        """Start, drain or look for idleness, according to what the workers have announced."""
        assignment = self.lease.assignment
        peers = presences.peers(assignment, now)
        if presences.change_coming(assignment, now):
            self._change_announced = now
            if self.started and not self.draining:
                self.draining = True
                self.worker.drain()
        elif peers and not self.started:
            self.started = True
            self.worker.start(
                {origin: how for peer in peers for origin, how in peer.suspects.items()}
            )
        if peers and self.started and not self.draining:
            self._detect_idle(peers)

    def stranded(self, now: float) -> bool:
        """Whether it drained for a rebalance that never came. Only a new generation resumes."""
        return self.draining and now > self._change_announced + STRANDED_AFTER_S

    def describe(self, presence: Presence) -> Presence:
        """Add this generation's state to the worker's `presence`."""
        activity = self.worker.activity()
        is_idle = not activity.pending and activity.idle_in_round is not None
        return msgspec.structs.replace(
            presence,
            epoch=self.lease.assignment.epoch,
            group_size=len(self.lease.assignment.workers),
            busy=self.started and not (self.draining and not activity.pending),
            idle=activity if is_idle else None,
            round=self._idle_detector.round,
        )

    def _detect_idle(self, peers: list[Presence]) -> None:
        wanted = any(peer.may_end for peer in peers) and not any(peer.feeding for peer in peers)
        if self.address == 0 and wanted and not self.finished:
            self.finished = self._idle_detector.confirm([peer.idle for peer in peers])
        if peers[0].round != self._round:
            self._round = peers[0].round
            self.worker.ask_if_idle(self._round)
