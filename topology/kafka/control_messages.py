"""What workers tell their leader, what it tells them all, and how that follows. No I/O."""

import enum
from collections import Counter, defaultdict

import msgspec

from topology.kafka.assignment import Assignment
from topology.metrics import Labels
from topology.runtime.idleness import IdleDetector
from topology.runtime.worker import Activity

Figure = tuple[str, Labels, float]
"""One value of a gauge that is shared with all workers."""


class Stage(enum.IntEnum):
    """How far a worker has got with an assignment."""

    ADOPTED = 0
    """It routes by the assignment, and starts nothing in the parts that it has lost."""
    BOLTS_OPEN = 1
    RUNNING = 2


class State(msgspec.Struct, omit_defaults=True):
    """What a worker tells the leader, again and again.

    It is a whole state and not an event, so a leader that missed one needs only the next.
    """

    epoch: int
    stage: Stage = Stage.ADOPTED
    held: dict[str, list[int]] = {}
    """For each component, the parts that this worker has lost but is still at work on."""
    sent: dict[int, int] = {}
    """How many tuples it has ever sent to each leaving worker."""
    draining: bool = False
    """It has trees to finish before the workers that nobody replaces can go."""
    may_end: bool = False
    """The worker runs until the topology is idle, and has no more seeds to add."""
    feeding: bool = False
    """The worker runs until the topology is idle, and may still add seeds."""
    idle: Activity | None = None
    suspects: dict[int, str] = {}
    """The messages that crashed a worker, by origin, with the reason to fail them with."""
    figures: list[Figure] = []


class Summary(msgspec.Struct, omit_defaults=True, tag=0):
    """The states of all workers in one. There is none until all have adopted the assignment."""

    epoch: int
    stage: Stage = Stage.ADOPTED
    held: dict[str, list[int]] = {}
    sent: dict[int, int] = {}
    draining: bool = False
    suspects: dict[int, str] = {}
    figures: list[Figure] = []
    round: int | None = None
    """The current round of `IdleDetector`."""
    finished: bool = False
    """The whole topology was found idle."""


class Holds(msgspec.Struct, tag=1):
    """From a worker that gives up keys, to all: by component, when each key may next be served."""

    until: dict[str, dict[str, float]]

    def shifted(self, by_s: float) -> "Holds":
        """On Kafka the times count from the sending, since two machines' clocks may differ."""
        return Holds(
            {
                component: {key: time + by_s for key, time in times.items()}
                for component, times in self.until.items()
            }
        )


class StateTable:
    """The leader's record of each worker's latest state."""

    def __init__(self) -> None:
        self._states: dict[int, State] = {}
        self._idle_detector = IdleDetector()
        self._epoch = 0
        self._finished = False

    def update(self, address: int, state: State) -> None:
        self._states[address] = state

    def summarize(self, assignment: Assignment) -> Summary | None:
        addresses = [each.address for each in assignment.participants]
        if self._epoch != assignment.epoch:
            self._epoch, self._finished = assignment.epoch, False
            self._states = {k: state for k, state in self._states.items() if k in addresses}
            self._idle_detector.start_over()
            self._idle_detector.round = assignment.epoch << 16  # Above any earlier leader's.
        states = [self._states.get(address, _SILENT) for address in addresses]
        if any(state.epoch != assignment.epoch for state in states):
            return None
        held: defaultdict[str, set[int]] = defaultdict(set)
        sent: Counter[int] = Counter()
        figures: defaultdict[tuple[str, Labels], float] = defaultdict(float)
        for state in states:
            sent.update(state.sent)
            for component, parts in state.held.items():
                held[component].update(parts)
            for name, labels, value in state.figures:
                figures[name, labels] += value
        stage = min(state.stage for state in states)
        is_steady = stage is Stage.RUNNING and len(assignment.staying) == len(states)
        wanted = any(s.may_end for s in states) and not any(s.feeding for s in states)
        if is_steady and wanted and not self._finished:
            self._finished = self._idle_detector.confirm([state.idle for state in states])
        return Summary(
            assignment.epoch,
            stage,
            {component: sorted(parts) for component, parts in held.items()},
            dict(sent),
            any(state.draining for state in states),
            {origin: how for state in states for origin, how in state.suspects.items()},
            [(name, labels, value) for (name, labels), value in figures.items()],
            self._idle_detector.round if is_steady and wanted else None,
            self._finished,
        )


_SILENT = State(-1)
