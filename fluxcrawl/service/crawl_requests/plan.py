"""Decides when a request is delivered, retried, expired and removed.

It does no I/O, and is told the time. A request is settled once it has left the state `running`.
"""

import enum
from typing import NamedTuple

from msgspec.structs import replace

from fluxcrawl.service.crawl_requests.entries import (
    CrawlRequest,
    RequestResult,
    RequestState,
    ResultContents,
)
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.jobs.job_state import IdleReport

MARGIN_S = 15.0
STORED_BYTES_PER_S = 1 << 20
"""An estimate of how fast page files, which are compressed, turn into an uploaded file."""
SHORTEST_UPLOAD_S, UPLOAD_PATIENCE = 1.0, 10

_EXPIRED = "The crawl was not complete by the deadline, and partial data was not wanted."
_CUT_SHORT = "The crawl could not be completed before the deadline."
_NOTHING_IN_TIME = "No page could be fetched before the deadline."
_CANCELLED = "Its job was deleted."


class RequestStep(enum.Enum):
    """What to do next for a request that is still running."""

    WAIT = enum.auto()
    RESUME = enum.auto()
    """Run the job again: it had ended for a host's long pause, which is over."""
    STOP = enum.auto()
    DELIVER = enum.auto()
    EXPIRE = enum.auto()


class CrawlStatus(NamedTuple):
    """What is known of a request's job."""

    stopped: bool = False
    idle: IdleReport | None = None
    failure: str | None = None
    stored_bytes: int = 0
    is_empty: bool = False
    """Whether the job went idle because its host asked for a long pause, without a single page."""

    @property
    def paused_until(self) -> float | None:
        """When the host can be tried again, if the job is idle only because of a long pause."""
        return self.idle.due_at if self.idle and not self.stopped else None

    @property
    def complete(self) -> bool:
        return bool(self.idle and self.idle.complete and not self.failure)


def margin_s(request: CrawlRequest, stored_bytes: int) -> float:
    """How long before the deadline a partial delivery begins."""
    fixed_s = min(MARGIN_S, (request.deadline - request.created) / 2)
    return fixed_s + stored_bytes / STORED_BYTES_PER_S


def next_step(request: CrawlRequest, crawl: CrawlStatus, now: float) -> RequestStep:
    idle, left_s = crawl.idle, request.deadline - now
    # By when the crawl ended and not by now, or an outage of ours would silence a timely result.
    ended = idle.since if idle and crawl.complete else now
    if ended >= request.deadline and not request.partially:
        return RequestStep.EXPIRE
    if crawl.complete or crawl.failure or crawl.is_empty:
        return RequestStep.DELIVER
    if request.partially and (crawl.paused_until or 0) >= request.deadline:
        return RequestStep.DELIVER  # Waiting would add nothing.
    margin = margin_s(request, crawl.stored_bytes)
    if request.partially and left_s <= margin:
        if not crawl.stopped:
            return RequestStep.STOP
        # Pages in flight may land during the first quarter of the margin.
        return RequestStep.DELIVER if idle or left_s <= margin * 3 / 4 else RequestStep.WAIT
    if crawl.paused_until and crawl.paused_until <= now:
        return RequestStep.RESUME
    return RequestStep.WAIT


def upload_s(request: CrawlRequest, stored_bytes: int, now: float) -> float:
    """How long S3 may take. The last quarter of the margin is kept for the notification."""
    patience_s = MARGIN_S * 4 + UPLOAD_PATIENCE * stored_bytes / STORED_BYTES_PER_S
    if now >= request.deadline:  # After an outage, there is nothing left to hurry for.
        return patience_s
    left_s = request.deadline - margin_s(request, 0) / 4 - now
    return min(max(left_s, SHORTEST_UPLOAD_S), patience_s)


def has_result(request: CrawlRequest, crawl: CrawlStatus, contents: ResultContents) -> bool:
    return contents.pages > 0 and (crawl.complete or request.partially)


def delivered(
    request: CrawlRequest, crawl: CrawlStatus, result: RequestResult, now: float
) -> CrawlRequest:
    if crawl.complete:
        return _settled(request, RequestState.COMPLETED, None, now).replace(result=result)
    reason = crawl.failure or _CUT_SHORT
    return _settled(request, RequestState.PARTIAL, reason, now).replace(result=result)


def failed(
    request: CrawlRequest, crawl: CrawlStatus, contents: ResultContents, now: float
) -> CrawlRequest:
    summary = _NOTHING_IN_TIME if crawl.stopped else "No page could be fetched."
    reason = crawl.failure or f"{summary} {contents.first_failure}".strip()
    return _settled(request, RequestState.FAILED, reason, now)


def expired(request: CrawlRequest, now: float) -> CrawlRequest:
    return _settled(request, RequestState.EXPIRED, _EXPIRED, now, silently=True)


def cancelled(request: CrawlRequest, now: float) -> CrawlRequest:
    return _settled(request, RequestState.CANCELLED, _CANCELLED, now, silently=True)


def _settled(
    request: CrawlRequest,
    state: RequestState,
    reason: str | None,
    now: float,
    *,
    silently: bool = False,
) -> CrawlRequest:
    if notice := request.notice:
        notice = replace(notice, state="withheld") if silently else replace(notice, due=now)
    return request.replace(state=state, reason=reason, settled=now, notice=notice)


class SettledRequestPolicy:
    """Says when a settled request's notification is retried, and when the request is removed."""

    def __init__(self, settings: RequestSettings) -> None:
        self._settings = settings

    def link_s(self) -> float:
        return max(min(self._settings.link_s, self._settings.keep_s), 1)

    def removal(self, request: CrawlRequest) -> float | None:
        return None if request.settled is None else request.settled + self._settings.keep_s

    def needs_work(self, request: CrawlRequest, now: float) -> bool:
        """Whether a notification or the removal is due. A pending notification delays removal."""
        if request.notice and request.notice.due is not None:
            return request.notice.due <= now
        return (self.removal(request) or 0) <= now

    def attempted(
        self, request: CrawlRequest, now: float, error: str | None = None, *, lasting: bool = False
    ) -> CrawlRequest:
        assert request.notice
        pauses = self._settings.retry_delays[request.notice.attempts :]
        notice = replace(
            request.notice, attempts=request.notice.attempts + 1, error=error, due=None
        )
        if error is None:
            notice = replace(notice, state="sent", sent=now)
        elif lasting or not pauses:
            notice = replace(notice, state="failed")
        else:
            notice = replace(notice, due=now + pauses[0])
        return request.replace(notice=notice)
