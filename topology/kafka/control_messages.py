"""What workers tell each other on the control topic, and what follows from it. No I/O."""

import msgspec

from topology.kafka.assignment import Layout
from topology.runtime.worker import Activity

ANNOUNCE_EVERY_S = 0.5
HEARD_FOR_S = 3.0


class Presence(msgspec.Struct, omit_defaults=True):
    """A state and not an event, so that a worker that missed one needs only the next."""

    worker: str
    joining: bool = False
    leaving: bool = False
    may_end: bool = False
    """It runs until idle, and has no more input to give."""
    feeding: bool = False
    suspects: dict[int, str] = {}
    epoch: int = 0
    """The generation whose tasks it has opened."""
    crew: int = 0
    busy: bool = False
    """It has started its tasks, and has not drained them."""
    idle: Activity | None = None
    round: int = 0
    """Counts only from the worker at address 0, which looks for the end."""
    finished: int = 0
    """The generation in which the whole topology was found idle."""


class Roll:
    def __init__(self) -> None:
        self._heard: dict[str, tuple[Presence, float]] = {}

    def hear(self, presence: Presence, now: float) -> None:
        self._heard[presence.worker] = presence, now

    def present(self, now: float) -> list[Presence]:
        self._heard = {k: it for k, it in self._heard.items() if now < it[1] + HEARD_FOR_S}
        return [presence for presence, _ in self._heard.values()]

    def crew(self, layout: Layout, now: float) -> list[Presence]:
        """Every worker of a layout, by address; none until all have opened its tasks."""
        ready = {it.worker: it for it in self.present(now) if it.epoch == layout.epoch}
        complete = all(worker in ready for worker in layout.workers)
        return [ready[worker] for worker in layout.workers] if complete else []

    def change_coming(self, layout: Layout, now: float) -> bool:
        return any(
            it.leaving if it.worker in layout.workers else it.joining for it in self.present(now)
        )

    def clear_for_change(self, now: float) -> bool:
        """Whether a rebalance would now interrupt nothing that could still finish."""
        present = self.present(now)
        for busy in (it for it in present if it.busy):
            # With one of its crew silent, a generation's trees are lost already.
            if sum(it.epoch == busy.epoch for it in present) >= busy.crew:
                return False
        return True
