"""What is new, changed or gone since some time."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit, states
from crawlstore.retention.record import Deleted
from crawlstore.rows import page_row, timestamp
from fluxcrawl import results
from fluxcrawl.errors import UsageError
from fluxcrawl.export.pages import PAGE_COLUMNS
from fluxcrawl.export.table import ColumnType, Row, Table

CHANGE_COLUMN = {"change": ColumnType.TEXT}
_COLUMNS = CHANGE_COLUMN | {"noticed_at": ColumnType.TIME} | PAGE_COLUMNS


class Revision(NamedTuple):
    """A URL's state at some time, if it had one, and its state now."""

    then: Visit | None
    now: Visit

    @property
    def differs(self) -> bool:
        then, now = self
        return not then or (then.is_page, then.packed) != (now.is_page, now.packed)

    @property
    def is_past_unknown(self) -> bool:
        """Whether it was a page then, whose content has made way for later versions."""
        return bool(self.then and self.then.is_page and self.then.packed is None)


def history(folders: Sequence[CrawlFolder], since: float) -> Iterator[Visit]:
    """Every visit. It raises if retention has deleted any that `since` needs."""
    if since < (deleted := Deleted.in_any(folders)).visits_until:
        earliest = timestamp(math.ceil(deleted.visits_until))
        raise UsageError(
            f"the changes since then are no longer known. {deleted.visits_note} "
            f"Give --since {earliest} or later."
        )
    return results.visits(*folders)


def revisions(history: Iterable[Visit], since: float) -> Iterator[Revision]:
    """One for each URL that has answered. `history` is ordered by URL, crawl and time."""
    for _, same_url in itertools.groupby(history, key=lambda visit: visit[:2]):
        then = now = None
        for now in (state for state in states(same_url) if state.is_evidence):
            if now.time < since:
                then = now
        if now:
            yield Revision(then, now)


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
