"""What workers tell each other on the control topic, and what follows from it. No I/O."""

import msgspec

from topology.kafka.assignment import Assignment
from topology.runtime.worker import Activity

ANNOUNCE_EVERY_S = 0.5
PRESENCE_TTL_S = 3.0


class Presence(msgspec.Struct, omit_defaults=True):
    """The state that each worker announces, again and again, on the control topic.

    It is a whole state and not an event, so a worker that missed one needs only the next.
    """

    worker: str
    joining: bool = False
    leaving: bool = False
    may_end: bool = False
    """The worker runs until the topology is idle, and has no more seeds to add."""
    feeding: bool = False
    """The worker runs until the topology is idle, and may still add seeds."""
    suspects: dict[int, str] = {}
    """The messages that crashed a worker, by origin, with the reason to fail them with."""
    epoch: int = 0
    """The generation whose tasks it has opened."""
    group_size: int = msgspec.field(default=0, name="crew")
    """How many workers that generation has."""
    busy: bool = False
    """It has started its tasks, and has not drained them."""
    idle: Activity | None = None
    round: int = 0
    """The current round of `IdleDetector`. Only that of the worker at address 0 is used."""
    finished: int = 0
    """The generation in which the whole topology was found idle."""


class PresenceTable:
    """The latest `Presence` of each worker that has been heard from recently."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Presence, float]] = {}

    def update(self, presence: Presence, now: float) -> None:
        self._latest[presence.worker] = presence, now

    def present(self, now: float) -> list[Presence]:
        self._latest = {
            k: entry for k, entry in self._latest.items() if now < entry[1] + PRESENCE_TTL_S
        }
        return [presence for presence, _ in self._latest.values()]

    def peers(self, assignment: Assignment, now: float) -> list[Presence]:
        """The workers of an assignment, by address. Empty until all have opened their tasks."""
        ready = {
            presence.worker: presence
            for presence in self.present(now)
            if presence.epoch == assignment.epoch
        }
        complete = all(worker in ready for worker in assignment.workers)
        return [ready[worker] for worker in assignment.workers] if complete else []

    def change_coming(self, assignment: Assignment, now: float) -> bool:
        """Whether a worker has announced that it will join or leave."""
        return any(
            presence.leaving if presence.worker in assignment.workers else presence.joining
            for presence in self.present(now)
        )

    def clear_for_change(self, now: float) -> bool:
        """Whether a rebalance would now interrupt nothing that could still finish."""
        present = self.present(now)
        for busy in (presence for presence in present if presence.busy):
            # If one of a generation's workers is silent, its trees are lost already.
            if sum(presence.epoch == busy.epoch for presence in present) >= busy.group_size:
                return False
        return True
