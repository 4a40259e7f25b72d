"""Carries one generation's tuples and acks over Kafka, many to a record."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from topology.graph import Edge
from topology.kafka.clients import KafkaClients
from topology.kafka.membership import PartitionLease
from topology.kafka.record_format import Header
from topology.runtime.messages import RemoteTuple, Signal

TUPLES_PER_RECORD = 100
# A request to the broker costs as much as a page does, so signals are collected for this long and
# sent together.
LINGER_S = 0.02


class KafkaTransport:
    """The `Transport` of one generation. It sends nothing once its lease has run out."""

    moves_tasks = True

    def __init__(self, clients: KafkaClients, lease: PartitionLease, worker: str) -> None:
        self.address = lease.assignment.workers.index(worker)
        self._clients = clients
        self._lease = lease
        self._assignment = lease.assignment
        self._topics: dict[int, str] = {}
        self._outboxes: defaultdict[tuple[str, int, int], list[Signal]] = defaultdict(list)
        self._timer: asyncio.Handle | None = None

    def owns_tasks(self) -> bool:
        return self._lease.valid

    def tasks(self, component: str) -> int:
        return len(self._assignment.hosts[component])

    def runs(self, component: str, task: int) -> bool:
        return self._assignment.hosts[component][task] == self.address

    def deliver(self, edge: Edge, remote_tuple: RemoteTuple) -> None:
        if id(edge) not in self._topics:
            self._topics[id(edge)] = self._clients.topics.of(edge)
        receiver = self._assignment.hosts[edge.target][remote_tuple.task]
        self._post((self._topics[id(edge)], remote_tuple.task, receiver), remote_tuple)

    def idle_task(self, component: str, tasks: Iterable[int]) -> int | None:
        return None  # Page bodies stay off the broker.

    def send(self, worker: int, signal: Signal) -> None:
        topics = self._clients.topics
        self._post(
            (topics.acks, topics.ack_partition(self._assignment.workers[worker]), worker), signal
        )

    def broadcast(self, signal: Signal) -> None:
        for worker in range(len(self._assignment.workers)):
            if worker != self.address:
                self.send(worker, signal)

    def flush(self) -> None:
        """Do nothing. Only spilled tuples are urgent, and none is spilled over Kafka."""

    def _post(self, destination: tuple[str, int, int], signal: Signal) -> None:
        outbox = self._outboxes[destination]
        outbox.append(signal)
        if len(outbox) >= TUPLES_PER_RECORD:
            self._send(destination)
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(LINGER_S, self._send_all)

    def _send_all(self) -> None:
        self._timer = None
        for destination in list(self._outboxes):
            self._send(destination)

    def _send(self, destination: tuple[str, int, int]) -> None:
        topic, partition, receiver = destination
        signals = self._outboxes.pop(destination)
        if self._lease.valid:
            header = Header(self._assignment.epoch, self.address, receiver)
            self._clients.send(topic, partition, header, signals)
