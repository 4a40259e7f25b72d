"""A crawl request as it is kept in the state store."""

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
    """A summary of the pages in a request's result."""

    pages: int = 0
    failed: int = 0
    oldest: float = 0
    newest: float = 0
    """When the newest page was fetched. For a reused page, that is before the request was made."""
    marks: dict[str, int] = {}
    """The last row id of each page file. What the job stores later is not part of the result."""
    first_failure: str = ""


class RequestResult(msgspec.Struct, frozen=True):
    """The link to a request's file, when that link expires, and what the file holds."""

    url: str
    expires: float
    contents: ResultContents


class Notice(msgspec.Struct, frozen=True):
    """A notification, and the state of its delivery."""

    channel: Channel
    to: str
    state: NoticeState = "waiting"
    attempts: int = 0
    due: float | None = None
    """When to try next. Set only from when the request is settled until the last attempt."""
    sent: float | None = None
    error: str | None = None


class CrawlRequest(StateEntry, frozen=True, kw_only=True):
    """A crawl request, with the id of its job. The API creates it, and only the leader changes it.

    The outcome and the pending notification are stored in one write, so that a crash cannot leave
    one without the other.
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
