"""The links between pages."""

from collections.abc import Iterable

from crawlkit.parsing.truncation import Part, cut_parts
from crawlkit.urls import address_of
from crawlstore.pages import Content, Visit
from crawlstore.rows import shown_links
from fluxcrawl.export.table import ColumnType, Table
from fluxcrawl.export.truncation import TruncationReport

_COLUMNS = dict.fromkeys(["source", "target", "anchor", "crawl_id"], ColumnType.TEXT)


def links(current: Iterable[Visit], truncation: TruncationReport) -> Table:
    rows = (
        {
            "source": address_of(visit.url),
            "target": target,
            "anchor": anchor,
            "crawl_id": visit.crawl_id,
        }
        for visit in current
        for target, anchor in shown_links(links_of(visit.url, visit.content(), truncation)).items()
    )
    return Table(_COLUMNS, rows)


def links_of(url: str, content: Content, truncation: TruncationReport) -> dict[str, str]:
    if content.links or content.text:  # A cut image or archive has lost no links.
        truncation.note(url, cut_parts(content), (Part.LINKS, Part.ANCHORS))
    return content.links
