"""Lays a report out as HTML. The page has no script and loads nothing, and its policy says so."""

import html
import re
from importlib import resources

from crawlkit.urls import address_of, method_of
from fluxcrawl.report.model import Cell, Chart, Line, Report, Section

MAX_TEXT, MAX_HREF, OPEN_ROWS = 200, 2048, 10
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
# Control characters, and those that would turn the text around them backwards.
_UNSHOWN = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render(report: Report) -> str:
    site = _text(report.origin.partition("://")[2] or "An empty crawl")
    style = resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    checks = [section for section in report.sections if section.tone != "plain"]
    shown = [section for section in report.sections if section.total or section.unknown]
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{site}: site report</title><style>{style}</style></head><body>
<header><p class="kicker">Site report</p><h1>{site}</h1><p>{_text(report.summary)}</p></header>
<main><nav aria-label="Checks">{"".join(map(_tile, checks))}</nav>
{"".join(map(_note, report.notes))}
<div class="charts">{"".join(map(_chart, report.charts))}</div>
{"".join(_section(section, report.origin) for section in shown)}
</main><footer>Made by fluxcrawl</footer></body></html>
"""


def _text(text: str) -> str:
    clipped = text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 1]}…"
    return html.escape(_UNSHOWN.sub(" ", clipped))


def _id(section: Section) -> str:
    return "-".join(re.findall(r"\w+", section.title.lower()))


def _note(text: str) -> str:
    return f'<p class="note">{_text(text)}</p>' if text else ""


def _tile(section: Section) -> str:
    tone, figure = section.tone, f"{section.total:,}"
    if not section.total:
        tone, figure = ("plain", "?") if section.unknown else ("good", "0")
    href = f' href="#{_id(section)}"' if section.total or section.unknown else ""
    return f'<a class="{tone}"{href}><b>{figure}</b> {_text(section.title)}</a>'


def _chart(chart: Chart) -> str:
    most = max((count for _, count, _ in chart.bars), default=1)
    bars = "".join(
        f'<tr><th scope="row">{_text(name)}</th><td class="bar {tone}">'
        f'<i style="width:{count / most:.1%}"></i></td><td>{count:,}</td></tr>'
        for name, count, tone in chart.bars
    )
    return f"<section><h2>{_text(chart.title)}</h2><table>{bars}</table></section>"


def _section(section: Section, origin: str) -> str:
    rows, count = section.rows, ""
    if section.total and section.tone != "plain":
        count = f' <span class="count {section.tone}">{section.total:,}</span>'
    body = _table(section, rows[:OPEN_ROWS], origin) if rows else ""
    if rest := rows[OPEN_ROWS:]:
        table = _table(section, rest, origin)
        body += f"<details><summary>Show {len(rest)} more</summary>{table}</details>"
    if section.total > len(rows):
        body += _note(f"This page has the first {len(rows)} of {section.total:,}. {section.more}")
    return (
        f'<section id="{_id(section)}" class="check"><h2>{_text(section.title)}{count}</h2>'
        f"<p>{_text(section.advice)}</p>{_note(section.unknown)}{body}</section>\n"
    )


def _table(section: Section, rows: list[tuple[Cell, ...]], origin: str) -> str:
    names = list(map(_text, section.columns))
    head = "".join(f'<th scope="col" data-name="{name}">{name}</th>' for name in names)
    body = "".join(
        "<tr>"
        + "".join(
            f'<td data-name="{name}">{_cell(cell, origin)}</td>'
            for name, cell in zip(names, row, strict=True)
        )
        + "</tr>\n"
        for row in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _cell(cell: Cell, origin: str) -> str:
    return _text(cell) if isinstance(cell, str) else "".join(_line(line, origin) for line in cell)


def _line(line: Line, origin: str) -> str:
    url, method = address_of(line.url), method_of(line.url)
    shown = _text(url.removeprefix(origin) if url.startswith(f"{origin}/") else url)
    if shown == "/":
        shown = "/ (front page)"
    if method:  # A click would ask for something else.
        shown = f"{_text(method)} {shown}"
    elif url.startswith(("http://", "https://")) and len(url) <= MAX_HREF:
        shown = f'<a href="{html.escape(url)}">{shown}</a>'
    remark = f" <small><bdi>{_text(line.remark)}</bdi></small>" if line.remark else ""
    return f"<div>{shown}{remark}</div>"
