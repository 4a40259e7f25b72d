"""What `inspect` found. `--json` prints these records as they are."""

from typing import Any, Literal

import msgspec

from crawlkit.metadata import Metadata
from crawlkit.records import Status


class RobotsReport(msgspec.Struct):
    """What robots.txt says about one URL."""

    verdict: Literal["allowed", "denied", "unavailable", "not consulted"]
    delay_secs: float
    """The delay that a crawl leaves between requests to the host."""
    crawl_delay_secs: float | None = None
    sitemaps: list[str] = []


class Hop(msgspec.Struct):
    """One URL on the way to the page. It has no `http_status` if it gave no answer."""

    url: str
    robots: RobotsReport
    http_status: int | None = None
    headers: list[tuple[str, str]] = []
    bytes: int = 0
    truncated: str = ""


class LinkReport(msgspec.Struct):
    """One link of the page, with the URL that a crawl would follow or the rule that drops it."""

    url: str
    anchor: str = ""
    followed_as: str | None = None
    dropped_by: str | None = None
    metadata: Metadata = {}
    """What this link carries that the page's other links do not."""
    from_robots_txt: bool = False
    extractor: str | None = None
    """One whose fields go along this link."""


class UnconvertedReport(msgspec.Struct):
    """The values of one field that do not fit its type."""

    extractor: str
    field: str
    count: int
    first: str


class PageReport(msgspec.Struct):
    """All that was found out about one URL."""

    url: str
    """The URL of the last hop."""
    hops: list[Hop] = []
    status: Status = Status.FETCHED
    reason: str = ""
    detail: str = ""
    page: dict[str, Any] | None = None
    records: dict[str, list[dict[str, Any]] | None] = {}
    """None for an extractor whose filter does not accept the page."""
    unconverted: list[UnconvertedReport] = []
    links: list[LinkReport] = []
    unlisted_links: dict[str, int] = {}
    """How many more were dropped too early to be listed, by cause."""
