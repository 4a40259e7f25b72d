"""Which parts of a page met a limit, and so are not whole."""

import enum
from collections.abc import Iterable
from typing import Protocol

from crawlkit.metadata import RENDER_FAULTS, Metadata
from crawlkit.records import Document
from topology.metrics import Counter

TRUNCATED = "parse.truncated"
"""The metadata key that lists the parts that were cut while the page was read."""
TRUNCATED_EXTRACTORS = "extraction.truncated"
"""The metadata key that names each extractor that met a limit on the page."""
CUT_LIST = ", cut short"
"""Ends the detail of a visit to a sitemap, a feed or a list of seeds that is not whole."""
_CUT_PAGE = "cut short: "

CUT_PAGES = Counter(
    "fluxcrawl_cut_pages_total", "Pages of which a part met a limit and is not whole.", "part"
)
EMPTY_RENDERS = Counter(
    "fluxcrawl_empty_renders_total",
    "Rendered pages that stayed empty after a request of theirs was refused.",
    "reason",
)


class Part(enum.StrEnum):
    """A part of a parsed page that can be cut at a limit."""

    BODY = "body"
    """The response itself, and with it all that was read from it."""
    RENDERING = "rendering"
    """What the page's scripts would have added."""
    TITLE = "title"
    TEXT = "text"
    HEADINGS = "headings"
    LINKS = "links"
    ANCHORS = "anchors"
    MAIN_TEXT = "main_text"
    MARKDOWN = "markdown"
    JSON_LD = "json_ld"
    MICRODATA = "microdata"
    RECORDS = "records"
    METADATA = "metadata"
    """What StormCrawler's parse filters found."""


class ParsedPage(Protocol):
    """A `Document`, or the stored `Content` of one."""

    @property
    def truncated(self) -> str: ...

    @property
    def metadata(self) -> Metadata: ...


def cut_parts(page: ParsedPage) -> list[str]:
    """The names of the page's parts that are not whole. For nearly all pages there are none."""
    return parts_in(page.truncated, page.metadata)


def parts_in(truncated: str, metadata: Metadata) -> list[str]:
    """As `cut_parts`, from a page's two fields."""
    parts = metadata.get(TRUNCATED, [])
    if parts == ["true"]:  # Release 0.1.0 did not say which of these.
        parts = [Part.MAIN_TEXT, Part.MARKDOWN, Part.JSON_LD]
    if TRUNCATED_EXTRACTORS in metadata and not {Part.RECORDS, Part.METADATA} & set(parts):
        parts = [*parts, Part.RECORDS]  # Nor did it list records.
    if not metadata.keys().isdisjoint(RENDER_FAULTS):
        parts = [Part.RENDERING, *parts]
    return [*map(str, [Part.BODY, *parts] if truncated else parts)]


def detail_of(page: ParsedPage) -> str:
    """The cut parts as a visit's detail, where `status` finds them without reading its content."""
    return _CUT_PAGE + ", ".join(parts) if (parts := cut_parts(page)) else ""


def parts_of_detail(detail: str) -> list[str]:
    if detail.startswith(_CUT_PAGE):
        return detail.removeprefix(_CUT_PAGE).split(", ")
    return [Part.BODY.value] if detail.endswith(CUT_LIST) else []


def with_cuts(document: Document, parts: Iterable[Part]) -> Document:
    """The document, with these parts noted as cut."""
    if not (added := [part.value for part in parts]):
        return document
    listed = list(dict.fromkeys([*document.metadata.get(TRUNCATED, ()), *added]))
    return document.replace(metadata=document.metadata | {TRUNCATED: listed})


def without_cuts(metadata: Metadata) -> Metadata:
    """For a page that is read again, when what was cut before may now fit."""
    marks = TRUNCATED, TRUNCATED_EXTRACTORS
    return {key: values for key, values in metadata.items() if key not in marks}
