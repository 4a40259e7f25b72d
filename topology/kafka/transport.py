"""Carries tuples and acks over Kafka, many to a record."""

import asyncio
from collections import Counter, defaultdict

from topology.kafka.assignment import Assignment
from topology.kafka.clients import KafkaClients
from topology.kafka.membership import Lease
from topology.kafka.record_format import Header
from topology.runtime.messages import RemoteTuple, Signal

TUPLES_PER_RECORD = 100
# A request to the broker costs as much as a page does, so signals are collected for this long and
# sent together.
LINGER_S = 0.02


class KafkaTransport:
    """The `Transport` of one worker. It keeps back all signals while its lease is not valid."""

    moves_tasks = True

    def __init__(self, clients: KafkaClients, lease: Lease, address: int) -> None:
        self.address = address
        self.topics = clients.topics
        self.sent: Counter[int] = Counter()
        self.received: Counter[int] = Counter()
        """The tuples of this era, by the other worker. A leaving worker waits for all of its."""
        self._clients = clients
        self._lease = lease
        self._epoch = self._era = 0
        self._inboxes: dict[int, int] = {}
        self._outboxes: defaultdict[tuple[str, int], list[Signal]] = defaultdict(list)
        self._timer: asyncio.Handle | None = None

    def adopt(self, assignment: Assignment) -> None:
        self._inboxes = {each.address: each.inbox for each in assignment.participants}
        is_new_era = assignment.era != self._era
        self._epoch, self._era = assignment.epoch, assignment.era
        if is_new_era:
            self._outboxes.clear()
        for counts in (self.sent, self.received):
            for address in [key for key in counts if is_new_era or key not in self._inboxes]:
                del counts[address]

    def owns_tasks(self) -> bool:
        return self._lease.valid

    def deliver(self, topic: str, worker: int, remote_tuple: RemoteTuple) -> None:
        self.sent[worker] += 1
        self._post((topic, worker), remote_tuple)

    def send(self, worker: int, signal: Signal) -> None:
        self._post((self.topics.acks, worker), signal)

    def broadcast(self, signal: Signal) -> None:
        for worker in self._inboxes:
            if worker != self.address:
                self.send(worker, signal)

    def flush(self) -> None:
        """Do nothing. Only spilled tuples are urgent, and none is spilled over Kafka."""

    def send_all(self) -> None:
        self._timer = None
        for destination in list(self._outboxes):
            self._send(destination)
        if self._outboxes:
            self._send_soon()

    def _post(self, destination: tuple[str, int], signal: Signal) -> None:
        outbox = self._outboxes[destination]
        outbox.append(signal)
        if len(outbox) == TUPLES_PER_RECORD:
            self._send(destination)
        self._send_soon()

    def _send_soon(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(LINGER_S, self.send_all)

    def _send(self, destination: tuple[str, int]) -> None:
        topic, receiver = destination
        if self._lease.valid:
            signals = self._outboxes.pop(destination)
            if receiver in self._inboxes:
                header = Header(self._epoch, self.address, receiver)
                self._clients.send(topic, self._inboxes[receiver], header, signals)
