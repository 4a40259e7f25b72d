"""What is stored of a crawl request."""

import enum
from typing import Literal

import msgspec

from fluxcrawl.service.state.store import StateEntry

Channel = Literal["email", "sms", "callback"]
NoticeState = Literal["waiting", "sent", "failed", "withheld"]


class RequestState(enum.StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    PARTIAL = "partial"
    FAILED = "failed"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class ResultContents(msgspec.Struct, frozen=True):
    pages: int = 0
    failed: int = 0
    oldest: float = 0
    newest: float = 0
    """When its pages were fetched, which for a reused page is before the request."""
    marks: dict[str, int] = {}
    """The last row of each page file. What the job stores later is not part of it."""
    first_failure: str = ""


class RequestResult(msgspec.Struct, frozen=True):
    url: str
    expires: float
    contents: ResultContents


class Notice(msgspec.Struct, frozen=True):
    """A notification, and how far it has come."""

    channel: Channel
    to: str
    state: NoticeState = "waiting"
    attempts: int = 0
    due: float | None = None
    """When to try next. Set only from when the request is settled until the last attempt."""
    sent: float | None = None
    error: str | None = None


class CrawlRequest(StateEntry, frozen=True, kw_only=True):
    """Its id is its job's. The API writes it once, and from then on only the leader does.

    The outcome and the debt of a notification are one write, so a crash cannot part them.
    """

    kind = "crawl-request"
    owner: str
    created: float
    url: str
    deadline: float
    freshness: float
    partially: bool
    format: str
    notice: Notice | None = None
    state: RequestState = RequestState.RUNNING
    settled: float | None = None
    reason: str | None = None
    result: RequestResult | None = None
