"""Lays a report out for a terminal. Whatever came from the page passes through `printable`."""

import http.client
import json
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from crawlkit import metadata as keys
from crawlkit.extraction.stage import TRUNCATED
from crawlkit.records import Status
from fluxcrawl.cli.logs import printable
from fluxcrawl.inspect.report import Hop, LinkReport, PageReport, RobotsReport

MOST_ROWS, MOST_RECORDS, MOST_LINKS = 40, 20, 500
LONGEST_VALUE, LONGEST_LABEL = 300, 28
Row = tuple[str, str]


class Display:
    """Formats a report as lines of a given width."""

    def __init__(self, width: int, bold: bool) -> None:
        self._width, self._bold = width, bold

    def lines(self, report: PageReport) -> Iterator[str]:
        for hop in report.hops:
            yield from self._section(hop.url, _hop_rows(hop, report))
        if report.page:
            yield from self._section("Headers", report.hops[-1].headers)
            yield from self._page(report.page)
        for name, records in report.records.items():
            cut = report.page is not None and name in report.page["metadata"].get(TRUNCATED, ())
            yield from self._records(name, records, cut)
        unconverted = [
            (f"{found.extractor}.{found.field}", f"{found.count:,}, such as {found.first!r}")
            for found in report.unconverted
        ]
        yield from self._section("Values that do not fit their type", unconverted)
        yield from self._links(report)

    def _page(self, page: dict[str, Any]) -> Iterator[str]:
        rows = [(name, page[name]) for name in ("title", "language", "canonical")]
        rows += [(name, page[name]) for name in ("author", "date", "description")]
        rows += [("text", page["text"]), ("main text", page["main_text"])]
        rows.append(("Markdown", page["markdown"]))
        for label, objects in ("JSON-LD", page["json_ld"]), ("microdata", page["microdata"]):
            rows += [(label, json.dumps(member, ensure_ascii=False)) for member in objects]
        rows += [(name, " | ".join(values)) for name, values in page["open_graph"].items()]
        yield from self._section(
            "Page", [(name, " ".join(value.split())) for name, value in rows if value]
        )
        metadata = [(key, " | ".join(values)) for key, values in page["metadata"].items()]
        yield from self._section("Metadata", metadata)
        headings = [(f"h{level}", "  " * (level - 1) + text) for level, text in page["headings"]]
        yield from self._section("Headings", headings)

    def _records(self, name: str, records: list[dict[str, Any]] | None, cut: bool) -> Iterator[str]:
        if not records:
            why = "its filter does not accept this page" if records is None else "found nothing"
            yield from self._title(f"Extractor {name}", why)
            return
        note = _count(len(records), "record") + (", cut at a limit" if cut else "")
        yield from self._title(f"Extractor {name}", note)
        for number, record in enumerate(records[:MOST_RECORDS]):
            if number:
                yield ""
            yield from self._rows([(field, _cell(value)) for field, value in record.items()])
        yield from _rest(records, MOST_RECORDS)

    def _links(self, report: PageReport) -> Iterator[str]:
        groups: dict[str | None, list[LinkReport]] = defaultdict(list)
        for link in report.links:
            groups[link.dropped_by].append(link)
        if report.page or None in groups:
            yield from self._link_group("Links followed", groups.pop(None, []))
        for rule, links in groups.items():
            yield from self._link_group(f"Links dropped ({rule})", links)
        for rule, count in report.unlisted_links.items():
            yield from self._title(f"Links dropped ({rule})", f"{count:,}, not listed")

    def _link_group(self, title: str, links: list[LinkReport]) -> Iterator[str]:
        yield from self._title(title, f"{len(links):,}")
        shown = [
            (printable(link.followed_as or link.url), _remark(link)) for link in links[:MOST_LINKS]
        ]
        column = max((len(url) for url, _ in shown if len(url) < self._width * 0.7), default=0)
        for url, remark in shown:  # A URL is never cut or wrapped, so that it can be copied.
            room = max(self._width - max(column, len(url)) - 4, 40)
            yield f"  {url:{column}}  {_clipped(remark, room)}".rstrip()
        yield from _rest(links, MOST_LINKS)

    def _section(self, title: str, rows: Sequence[Row]) -> Iterator[str]:
        if rows:
            yield from self._title(title)
            yield from self._rows(rows[:MOST_ROWS])
            yield from _rest(rows, MOST_ROWS)

    def _title(self, title: str, note: str = "") -> Iterator[str]:
        title = printable(title)
        yield ""
        yield (f"\x1b[1m{title}\x1b[0m" if self._bold else title) + (note and f": {note}")

    def _rows(self, rows: Iterable[Row]) -> Iterator[str]:
        rows = [(_clipped(name, 80), _clipped(value, LONGEST_VALUE)) for name, value in rows]
        column = min(max(len(name) for name, _ in rows), LONGEST_LABEL)
        wrapper = textwrap.TextWrapper(
            max(self._width - column - 4, 30), break_long_words=False, break_on_hyphens=False
        )
        for name, value in rows:
            for number, line in enumerate(wrapper.wrap(value) or [""]):
                yield f"  {'' if number else name:{column}}  {line}".rstrip()


def _hop_rows(hop: Hop, report: PageReport) -> list[Row]:
    rows = [("robots.txt", _robots(hop.robots))]
    if hop.http_status:
        parts = [f"{hop.http_status} {http.client.responses.get(hop.http_status, '')}".strip()]
        parts += [_count(hop.bytes, "byte")] if hop.bytes else []
        parts += [f"cut short ({hop.truncated})"] if hop.truncated else []
        rows.append(("response", ", ".join(parts)))
    if hop is report.hops[-1]:
        why = ": ".join(filter(None, (report.reason, report.detail)))
        rows.append(("status", f"{report.status} ({why})" if why else report.status))
        if report.status is Status.REDIRECTION:
            rows.append(("", "A crawl would not follow this redirect."))
    return rows


def _robots(robots: RobotsReport) -> str:
    if robots.verdict != "allowed":
        return robots.verdict
    asked = "" if robots.crawl_delay_secs is None else f" (Crawl-delay {robots.crawl_delay_secs:g})"
    return f"allowed, with {robots.delay_secs:g} s between requests{asked}"


def _cell(value: Any) -> str:
    if isinstance(value, list) and value:
        return " | ".join(map(_cell, value))
    if value is None or value == []:
        return "(nothing found)"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _remark(link: LinkReport) -> str:
    if link.from_robots_txt:
        return "(a sitemap, named in robots.txt)"
    notes = [link.anchor, link.extractor and f"(with the fields of {link.extractor})"]
    if link.followed_as not in (None, link.url):
        notes.append(f"(written {link.url})")
    for key, values in link.metadata.items():
        if key != keys.SCOPE_SOURCE:
            notes.append(f"[{key}={','.join(values)}]")
    return " ".join(filter(None, notes))


def _clipped(text: str, length: int) -> str:
    return printable(text if len(text) <= length else text[: length - 3].rstrip() + "...")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _rest(items: Sequence[Any], shown: int) -> Iterator[str]:
    if len(items) > shown:
        yield f"  ... and {len(items) - shown:,} more, which --json shows"
