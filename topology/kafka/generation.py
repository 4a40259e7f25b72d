"""One generation of the group on one worker: open, start together, drain together, close."""

import msgspec

from topology.kafka.control_messages import Presence, Roll
from topology.kafka.membership import Tenure
from topology.kafka.record_format import Unpacker
from topology.runtime.idleness import Idleness
from topology.runtime.messages import Signal
from topology.runtime.worker import Worker

# How long a drained topology waits for a rebalance that nobody announces any more.
STRANDED_AFTER_S = 5.0


class Shift:
    def __init__(self, tenure: Tenure, address: int, worker: Worker) -> None:
        self.tenure = tenure
        self.address = address
        self.worker = worker
        self.unpacker = Unpacker(list[Signal])
        self.started = False
        self.draining = False
        self._change_heard = 0.0
        self._idleness = Idleness()
        self._round = 0
        self.finished = False

    def step(self, roll: Roll, now: float) -> None:
        layout = self.tenure.layout
        crew = roll.crew(layout, now)
        if roll.change_coming(layout, now):
            self._change_heard = now
            if self.started and not self.draining:
                self.draining = True
                self.worker.drain()
        elif crew and not self.started:
            self.started = True
            self.worker.start({origin: how for it in crew for origin, how in it.suspects.items()})
        if crew and self.started and not self.draining:
            self._look_for_the_end(crew)

    def stranded(self, now: float) -> bool:
        """Drained for a worker that then vanished. Only a new generation starts things again."""
        return self.draining and now > self._change_heard + STRANDED_AFTER_S

    def describe(self, presence: Presence) -> Presence:
        activity = self.worker.activity()
        is_idle = not activity.pending and activity.idle_in_round is not None
        return msgspec.structs.replace(
            presence,
            epoch=self.tenure.layout.epoch,
            crew=len(self.tenure.layout.workers),
            busy=self.started and not (self.draining and not activity.pending),
            idle=activity if is_idle else None,
            round=self._idleness.round,
        )

    def _look_for_the_end(self, crew: list[Presence]) -> None:
        wanted = any(it.may_end for it in crew) and not any(it.feeding for it in crew)
        if self.address == 0 and wanted and not self.finished:
            self.finished = self._idleness.confirm([it.idle for it in crew])
        if crew[0].round != self._round:
            self._round = crew[0].round
            self.worker.ask_if_idle(self._round)
