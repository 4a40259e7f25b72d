"""Leaves the code alone in a code block: without line numbers, and with each line on its own."""

import re

from turbohtml import Element, Text

from crawlkit.parsing.visible import hidden

_LINE_NUMBERS = (
    "[class*=lineno i], [class*=line-num], [class*=linenum i], [class*=gutter], .ln, .lnt, "
    "[class*=ln-n], [style*=user-select]"
)
_NUMBERS = re.compile(r"[\d\s.:|]*+")
_LINES = ".line, .code-line, .token-line, .ec-line, .cm-line, [data-line], [style*=display]"
_GUTTER_CELLS = "td.gutter, td.blob-num, td.crayon-nums"
_LINES_IN_CELLS = "td.code .line, td.blob-code, .crayon-line"


def mend(block: Element) -> None:
    code = block.text.strip()
    if code[:1].isdigit() and _NUMBERS.fullmatch(code) and (cell := _gutter_around(block)):
        cell.extract()
    elif code[:1].isdigit() or "1" in code[:80]:  # A file's name may come first.
        for element in filter(_is_number, block.select(_LINE_NUMBERS)):
            element.clear()
    if "\n" not in code and not block.select_one("br, div"):  # A style sheet makes these lines.
        for line in block.select(_LINES):
            line.insert_after(Text("\n"))


def replace_tables_of_code(tables: list[Element]) -> None:
    """Gists and older highlighters show code as a table, with no `pre`."""
    for table in tables:
        if not ((first := table.find("td")) and first.matches(_GUTTER_CELLS)):
            continue
        if table.parent and not table.find("pre") and (lines := table.select(_LINES_IN_CELLS)):
            code = "\n".join(line.text.strip("\n") for line in lines)
            table.insert_before(Element("pre", children=[Text(code)]))
            table.wrap(Element(hidden.TAG))


def _is_number(element: Element) -> bool:
    return _NUMBERS.fullmatch(element.text) is not None


def _gutter_around(block: Element) -> Element | None:
    """Pygments and its like put the numbers in one table cell, and the code in the next."""
    cell = block.closest("td")
    if cell is None or cell.find("pre") != block:
        return None
    if not cell.matches(":first-child:nth-last-child(2):has(+ td pre)"):
        return None
    numbers = " ".join(block.stripped_strings).split()
    first = int(numbers[0]) if numbers[0].isdecimal() and len(numbers[0]) < 9 else 0
    if numbers != list(map(str, range(first, first + len(numbers)))):
        return None
    table = cell.closest("table")
    return cell if table and len(table.find_all("tr", limit=2)) == 1 else None
