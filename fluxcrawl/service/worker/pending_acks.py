"""The tickets that a job's own bolt holds, which are taken back if the bolt is closed too soon."""

import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from fluxcrawl.service.worker.job_bolt import reject
from fluxcrawl.service.worker.job_failures import is_fatal
from topology import Bolt
from topology.records import Output
from topology.runtime.bolt_runners import RunnerTicket

log = logging.getLogger(__name__)


class RevocableTicket:
    """Wraps a `Ticket`. Once it is revoked, whatever its holder does with it has no effect."""

    __slots__ = ("_bolt", "_outstanding", "_ticket")

    def __init__(
        self, ticket: RunnerTicket, bolt: Bolt, outstanding: set["RevocableTicket"]
    ) -> None:
        self._ticket, self._bolt, self._outstanding = ticket, bolt, outstanding
        outstanding.add(self)

    @property
    def deadline(self) -> float:
        return self._ticket.deadline

    @property
    def expired(self) -> bool:
        return self._ticket.expired or self not in self._outstanding

    def emit(self, output: Output) -> None:
        if self in self._outstanding:
            self._ticket.emit(output)

    def ack(self, note: str = "") -> None:
        if self._end():
            self._ticket.ack(note)

    def fail(self, reason: str, *, own_fault: bool = True) -> None:
        if self._end():
            self._ticket.fail(reason, own_fault=own_fault)

    def when_last(self, then: Callable[[], None]) -> None:
        def resume() -> None:
            try:
                if self in self._outstanding:
                    then()
            except Exception as error:
                self.crash(error)

        if self in self._outstanding:
            self._ticket.when_last(resume)

    def watched(self, work: Coroutine[Any, Any, None]) -> Awaitable[None]:
        return self._ticket.watched(work)

    def crash(self, error: Exception) -> None:
        """Handles the bolt's exception. A fatal one fails the job, and any other the tuple."""
        if is_fatal(self._bolt, error):
            self._bolt.context.abort(error)
            self.revoke()
        else:
            log.error("bolt %r failed", self._bolt.context.component, exc_info=error)
            self.fail(f"{type(error).__name__}: {error}"[:300])

    def revoke(self) -> None:
        """Fails the tuple, whose tree would otherwise hang until it timed out."""
        if self._end() and not self._ticket.expired:
            reject(self._ticket)

    def _end(self) -> bool:
        was_out = self in self._outstanding
        self._outstanding.discard(self)
        return was_out
