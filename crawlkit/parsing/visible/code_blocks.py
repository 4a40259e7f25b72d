"""Leaves the code alone in a code block: without line numbers, and with each line on its own."""

import re

from turbohtml import Element

_NUMBER_CLASS = re.compile(r"line-?n(?:o|um)|gutter|\blnt?\b|\bln-n", re.IGNORECASE)
_NUMBERS = re.compile(r"[\d\s.:|]*+")
_LINES = ".line, .code-line, .token-line, .ec-line, .cm-line, [data-line]"


def mend(block: Element) -> None:
    code = block.text.strip()
    if code[:1].isdigit():
        if _NUMBERS.fullmatch(code) and (cell := _gutter_around(block)):
            cell.extract()
        for element in block.select("[class]"):
            if _NUMBER_CLASS.search(element.attr("class") or "") and _is_number(element):
                element.clear()
    if "\n" not in code and not block.select_one("br, div"):  # A style sheet makes these lines.
        for line in block.select(_LINES):
            line.tag = "div"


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
