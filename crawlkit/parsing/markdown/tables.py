"""Prepares tables for the library's Markdown, whose rows must be of one length and on one line."""

import re

from turbohtml import Axis, Element

MAX_COLUMNS = 100
"""Of a table that needs empty cells, for those that span others or are missing."""

_CELLS = ("td", "th")
_PARTS = ("thead", "tbody", "tfoot", "tr", *_CELLS)
_NEEDS_SEVERAL_LINES = "table, pre, h1"
_SECTIONS = "h2, h3, h4, p + p, ul"
_SPAN = re.compile("[1-9][0-9]{0,3}")


def mend(root: Element) -> None:
    for table in list(root.iter_elements("table")):
        for caption in table.find_all("caption", axis=Axis.CHILDREN):
            caption.tag = "p"
            table.insert_before(caption)
        if table.select_one(_NEEDS_SEVERAL_LINES) or not _make_grid(table):
            _make_paragraphs(table)


def _make_paragraphs(part: Element) -> None:
    is_cell, part.tag = part.tag in _CELLS, "div"
    for child in () if is_cell else part:
        if isinstance(child, Element) and child.tag in _PARTS:
            _make_paragraphs(child)


def _make_grid(table: Element) -> bool:
    """False for a table that only lays out a page, or is too uneven."""
    if table.attr("role") in ("presentation", "none"):
        return False
    rows = {
        row: cells
        for row in table.iter_elements("tr")
        if (cells := list(row.iter_elements(_CELLS)))
    }
    widths = set(map(len, rows.values()))
    if max(widths, default=0) < 2:
        return False
    if len(rows) <= 3 and not table.select_one("th, thead") and table.select_one(_SECTIONS):
        return False  # A menu beside an article.
    is_even = len(widths) == 1 and not table.select_one("[colspan], [rowspan]")
    if not (is_even or _fill(rows)):
        return False
    first = next(iter(rows))
    has_data = any(cell.tag == "td" and cell.text.strip() for cell in rows[first])
    is_header = first.closest("thead") or (first.find("th") and not has_data)
    for cell in list(first.iter_elements(_CELLS)):
        cell.tag = "th" if is_header else "td"
    for block in table.select("ul, ol, menu, li, blockquote"):
        block.tag = "div"
    return True


def _fill(rows: dict[Element, list[Element]]) -> bool:
    """Adds an empty cell wherever another cell reaches, and to the end of short rows."""
    grid = _grid(list(rows.values()))
    width = max(map(len, grid), default=0)
    if not 0 < width * len(grid) <= 10 * sum(map(len, rows.values())):
        return False
    for (row, cells), places in zip(rows.items(), grid, strict=True):
        for cell in cells:
            cell.attrs.clear()
        if len(cells) < width:
            filled = places + [None] * (width - len(places))
            row.extend([cell or Element("td") for cell in filled])
    return True


def _grid(rows: list[list[Element]]) -> list[list[Element | None]]:
    """Each row, with None where another cell reaches. Empty if that is too wide."""
    grid = []
    covered: dict[int, int] = {}  # By column, the last row that a cell from above reaches.
    widest = max(map(len, rows))
    for number, cells in enumerate(rows):
        places: list[Element | None] = []
        for cell in cells:
            while covered.get(len(places), -1) >= number:
                places.append(None)
            # A caption-like row often spans "100" columns, to be safe.
            columns = min(_span(cell, "colspan"), 2 * widest)
            if len(places) + columns > MAX_COLUMNS:
                return []
            last_row = number + _span(cell, "rowspan") - 1
            covered |= dict.fromkeys(range(len(places), len(places) + columns), last_row)
            places += [cell, *[None] * (columns - 1)]
        grid.append(places)
    return grid


def _span(cell: Element, attribute: str) -> int:
    value = cell.attr(attribute)
    return int(value) if value and _SPAN.fullmatch(value) else 1
