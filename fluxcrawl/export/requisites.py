"""Which page or style sheet needs which file."""

from collections.abc import Iterable

from crawlkit.urls import address_of
from crawlstore.pages import Visit
from fluxcrawl.export.table import ColumnType, Table

_COLUMNS = dict.fromkeys(["source", "target", "kind", "crawl_id"], ColumnType.TEXT)


def requisites(current: Iterable[Visit]) -> Table:
    rows = (
        {
            "source": address_of(visit.url),
            "target": target,
            "kind": kind,
            "crawl_id": visit.crawl_id,
        }
        for visit in current
        for target, kind in visit.content().requisites.items()
    )
    return Table(_COLUMNS, rows)
