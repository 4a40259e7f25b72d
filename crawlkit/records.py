"""The records on a crawl's streams. Their leading fields are StormCrawler's."""

import enum
import hashlib
from typing import Any, Self

import msgspec

from crawlkit.metadata import Metadata


class Status(enum.StrEnum):
    DISCOVERED = "DISCOVERED"
    FETCHED = "FETCHED"
    REDIRECTION = "REDIRECTION"
    FETCH_ERROR = "FETCH_ERROR"
    """Failed for now, and will be tried again."""
    ERROR = "ERROR"


class Fault(enum.StrEnum):
    """Whose fault a FETCH_ERROR is. Only a URL's own faults can retire it."""

    URL = "url"
    BUSY_HOST = "busy host"
    UNREACHABLE_HOST = "unreachable host"


class _Record(msgspec.Struct, frozen=True, array_like=True):
    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class CrawlUrl(_Record, frozen=True):
    """A URL on its way to the fetcher."""

    url: str
    metadata: Metadata = {}
    key: str = ""


class Page(_Record, frozen=True):
    """An HTTP response. `content` has its content coding undone."""

    url: str
    content: bytes = b""
    metadata: Metadata = {}
    http_status: int = 200
    headers: list[tuple[str, str]] = []
    truncated: str = ""
    """Why `content` is incomplete, in WARC's words: length, time or disconnect."""
    fetched_at: float = 0.0
    wire_bytes: int = 0
    """What was received, headers included, before decoding; 0 if that is just `content`."""
    digest: str = ""
    """`digest_of(content)`, or empty. The fetcher works it out once, for all bolts after it."""
    gzipped: bytes = b""
    """`content` as it arrived, if that was in gzip. Only the stream `archive` carries it."""
    protocol: str = ""
    """`http/1.0`, `http/1.1`, `h2` or `h2c`; empty if it is another, or not known."""
    sources: list["Page"] = []
    """If a browser had the page, the responses that it was given. Only `archive` carries them."""
    fetch_ms: int = 0
    """How long the request took; 0 if that is not known. Only archived pages have it."""

    def replace(self, **changes: Any) -> Self:
        if "content" in changes:
            changes = {"digest": "", "gzipped": b"", "sources": []} | changes
        return msgspec.structs.replace(self, **changes)

    def header(self, name: str) -> str:
        """The first value of a response header, or an empty string."""
        name = name.lower()
        for key, value in self.headers:
            if key.lower() == name:
                return value
        return ""


def digest_of(content: bytes) -> str:
    return hashlib.sha1(content, usedforsecurity=False).hexdigest()


class ExtractionNotes(_Record, frozen=True):
    """What extractors with `follow` or `type` have to say of a page, besides its records."""

    links: list[tuple[str, int, str]] = []
    """An extractor's name, the place of one of its records, and a URL that this record follows."""
    carried_from: dict[str, list[str]] = {}
    """For the page's records by name, the extractors whose fields they get from other pages."""
    unconverted: list[tuple[str, str, int, str]] = []
    """An extractor, a field, how many of its values did not fit their type, and the first."""


class Document(Page, frozen=True):
    """A parsed page. What no parser could read, or no setting asked for, is empty."""

    text: str = ""
    title: str = ""
    links: dict[str, str] = {}
    """Every page that this one links to, followed or not, with its anchor text."""
    headings: list[tuple[int, str]] = []
    """Level and text."""
    canonical: str = ""
    """The URL that the page prefers to its own, if that is on the same site."""
    main_text: str = ""
    markdown: str = ""
    language: str = ""
    json_ld: list[Any] = []
    duplicate: str = ""
    """How the page repeats `duplicate_of`: exact or near."""
    duplicate_of: str = ""
    records: dict[str, list[dict[str, Any]]] = {}
    """By the name of their extractor or function, in the form of `extraction.record_values`."""
    microdata: list[Any] = []
    open_graph: dict[str, list[str]] = {}
    author: str = ""
    date: str = ""
    """The day on which the page was published, as `YYYY-MM-DD`."""
    description: str = ""
    requisites: dict[str, str] = {}
    """With `crawl.requisites`, each file that this page or style sheet loads, with its kind."""
    extraction: ExtractionNotes | None = None

    @classmethod
    def of(cls, page: Page, **parsed: Any) -> Self:
        document = cls(*msgspec.structs.astuple(page)[: len(Page.__struct_fields__)])
        # A parser bolt takes a document with a digest for one that another has read.
        return document.replace(**{"digest": ""} | parsed)


class StatusUpdate(_Record, frozen=True):
    """What became of a URL. `reason` is one of a few fixed phrases, and `detail` is free."""

    url: str
    metadata: Metadata
    status: Status
    reason: str = ""
    detail: str = ""
    http_status: int | None = None
    fault: Fault = Fault.URL


class ContentSummary(_Record, frozen=True):
    """A summary of what a page shows, leaving out dates and the words of its own URL.

    The trap guard compares these to tell real pages from endlessly generated ones.
    """

    words: int
    """A hash of the words and images."""
    numbers: str
    """The numbers with spaces between them, or `#` and their hash if there are many."""
    footer_numbers: str = ""
    """Those of a footer or a hit counter, which tell of the server and not of the page."""
    has_id_in_title: bool = False


class Outlinks(_Record, frozen=True):
    """All the normalised links to follow from the page `url`, as one tuple."""

    url: str
    metadata: Metadata
    links: list[str]
    redirect: bool = False
    status: Status = Status.DISCOVERED
    details: dict[str, Metadata] = {}
    """What single links carry besides what they inherit."""
    anchors: dict[str, str] = {}
    gist: ContentSummary | None = None
    """Evidence for the trap guards; None if there is none."""
    withheld: dict[str, str] = {}
    """The page's other links, each with the rule by which the parser kept it out."""
    requisites: dict[str, str] = {}
    """The files that the page needs, each with its kind."""


class Postponed(_Record, frozen=True):
    """A URL that goes back to the frontier untried, as its host cannot be asked before `until`."""

    url: str
    metadata: Metadata
    until: float
    status: Status = Status.DISCOVERED


class QueueSignal(_Record, frozen=True):
    """What the latest request says about the pace that a frontier queue needs."""

    key: str
    metadata: Metadata
    crawl_id: str = "DEFAULT"
