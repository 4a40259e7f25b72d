"""Parses risky pages in child processes, where one that hangs or crashes costs only itself.

Each page gets a first attempt of a second in one long-lived child. The few that need longer, or
crash it, are retried in a child of their own with the whole time limit. So the other pages never
wait behind them.
"""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from crawlkit.child_process import ChildError, TooSlowError
from crawlkit.parsing.parse_cost import SMALL_BYTES
from crawlkit.parsing.reader import PARSER_CRASHED, PARSER_TIMED_OUT, ParseResult, without_document
from crawlkit.parsing.sandbox_process import ParserArguments, ParserProcess
from crawlkit.records import Page, Status
from topology import clock
from topology.metrics import Counter

FIRST_ATTEMPT_S = 1.0
RETRIES_AT_ONCE = 2
# Pages wait in memory. Past the first size the caller is slowed, and past the second it is refused.
CROWDED_BYTES, FULL_BYTES = 4 << 20, 64 << 20
_MARGIN_S = 2.0  # To start a child, and to store what it found.

CHILDREN = Counter("fluxcrawl_parser_processes_total", "Processes started to parse risky pages.")


class _ParseRequest(NamedTuple):
    """A page that waits for a child process, its time limits, and the future for its result."""

    arguments: ParserArguments
    page: Page
    limit_s: float
    deadline: float
    result: Future[ParseResult | None]


class ParserSandbox:
    """Queues pages for the child processes. It starts nothing before the first page."""

    def __init__(self) -> None:
        self._first_attempts = ThreadPoolExecutor(1, "short-parse")
        self._retries = ThreadPoolExecutor(RETRIES_AT_ONCE, "long-parse")
        self._resident: ParserProcess | None = None
        self._children: set[ParserProcess] = set()
        self._lock = threading.Lock()
        self._held_bytes = 0
        self._closed = False

    def parse(
        self, arguments: ParserArguments, page: Page, limit_s: float, deadline: float, wait_s: float
    ) -> Future[ParseResult | None]:
        """Queues a page, and blocks during its first attempt, for `wait_s` at most unless much
        waits.

        The result is None if there was no room for the page, or if it could not be started in time
        for `deadline`, a Unix time.
        """
        request, size = (
            _ParseRequest(arguments, page, limit_s, deadline, Future()),
            len(page.content),
        )
        room = FULL_BYTES if size > SMALL_BYTES else 2 * FULL_BYTES  # Small pages still pass.
        if self._held_bytes > room:
            request.result.set_result(None)
            return request.result
        self._hold(size)
        request.result.add_done_callback(lambda _: self._hold(-size))
        if wait_s and self._held_bytes > CROWDED_BYTES:
            wait_s = FIRST_ATTEMPT_S + _MARGIN_S
        wait([self._first_attempts.submit(self._first_attempt, request, clock.now())], wait_s)
        return request.result

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._children:
                child.kill()
        self._first_attempts.shutdown(cancel_futures=True)
        self._retries.shutdown(cancel_futures=True)
        for child in self._children:
            child.close()

    def _hold(self, size: int) -> None:
        with self._lock:
            self._held_bytes += size

    def _first_attempt(self, request: _ParseRequest, queued: float) -> None:
        limit_s = min(FIRST_ATTEMPT_S, request.limit_s)
        if _too_late(request, limit_s, queued):
            request.result.set_result(None)
            return
        try:
            self._resident = self._resident or self._start()
            request.result.set_result(
                self._resident.parse(request.arguments, request.page, limit_s)
            )
        except Exception as error:
            self._end(self._resident)
            self._resident = None
            # Even a crash gets a second try: an earlier page may have done the damage.
            if isinstance(error, ChildError):
                self._retries.submit(self._retry, request, clock.now())
            else:
                request.result.set_exception(error)

    def _retry(self, request: _ParseRequest, queued: float) -> None:
        if _too_late(request, request.limit_s, queued):
            request.result.set_result(None)
            return
        child = None
        try:
            child = self._start()
            request.result.set_result(child.parse(request.arguments, request.page, request.limit_s))
        except ChildError as error:
            reason = PARSER_TIMED_OUT if isinstance(error, TooSlowError) else PARSER_CRASHED
            verdict = without_document(request.page, Status.ERROR, reason, str(error))
            request.result.set_result(None if self._closed else verdict)
        except Exception as error:
            request.result.set_exception(error)
        finally:
            self._end(child)

    def _start(self) -> ParserProcess:
        with self._lock:
            if self._closed:
                raise ChildError("closed")
            self._children.add(child := ParserProcess())
            CHILDREN.inc()
        return child

    def _end(self, child: ParserProcess | None) -> None:
        if child:
            with self._lock:
                self._children.discard(child)
            child.close()


def _too_late(request: _ParseRequest, limit_s: float, queued: float) -> bool:
    """Whether a page has waited so long that it could not be parsed by its deadline.

    A page that did not have to wait is always tried, since it would fare no better next time.
    """
    now = clock.now()
    return now - queued > FIRST_ATTEMPT_S and now + limit_s + _MARGIN_S > request.deadline
