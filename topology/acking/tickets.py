"""The `Ticket` that the runtime gives a bolt with each tuple, to emit, ack or fail it."""

import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from topology.acking.acker import Branch
from topology.metrics import Counter
from topology.records import AnyRecord, Output
from topology.runtime.messages import sendable
from topology.runtime.routing import OutputCollector

log = logging.getLogger(__name__)

TUPLES = Counter(
    "fluxcrawl_tuples_total",
    "Tuples that reached a bolt, by outcome: acked, failed or expired.",
    "component",
    "outcome",
)


_NOT_HELD = "this tuple was already acked, failed or parked"


@dataclass(frozen=True)
class TaskEnvironment:
    """What all tickets of one task share: where they emit to, and how errors are handled."""

    name: str
    collector: OutputCollector
    timeout_s: float
    fatal_errors: tuple[type[Exception], ...]
    abort: Callable[[Exception], None]
    watched: Callable[[Coroutine[Any, Any, None], int], Awaitable[None]]
    """The run queue's method, which shows a supervisor which tree is running."""


class TupleTicket:
    """Implements `Ticket` by counting the tuple in the local branch of its tree."""

    __slots__ = ("_branch", "_environment", "_held", "_parked", "_subject")

    def __init__(
        self, environment: TaskEnvironment, branch: Branch, record: AnyRecord | None
    ) -> None:
        self._environment = environment
        self._branch = branch
        self._held, self._parked = True, False
        # Keep only the first field, to name the tuple in a log. Keeping the record would hold a
        # whole page in memory for as long as the ticket is held.
        fields = record.__struct_fields__ if record is not None else ""
        self._subject = fields and getattr(record, fields[0])

    @property
    def deadline(self) -> float:
        return self._branch.deadline

    @property
    def expired(self) -> bool:
        branch, acker = self._branch, self._branch.acker
        if acker.moves_tasks and not (acker.owns_tasks() or branch.expired):
            # The bolt will drop the tuple now, so it must be replayed if this worker goes on.
            self.abandon("its worker lost touch with the others")
        return branch.expired

    @property
    def is_lost(self) -> bool:
        """Like `expired`, for the runtime: asking does not make it so."""
        return self._branch.expired

    @property
    def is_held(self) -> bool:
        return self._held

    @property
    def is_open(self) -> bool:
        return self._held or self._parked

    @property
    def owner(self) -> int:
        """The address of the worker that owns the tree."""
        return self._branch.owner

    def emit(self, output: Output) -> None:
        if not self._held:
            raise RuntimeError(_NOT_HELD)
        if not self._branch.expired:
            self._environment.collector.emit(output, self._branch)

    def ack(self, note: str = "") -> None:
        if not self._held:
            raise RuntimeError(_NOT_HELD)
        self._held = False
        # An expired tuple's emits were dropped, so its ack must not complete the tree.
        if self._branch.expired:
            TUPLES.inc(self._environment.name, "expired")
            return
        TUPLES.values[self._environment.name, "acked"] += 1
        if note:
            self._branch.note = sendable(note)
        self._branch.close_one()

    def fail(self, reason: str, *, own_fault: bool = True) -> None:
        self._held = False
        TUPLES.inc(self._environment.name, "failed")
        self._branch.fail(f"{self._environment.name}: {reason}", own_fault)

    def abandon(self, reason: str) -> None:
        """Have the tree replayed. The bolt keeps the ticket, which has now expired."""
        self._branch.fail(reason, own_fault=False)

    def when_last(self, then: Callable[[], None]) -> None:
        def resume(branch: Branch) -> None:
            self._branch, self._held, self._parked = branch, True, False
            try:
                then()
            except Exception as error:
                self.crash(error)

        if not self._held:
            raise RuntimeError(_NOT_HELD)
        self._held = False
        if not self._branch.expired:
            self._parked = True
            self._branch.acker.park(self._branch, resume)

    def watched(self, work: Coroutine[Any, Any, None]) -> Awaitable[None]:
        return self._environment.watched(work, self._branch.tree)

    def crash(self, error: Exception) -> None:
        """Fail the tuple for an exception from the bolt. A fatal one also stops the topology."""
        if isinstance(error, self._environment.fatal_errors):
            self._environment.abort(error)
            self.fail(str(error), own_fault=False)
        else:
            name = self._environment.name
            log.error("bolt %r failed on %.200r", name, self._subject, exc_info=error)
            self.fail(f"{type(error).__name__}: {error}"[:300])
