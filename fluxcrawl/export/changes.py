"""What is new, changed or gone since some time."""

import itertools
from collections.abc import Iterable, Iterator

from crawlstore.pages import Visit, states
from crawlstore.rows import page_row, timestamp
from fluxcrawl.export.pages import PAGE_COLUMNS
from fluxcrawl.export.table import ColumnType, Row, Table

_COLUMNS = {"change": ColumnType.TEXT, "noticed_at": ColumnType.TIME} | PAGE_COLUMNS


def changes(history: Iterable[Visit], since: float) -> Table:
    """A row for each changed URL. `history` has every visit, ordered by URL, crawl and time."""
    return Table(_COLUMNS, _rows(history, since))


def _rows(history: Iterable[Visit], since: float) -> Iterator[Row]:
    for _, same_url in itertools.groupby(history, key=lambda visit: visit[:2]):
        then, now, noticed, last = "", "", 0.0, None
        for last in (state for state in states(same_url) if state.is_evidence):
            version = last.version() if last.is_page else ""
            # Parsing a page again with other settings gives it a new version, and is no change.
            then, now = (
                version if earlier in last.former_versions else earlier for earlier in (then, now)
            )
            if version != now:
                now, noticed = version, last.time
            if last.time < since:
                then = version
        if last and now != then:
            change = "gone" if not now else "changed" if then else "new"
            yield {"change": change, "noticed_at": timestamp(noticed)} | page_row(last)
