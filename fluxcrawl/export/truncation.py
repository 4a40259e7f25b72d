"""Tells the user which pages of an export were truncated at a limit."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from crawlkit.parsing.truncation import Part, parts_in
from fluxcrawl.export.table import Row, Table

_URLS_SHOWN = 3


class TruncationReport:
    """Counts truncated pages while an export is written, in bounded memory."""

    def __init__(self) -> None:
        self.page_count = 0
        """How many pages are not whole in this export."""
        self._pages: Counter[str] = Counter()
        self._urls: dict[str, list[str]] = {}

    def note(self, url: str, cut: Iterable[str], exported: Collection[str]) -> None:
        """Count a page if its body, or one of the `exported` parts, is among those `cut`."""
        parts = [part for part in cut if part == Part.BODY or part in exported]
        self.page_count += bool(parts)
        for part in parts:
            self._pages[part] += 1
            if self._pages[part] <= _URLS_SHOWN:
                self._urls.setdefault(part, []).append(url)

    def watch(self, table: Table, columns: Collection[str]) -> Table:
        """The same table, noting each truncated row as it is read. Only `columns` are exported."""

        def rows() -> Iterator[Row]:
            for row in table.rows:
                self.note(row["url"], parts_in(row["truncated"], row.get("metadata", {})), columns)
                yield row

        return Table(table.columns, rows())

    def warnings(self) -> Iterator[str]:
        for part, count in self._pages.items():
            urls = ", ".join(self._urls[part])
            more = f" and {count - _URLS_SHOWN:,} more" if count > _URLS_SHOWN else ""
            pages = f"{count:,} page{'s' * (count != 1)}"
            if part == Part.BODY:
                cause = "only the start of the response was fetched (see http.content.limit)"
            else:
                cause = f"the {part} met a limit"
            yield f"this export is incomplete for {pages}, as {cause}: {urls}{more}"
