"""Decides when a whole topology is idle. No I/O."""

from collections.abc import Sequence

from topology.runtime.worker import Activity


class IdleDetector:
    """Finds the topology idle if all workers are in two rounds running, and emit nothing between.

    One round is not enough: a spout may have found nothing just before another worker fed it.
    """

    def __init__(self) -> None:
        self.round = 0
        """Whenever this changes, every worker must be asked whether it is idle."""
        self.start_over()

    def start_over(self) -> None:
        self._asked = False
        self._emitted_when_idle: int | None = None

    def confirm(self, workers: Sequence[Activity | None]) -> bool:
        if self._asked:
            idle = [
                worker
                for worker in workers
                if worker and not worker.pending and worker.idle_in_round == self.round
            ]
            if len(idle) < len(workers):
                return False
            emitted = sum(worker.emitted for worker in idle)
            if emitted == self._emitted_when_idle:
                return True
            self._emitted_when_idle = emitted
        self._asked = True
        self.round += 1
        return False
