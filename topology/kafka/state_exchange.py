"""Carries each worker's state to the leader, and the leader's summary to all.

A worker thus reads one summary however many others there are, and only the leader reads them all.
"""

import math

from topology.kafka.assignment import ADDRESSES, Assignment
from topology.kafka.clients import KafkaClients
from topology.kafka.control_messages import Holds, State, StateTable, Summary
from topology.kafka.record_format import Header, Unpacker

REPEAT_S = 0.5
LEADER = ADDRESSES
"""The receiver of a record that holds a state."""


class _Repeater:
    """Says when to send a value: when it has changed, and now and then in case it was missed."""

    def __init__(self) -> None:
        self.last: object = None
        self._sent_at = -math.inf

    def is_due(self, value: object, now: float) -> bool:
        if value == self.last and now < self._sent_at + REPEAT_S:
            return False
        self.last, self._sent_at = value, now
        return True


class StateExchange:
    """One worker's end of the exchange, which is also the leader's when its turn comes."""

    def __init__(self, clients: KafkaClients) -> None:
        self._clients = clients
        self._table = StateTable()
        self._states = Unpacker(State)
        self._values = Unpacker(Summary | Holds)
        self._state, self._summary = _Repeater(), _Repeater()

    def is_new(self, state: State) -> bool:
        return state != self._state.last

    def announce(self, assignment: Assignment, address: int, state: State, now: float) -> None:
        clients, leader = self._clients, assignment.leader
        if clients.congested:
            return
        is_due = self._state.is_due(state, now)
        if address == leader.address:
            self._table.update(address, state)
            summary = self._table.summarize(assignment)
            if summary and self._summary.is_due(summary, now):
                clients.send(clients.topics.control, 0, Header(0, address, 0), summary)
        elif is_due:
            clients.send(clients.topics.acks, leader.inbox, Header(0, address, LEADER), state)

    async def publish(self, address: int, holds: Holds) -> None:
        """Returns once the holds are certain to be read before any later summary."""
        await self._clients.deliver(self._clients.topics.control, 0, Header(0, address, 1), holds)

    def receive_state(self, header: Header, record: bytes) -> None:
        if state := self._states.add(0, header, record):
            self._table.update(header.sender, state)

    def read_control(self, header: Header, record: bytes) -> Summary | Holds | None:
        # The receiver only keeps the parts of a summary apart from those of holds.
        value: Summary | Holds | None = self._values.add(header.receiver, header, record)
        return value
