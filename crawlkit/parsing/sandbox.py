"""Parses risky pages in child processes, where one that hangs or crashes costs only itself.

Every page first gets a short turn in one child that stays. The few that need longer, or crash it,
queue for a child of their own and the whole time limit, so the others never wait behind them.
"""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from crawlkit.parsing.parse_cost import SMALL_BYTES
from crawlkit.parsing.reader import Reading, ended
from crawlkit.parsing.sandbox_process import Child, ChildError, Recipe, TooSlowError
from crawlkit.records import Page, Status
from topology import clock
from topology.metrics import Counter

SHORT_TURN_S = 1.0
LONG_TURNS_AT_ONCE = 2
# Pages wait in memory. Past the first size the caller is slowed, and past the second it is refused.
CROWDED_BYTES, FULL_BYTES = 4 << 20, 64 << 20
_MARGIN_S = 2.0  # To start a child, and to store what it found.

CHILDREN = Counter("fluxcrawl_parser_processes_total", "Processes started to parse risky pages.")


class _Job(NamedTuple):
    recipe: Recipe
    page: Page
    limit_s: float
    deadline: float
    result: Future[Reading | None]


class Quarantine:
    """Starts no thread or process until it is given a page."""

    def __init__(self) -> None:
        self._short_turns = ThreadPoolExecutor(1, "short-parse")
        self._long_turns = ThreadPoolExecutor(LONG_TURNS_AT_ONCE, "long-parse")
        self._resident: Child | None = None
        self._children: set[Child] = set()
        self._lock = threading.Lock()
        self._held_bytes = 0
        self._closed = False

    def parse(
        self, recipe: Recipe, page: Page, limit_s: float, deadline: float, wait_s: float
    ) -> Future[Reading | None]:
        """Blocks for the short turn, but no longer than `wait_s` unless much is waiting.

        The result is None if there was no room for the page, or if its turn came too near
        `deadline`, a Unix time.
        """
        job, size = _Job(recipe, page, limit_s, deadline, Future()), len(page.content)
        room = FULL_BYTES if size > SMALL_BYTES else 2 * FULL_BYTES  # Small pages still pass.
        if self._held_bytes > room:
            job.result.set_result(None)
            return job.result
        self._hold(size)
        job.result.add_done_callback(lambda _: self._hold(-size))
        if wait_s and self._held_bytes > CROWDED_BYTES:
            wait_s = SHORT_TURN_S + _MARGIN_S
        wait([self._short_turns.submit(self._short_turn, job, clock.now())], wait_s)
        return job.result

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._children:
                child.kill()
        self._short_turns.shutdown(cancel_futures=True)
        self._long_turns.shutdown(cancel_futures=True)
        for child in self._children:
            child.close()

    def _hold(self, size: int) -> None:
        with self._lock:
            self._held_bytes += size

    def _short_turn(self, job: _Job, queued: float) -> None:
        limit_s = min(SHORT_TURN_S, job.limit_s)
        if _too_late(job, limit_s, queued):
            job.result.set_result(None)
            return
        try:
            self._resident = self._resident or self._start()
            job.result.set_result(self._resident.parse(job.recipe, job.page, limit_s))
        except Exception as error:
            self._end(self._resident)
            self._resident = None
            # Even a crash gets a second try: an earlier page may have done the damage.
            if isinstance(error, ChildError):
                self._long_turns.submit(self._long_turn, job, clock.now())
            else:
                job.result.set_exception(error)

    def _long_turn(self, job: _Job, queued: float) -> None:
        if _too_late(job, job.limit_s, queued):
            job.result.set_result(None)
            return
        child = None
        try:
            child = self._start()
            job.result.set_result(child.parse(job.recipe, job.page, job.limit_s))
        except ChildError as error:
            reason = "parser timed out" if isinstance(error, TooSlowError) else "parser crashed"
            verdict = ended(job.page, Status.ERROR, reason, str(error))
            job.result.set_result(None if self._closed else verdict)
        except Exception as error:
            job.result.set_exception(error)
        finally:
            self._end(child)

    def _start(self) -> Child:
        with self._lock:
            if self._closed:
                raise ChildError("closed")
            self._children.add(child := Child())
            CHILDREN.inc()
        return child

    def _end(self, child: Child | None) -> None:
        if child:
            with self._lock:
                self._children.discard(child)
            child.close()


def _too_late(job: _Job, limit_s: float, queued: float) -> bool:
    """A page that did not have to wait is always tried, since it would fare no better next time."""
    now = clock.now()
    return now - queued > SHORT_TURN_S and now + limit_s + _MARGIN_S > job.deadline
