"""One row for each URL."""

from collections.abc import Iterable

from crawlstore.pages import Visit
from crawlstore.rows import page_row
from fluxcrawl.export.table import Kind, Table

_KINDS = {
    "http_status": Kind.INTEGER,
    "visited_at": Kind.TIME,
    **dict.fromkeys(["metadata", "headings", "json_ld", "microdata", "open_graph"], Kind.NESTED),
}
PAGE_COLUMNS = {name: _KINDS.get(name, Kind.TEXT) for name in page_row(Visit("", "", 0, ""))}


def pages(current: Iterable[Visit]) -> Table:
    return Table(PAGE_COLUMNS, map(page_row, current))
