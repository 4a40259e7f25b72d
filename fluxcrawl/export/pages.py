"""One row for each URL."""

from collections.abc import Iterable

from crawlstore.pages import Visit
from crawlstore.rows import page_row
from fluxcrawl.export.table import ColumnType, Table

_KINDS = {
    "http_status": ColumnType.INTEGER,
    "visited_at": ColumnType.TIME,
    **dict.fromkeys(
        ["metadata", "headings", "json_ld", "microdata", "open_graph"], ColumnType.NESTED
    ),
}
PAGE_COLUMNS = {name: _KINDS.get(name, ColumnType.TEXT) for name in page_row(Visit("", "", 0, ""))}


def pages(current: Iterable[Visit]) -> Table:
    return Table(PAGE_COLUMNS, map(page_row, current))
